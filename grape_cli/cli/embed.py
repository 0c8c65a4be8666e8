"""The `embed` command."""

__lazy_modules__ = [
    "grape_cli.data.readers.programs",
    "grape_cli.embeddings.programs",
    "grape_cli.inference.model",
    "grape_cli.inference.program_vectors",
    "grape_cli.storage.output_paths",
]

from pathlib import Path
from typing import Annotated

import typer

from grape_cli.cli.options import (
    AllowFailures,
    Device,
    Force,
    Json,
    ProgramPaths,
    RunDirectory,
    open_run,
    report_failure_count,
)
from grape_cli.cli.output import print_json, print_message, print_text
from grape_cli.core.errors import GrapeError
from grape_cli.core.formatting import format_count
from grape_cli.data.readers.programs import read_programs
from grape_cli.embeddings.programs import is_program_file
from grape_cli.inference.model import Model
from grape_cli.inference.program_vectors import embed_examples
from grape_cli.storage.output_paths import check_destination, require_suffix


def embed_program_files(
    programs: ProgramPaths,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .safetensors file to write.")],
    run_directory: RunDirectory = None,
    allow_failures: AllowFailures = False,
    device: Device = "auto",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a vector for each program or, with a naming run, each method.

    A program that fails has no row. It is listed on standard error, and the exit status is 1.

    \b
    Example:
      grape embed --programs src/ -o programs.safetensors
      grape neighbours src/main.py --from programs.safetensors
    """
    require_suffix(output, [".safetensors"])
    check_destination(output, force, is_program_file, programs)
    run = open_run(run_directory)
    examples = [x for path in programs for x in read_programs(path, run.dataset_spec.language)]
    embeddings, failures = embed_examples(Model(run, device), examples)
    for message in failures:
        print_message(message)
    row_count, width = embeddings.vectors.shape
    noun = "method" if run.manifest.kind == "naming" else "program"
    if not row_count:
        raise GrapeError(f"{', '.join(map(str, programs))}: contains no {noun} that parses")
    embeddings.save(output)
    if as_json:
        print_json({"file": str(output), "rows": row_count, "width": width, "failures": failures})
    else:
        print_text(
            f"Wrote {format_count(row_count, f'{noun} vector')} of width {width} to {output}"
        )
    report_failure_count(len(failures), allow_failures)

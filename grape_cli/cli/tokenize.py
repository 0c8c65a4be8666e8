"""The `tokenize` command."""

__lazy_modules__ = [
    "grape_cli.data.readers.programs",
    "grape_cli.storage.output_paths",
    "grape_cli.tokenizer.corpus",
    "grape_cli.tokenizer.rule_tokenizer",
]

from pathlib import Path
from typing import Annotated

import typer

from grape_cli.cli.options import (
    AllowFailures,
    Force,
    Format,
    Json,
    ProgramPaths,
    RunDirectory,
    Start,
    open_run,
    report_failure_count,
)
from grape_cli.cli.output import print_json, print_message, print_text
from grape_cli.core.errors import GrapeError
from grape_cli.core.formatting import format_count
from grape_cli.data.readers.programs import iterate_programs
from grape_cli.storage.output_paths import check_destination, require_suffix
from grape_cli.tokenizer.corpus import Failure, write_corpus_ids
from grape_cli.tokenizer.rule_tokenizer import RuleTokenizer


def tokenize_programs(
    programs: ProgramPaths,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .jsonl file to write.")],
    run_directory: RunDirectory = None,
    source_path: Annotated[
        Path | None, typer.Option("--from", help="An export, or a saved tokenizer (.json).")
    ] = None,
    grammar: Annotated[str | None, typer.Option(help="A grammar file or built-in name.")] = None,
    start: Start = None,
    format: Format = None,
    allow_failures: AllowFailures = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write each program's origin and rule ids as a line of JSON, in the input's order.

    A program that fails has no line. It is listed on standard error, and the exit status is 1.

    \b
    Example:
      grape tokenize --programs src/ --grammar python -o ids.jsonl
      grape tokenize --programs queries.txt --from embeddings.safetensors -o ids.jsonl
    """
    if sum(source is not None for source in (run_directory, source_path, grammar)) > 1:
        raise GrapeError("give only one of --run, --from and --grammar")
    if grammar is None and (start or format):
        raise GrapeError("--start and --format apply only to --grammar")
    require_suffix(output, [".jsonl"])
    check_destination(output, force, _is_tokenize_output, programs)
    if grammar is not None:
        tokenizer = RuleTokenizer.from_grammar(grammar, start, format)
    elif source_path is None:
        tokenizer = RuleTokenizer.from_run(run_directory or open_run(None).path)
    elif source_path.suffix.lower() == ".json":
        tokenizer = RuleTokenizer.load(source_path)
    else:
        tokenizer = RuleTokenizer.from_export(source_path)
    failures = []

    def report_failure(failure: Failure) -> None:
        print_message(failure.message)
        if as_json:
            failures.append(failure._asdict())

    # The list makes a missing or empty path fail before any work.
    readers = [iterate_programs(path, tokenizer.language) for path in programs]
    examples = (example for reader in readers for example in reader)
    counts = write_corpus_ids(tokenizer, examples, output, report_failure)
    if as_json:
        summary = {"file": str(output), "programs": counts.program_count, "ids": counts.id_count}
        print_json(summary | {"vocab_size": tokenizer.vocab_size, "failures": failures})
    else:
        print_text(
            f"Wrote {format_count(counts.id_count, 'id')} of "
            f"{format_count(counts.program_count, 'program')} to {output}. "
            f"The vocabulary has {tokenizer.vocab_size:,} ids."
        )
    report_failure_count(counts.failure_count, allow_failures)


def _is_tokenize_output(head: bytes) -> bool:
    return head.startswith(b'{"origin": ') and b'", "ids": [' in head.partition(b"\n")[0]

"""The options that several commands share."""

__lazy_modules__ = [
    "grape_cli.configs.settings",
    "grape_cli.data.sources",
    "grape_cli.storage.discovery",
    "grape_cli.storage.runs",
]

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from grape_cli.cli.output import print_message
from grape_cli.configs.settings import (
    merge_settings,
    read_assignments,
    read_config,
    validate_settings,
)
from grape_cli.core.errors import GrapeError
from grape_cli.core.formatting import format_count
from grape_cli.data.sources import DataSource
from grape_cli.storage.discovery import find_run
from grape_cli.storage.runs import Run

Json = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
Force = Annotated[
    bool, typer.Option("--force", help="Replace an unrelated file at the output path.")
]
ShowAll = Annotated[bool, typer.Option("--all", help="Print long lists in full.")]
RunDirectory = Annotated[
    Path | None,
    typer.Option("--run", help="The run's directory. Default: the newest finished run."),
]
Device = Annotated[str, typer.Option("--device", help="auto, cpu, cuda or cuda:N.")]
Start = Annotated[str | None, typer.Option("--start", help="The grammar's start symbol.")]
Format = Annotated[
    str | None, typer.Option("--format", help="The grammar's notation, if not the one detected.")
]
Preset = Annotated[
    str | None, typer.Option(help="cpu, gpu, best or paper. Default: follows the device.")
]
ConfigFiles = Annotated[
    list[Path] | None, typer.Option("--config", help="A YAML file of settings. Later files win.")
]
Assignments = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting.")
]
Epochs = Annotated[float | None, typer.Option(help="Train for this many passes over the data.")]
ProcessCount = Annotated[
    int, typer.Option("--processes", min=1, help="Train in this many processes, one for each GPU.")
]

_TEXT_COLUMN_HELP = "The column or field of pairs that holds the text. Default: text."
_PROGRAM_COLUMN_HELP = "The column or field of pairs that holds the program. Default: program."
TextColumn = Annotated[str | None, typer.Option("--text-column", help=_TEXT_COLUMN_HELP)]
ProgramColumn = Annotated[str | None, typer.Option("--program-column", help=_PROGRAM_COLUMN_HELP)]

_NAME_OPTION_HELP = {
    "dataset": "A built-in dataset: demo, django, hearthstone, atis, jobs, geo, strreg, concode, "
    "concode-small or java-small.",
    "grammar": "A grammar file, or python, java, lambda, prolog, regex or demo.",
    "start": "The grammar's start symbol.",
    "format": "The grammar's notation, if not the one detected.",
    "task": "generation (the default), or naming: the names of methods in source directories.",
    "text_column": _TEXT_COLUMN_HELP,
    "program_column": _PROGRAM_COLUMN_HELP,
}
_PATH_OPTION_HELP = {
    "train": "Training pairs: TSV, CSV, JSON, Parquet or .xlsx. Repeat a data option to add files.",
    "dev": "Pairs that choose the checkpoint. Default: a tenth of --train, from 1,000 pairs.",
    "test": "Pairs for grape evaluate.",
    **{
        f"{split}_{column}": f"Instead of --{split}: its {content}, one on each line."
        for split in ("train", "dev", "test")
        for column, content in (("text", "texts"), ("programs", "programs"))
    },
    "programs": "Programs without text: a source directory, or a file with one on each line.",
    "lexicon": "Synonyms of literals and values: the fields text and value, in a format of pairs.",
}
# A repeat of one of these would drop an input or an output. For other options the last one wins.
_SINGLE_USE_OPTIONS = {
    *("--dataset", "--grammar", "--run", "--from", "--init-from", "--encoder"),
    *("--split", "--symbol", "--rule", "--path", "--predictions", "--output"),
}


class Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        *_, parameters = self.make_parser(ctx).parse_args(args=list(args))
        for parameter, count in Counter(parameters).items():
            name = parameter.opts[0]
            if count > 1 and name in _SINGLE_USE_OPTIONS and not parameter.multiple:
                raise GrapeError(f"{name} is given {count} times, but takes one value")
        return super().parse_args(ctx, args)


def add_data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's first parameter, a `DataSource`, with the options that build one."""
    options = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                option_type | None, typer.Option(f"--{name.replace('_', '-')}", help=help_text)
            ],
        )
        for option_type, help_texts in ((str, _NAME_OPTION_HELP), (list[Path], _PATH_OPTION_HELP))
        for name, help_text in help_texts.items()
    ]
    _, *other_parameters = inspect.signature(command).parameters.values()

    @functools.wraps(command)
    def run_command(**arguments: Any) -> None:
        names = {name: arguments.pop(name) for name in _NAME_OPTION_HELP}
        paths = {name: value for name in _PATH_OPTION_HELP if (value := arguments.pop(name))}
        command(DataSource(**names, paths=paths), **arguments)

    parameters = [*options, *(x.replace(kind=x.KEYWORD_ONLY) for x in other_parameters)]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def collect_overrides(
    config_files: list[Path] | None, assignments: list[str] | None, **flags: Any
) -> dict[str, Any]:
    """Return the settings that the user chose, by key."""
    flags = {key: value for key, value in flags.items() if value is not None}
    converted_flags = validate_settings(flags).model_dump()
    flags = {key: converted_flags[key] for key in flags}
    return merge_settings(
        *map(read_config, config_files or []), read_assignments(assignments or []) | flags
    )


def open_run(directory: Path | None) -> Run:
    run = find_run(directory)
    if directory is None:
        print_message(f"Using {run.path}")
    return run


ProgramPaths = Annotated[
    list[Path], typer.Option(help="A source directory, or a file with one program on each line.")
]
AllowFailures = Annotated[
    bool, typer.Option("--allow-failures", help="Exit with 0 even if some programs fail.")
]


def report_failure_count(failure_count: int, allow_failures: bool) -> None:
    """Exit with status 1 if any program failed, unless `allow_failures` is set."""
    if failure_count:
        print_message(f"{format_count(failure_count, 'program')} failed.")
        if not allow_failures:
            raise typer.Exit(1)

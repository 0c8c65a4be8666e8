"""`grape parse` and `grape check`."""

__lazy_modules__ = [
    "grape_cli.data.examples",
    "grape_cli.data.parsing",
    "grape_cli.data.sources",
    "grape_cli.data.validation",
    "grape_cli.features.copying",
    "grape_cli.reports.check_report",
    "grape_cli.reports.derivation_tree",
]

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from grape_cli.cli.options import Format, Json, ShowAll, Start, add_data_options
from grape_cli.cli.output import print_json, print_message, print_text
from grape_cli.core import files, limits
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.data.examples import Example
from grape_cli.data.parsing import format_parse_error, parse_examples
from grape_cli.data.sources import DataSource
from grape_cli.data.validation import validate_dataset
from grape_cli.features.copying import count_uncopyable_values
from grape_cli.languages import load_language
from grape_cli.languages.base import Language
from grape_cli.reports.check_report import format_report_lines, serialize_report
from grape_cli.reports.derivation_tree import format_tree_json, format_tree_lines

# UTF-8 takes up to four bytes for a character, after a byte-order mark.
_MAX_PROGRAM_BYTES = 4 * limits.MAX_PROGRAM_CHARACTERS + 4


def parse_program(
    grammar: Annotated[str, typer.Argument(help="A grammar file or built-in name.")],
    file: Annotated[
        Path | None, typer.Argument(help="A file that holds one program. Default: standard input.")
    ] = None,
    start: Start = None,
    format: Format = None,
    as_json: Json = False,
) -> None:
    """Show a program's derivation: the rules that build it, with their ids.

    \b
    Example:
      echo 'print(1 + x)' | grape parse python
      grape parse calc.lark sum.txt --json
    """
    language = load_language(grammar, start, format)
    for message in language.grammar.notes:
        print_message(message)
    example = _read_program(language, file)
    (derivation,) = parse_examples(language, [example])
    if isinstance(derivation, ParseError):
        raise GrapeError(format_parse_error(example, derivation))
    is_ambiguous = language.is_ambiguous(example.program)
    if is_ambiguous:
        print_message("The program is ambiguous. Of its derivations, grape always takes this one.")
    if not as_json:
        for line in format_tree_lines(language.grammar, derivation):
            print_text(line)
        return
    rule_ids = [step for step in derivation if isinstance(step, int)]
    fields = json.dumps(
        {
            "rules": [language.grammar.rules[rule_id].label for rule_id in rule_ids],
            "ids": rule_ids,
            "values": [step for step in derivation if isinstance(step, str)],
            "printed": language.render(derivation),
            "ambiguous": is_ambiguous,
        }
    )
    print(f'{fields[:-1]}, "tree": {format_tree_json(language.parse_tree(example.program))}}}')


def _read_program(language: Language, file: Path | None) -> Example:
    if file is not None and str(file) != "-":
        content = files.read_bytes(file, _MAX_PROGRAM_BYTES)
        return Example("", language.decode_source(content, str(file)), str(file))
    if sys.stdin.isatty():
        print_message("Type a program, then press Ctrl-D.")
    content = sys.stdin.buffer.read(_MAX_PROGRAM_BYTES + 1)
    if len(content) > _MAX_PROGRAM_BYTES:
        raise GrapeError(f"<stdin>: over the limit of {limits.MAX_PROGRAM_CHARACTERS:,} characters")
    return Example("", language.decode_source(content, "<stdin>"), "<stdin>")


@add_data_options
def check_data(source: "DataSource", show_all: ShowAll = False, as_json: Json = False) -> None:
    """Parse and round-trip data without training, and report coverage, lengths and overlap.

    The exit status is 1 if any example fails.

    \b
    Example:
      grape check --dataset demo
      grape check --grammar calc.lark --train train.tsv --test test.tsv
    """
    report = validate_dataset(source.load_dataset(), count_uncopyable_values)
    if as_json:
        print_json(serialize_report(report))
    else:
        for line in format_report_lines(report, show_all):
            print_text(line)
    if report.failure_count:
        raise typer.Exit(1)

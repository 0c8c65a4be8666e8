"""Parsing a split: each distinct program once, in parallel, and cached by content."""

import re
from collections.abc import Sequence
from functools import partial

from grape_cli.core import limits, parallel
from grape_cli.core.cache import CacheEntry, open_cache
from grape_cli.core.errors import ParseError
from grape_cli.data.examples import Example
from grape_cli.data.readers.programs import READ_ERROR_KEY
from grape_cli.grammar.derivation import Derivation
from grape_cli.languages.base import Language

ParseResult = Derivation | ParseError
_MAX_SHOWN_FAILURES = 5


def parse_examples(language: Language, examples: Sequence[Example]) -> list[ParseResult]:
    """Return a derivation or a `ParseError` for each example, in order."""
    pairs = [(example.program, _get_known_result(example)) for example in examples]
    programs = list(dict.fromkeys(program for program, result in pairs if result is None))
    parsed = dict(zip(programs, _parse_with_cache(language, programs), strict=True))
    return [parsed[program] if result is None else result for program, result in pairs]


def format_parse_error(example: Example, error: ParseError) -> str:
    """Return the location and the reason, as "file:line: column 3: expected ..."."""
    if example.extra and READ_ERROR_KEY in example.extra:
        return error.reason
    position = f"column {error.column}"
    if example.origin and not re.search(r":\d+$", example.origin):  # a whole file
        return f"{example.origin}:{error.line}: {position}: {error.reason}"
    if "\n" in example.program.rstrip("\n"):
        position = f"line {error.line} of the program, {position}"
    return f"{example.origin or repr(example.program[:60])}: {position}: {error.reason}"


def format_parse_failures(language: Language, examples: Sequence[Example]) -> str:
    """Return an indented line for each of the first few `examples`, which do not parse."""
    shown_examples = examples[:_MAX_SHOWN_FAILURES]
    return "".join(
        f"\n  {format_parse_error(example, result)}"
        for example, result in zip(
            shown_examples, parse_examples(language, shown_examples), strict=True
        )
        if isinstance(result, ParseError)
    )


def _get_known_result(example: Example) -> ParseResult | None:
    """Return None if only the parser can give the result."""
    if example.extra and READ_ERROR_KEY in example.extra:
        return ParseError(str(example.extra[READ_ERROR_KEY]))
    if example.derivation is None and len(example.program) > limits.MAX_PROGRAM_CHARACTERS:
        return ParseError(f"longer than the limit of {limits.MAX_PROGRAM_CHARACTERS:,} characters")
    return example.derivation


def _parse_to_json(language: Language, program: str) -> Derivation | dict[str, str | int]:
    try:
        return language.parse(program)
    except ParseError as error:
        return {"reason": error.reason, "line": error.line, "column": error.column}


def _parse_with_cache(language: Language, programs: list[str]) -> list[ParseResult]:
    if not programs:
        return []

    def compute_entry() -> CacheEntry:
        return parallel.parallel_map(partial(_parse_to_json, language), programs), {}

    grammar = language.grammar
    key = ["parsed", grammar.hash, grammar.format, language.kind, language.parser_id]
    with open_cache("prepared", key) as cache:
        records, _ = cache.load_or_compute(programs, compute_entry)
    return [
        tuple(record)
        if isinstance(record, list)
        else ParseError(record["reason"], record["line"], record["column"])
        for record in records
    ]

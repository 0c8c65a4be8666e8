"""The examples that fail `grape check`: the round-trip invariant, and grouping by cause."""

import re
from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.derivation import Derivation, flatten_tree
from grape_cli.languages.base import Language

# Fewer failures with one cause are listed one by one.
MIN_GROUP_SIZE = 4
_MAX_SHOWN_CHARACTERS = 200
# The parts of a cause that depend on the program: the unexpected token, and any size.
_PROGRAM_DETAIL = re.compile(r', found "(?:\\.|[^"\\])*+"|(?<=program of )[\d,]++ ')


class Failure(NamedTuple):
    origin: str
    # The reason without a position or the program's text, so that failures can share it.
    cause: str
    # The location and the reason.
    message: str


class FailureGroup(NamedTuple):
    cause: str
    failures: list[Failure]


def find_round_trip_error(
    language: Language, parsed: tuple[str, Derivation]
) -> tuple[str, str] | None:
    """Return a cause and a message if the printed program has another tree or other tokens.

    A token whose text is not in the derivation is a keyword, and may change its case.
    """
    program, derivation = parsed
    try:
        printed = language.render(derivation)
    except GrapeError as error:
        return "cannot be printed", f"cannot be printed: {error}"
    if printed == program:
        return None
    prefix = f"prints as {printed[:_MAX_SHOWN_CHARACTERS]!r}, which"
    try:
        if language.parse(printed) != derivation:
            return (
                "the printed form has a different derivation",
                f"{prefix} has a different derivation",
            )
        trees = [flatten_tree(language.parse_tree(text)) for text in (printed, program)]
    except ParseError as error:
        return "the printed form does not parse", f"{prefix} does not parse: {error}"
    for actual, expected in zip_longest(*trees):
        if actual != expected and str(actual).casefold() != str(expected).casefold():
            is_token = isinstance(actual, str) and isinstance(expected, str)
            change = f"has {actual!r} for {expected!r}" if is_token else "has a different tree"
            return "the printed form has a different tree", f"{prefix} {change}"
    return None


def group_failures(failures: Iterable[Failure]) -> list[FailureGroup]:
    """Group by cause, largest first. Rare causes that differ only in a detail are merged."""
    by_cause: dict[str, list[Failure]] = {}
    for failure in failures:
        by_cause.setdefault(failure.cause, []).append(failure)
    merged: dict[str, list[Failure]] = {}
    for cause, members in by_cause.items():
        key = cause if len(members) >= MIN_GROUP_SIZE else _PROGRAM_DETAIL.sub("", cause)
        merged.setdefault(key, []).extend(members)
    groups = [
        FailureGroup(members[0].cause if len({x.cause for x in members}) == 1 else key, members)
        for key, members in merged.items()
    ]
    return sorted(groups, key=lambda group: -len(group.failures))

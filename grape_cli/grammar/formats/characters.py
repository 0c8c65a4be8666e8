"""Character classes, as sorted ranges of code points."""

import re
import sys
from collections.abc import Iterable
from itertools import pairwise

from grape_cli.grammar.expr import Pattern, Ranges

ANY_CHARACTER = Pattern(r"[\s\S]", ((0, sys.maxunicode),))
EMPTY_CLASS = Pattern(r"[^\s\S]")


def merge_ranges(ranges: Iterable[tuple[int, int]]) -> Ranges:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(ranges):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = (merged[-1][0], max(last, merged[-1][1]))
        else:
            merged.append((first, last))
    return tuple(merged)


def complement_ranges(ranges: Iterable[tuple[int, int]]) -> Ranges:
    bounds = [(-1, -1), *merge_ranges(ranges), (sys.maxunicode + 1, 0)]
    gaps = ((left[1] + 1, right[0] - 1) for left, right in pairwise(bounds))
    return tuple((first, last) for first, last in gaps if first <= last)


def count_code_points(ranges: Ranges) -> int:
    return sum(last - first + 1 for first, last in ranges)


def escape_regex(text: str, metacharacters: str = r"\.^$*+?{}[]()|") -> str:
    """Like `re.escape`, but the result is printable and has no redundant backslashes."""
    return "".join(
        f"\\{char}"
        if char in metacharacters
        else char
        if char.isprintable()
        else char.encode("unicode_escape").decode()
        for char in text
    )


def build_character_class(ranges: Iterable[tuple[int, int]], negated: bool = False) -> Pattern:
    included = complement_ranges(ranges) if negated else merge_ranges(ranges)
    if not included or included == ANY_CHARACTER.ranges:
        return ANY_CHARACTER if included else EMPTY_CLASS
    negated = included[0][0] == 0 and included[-1][1] == sys.maxunicode
    formatted_ranges = (
        "-".join(escape_regex(chr(code), r"\^-[]") for code in sorted({first, last}))
        for first, last in (complement_ranges(included) if negated else included)
    )
    return Pattern(f"[{'^' * negated}{''.join(formatted_ranges)}]", included)


_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|u\{[0-9a-fA-F]+\}|U[0-9a-fA-F]{8}|.)"
_CONTROL_CHARACTERS = dict(zip("abfnrtv0", "\a\b\f\n\r\t\v\0", strict=True))


def _decode_character(text: str) -> str:
    if len(text) <= 2:
        return _CONTROL_CHARACTERS.get(text[1], text[1]) if text[1:] else text
    code_point = int(text.strip("#\\xuU{}"), 16)
    if code_point > sys.maxunicode:
        raise ValueError(f"{text} is not a valid code point")
    return chr(code_point)


def decode_escapes(text: str) -> str:
    """Decode C-style escapes. Raise `ValueError` for an invalid code point."""
    return re.sub(_ESCAPE, lambda match: _decode_character(match[0]), text, flags=re.DOTALL)


def parse_ranges(text: str, escape_pattern: str = _ESCAPE) -> Ranges:
    """Parse the content of a class such as `[a-z_]`. Raise `ValueError` for a reversed range."""
    character = f"(?>{escape_pattern}|.)"
    return merge_ranges(
        build_range(_decode_character(first), _decode_character(last or first))
        for first, last in re.findall(f"({character})(?:-({character}))?", text, re.DOTALL)
    )


def build_range(first: str, last: str) -> tuple[int, int]:
    if len(first) != 1 or len(last) != 1:
        raise ValueError("each bound of a range must be one character")
    if first > last:
        raise ValueError(f"the range from {first!r} to {last!r} is reversed")
    return ord(first), ord(last)

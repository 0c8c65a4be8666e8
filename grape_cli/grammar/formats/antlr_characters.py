"""ANTLR's character sets, with its Unicode properties and its case folding."""

import re
from dataclasses import dataclass, field

from grape_cli.grammar.expr import Expr, Pattern, Ranges, Ref, build_choice
from grape_cli.grammar.formats.characters import (
    build_character_class,
    build_range,
    decode_escapes,
)
from grape_cli.grammar.formats.patterns import compute_length_bounds

_CHARACTER = r"(?>\\u\{[0-9a-fA-F]+\}|\\u[0-9a-fA-F]{4}|\\(?![pP]\{).|[^\\])"
_SET_ITEM = re.compile(rf"\\([pP])\{{([^}}]*)\}}|({_CHARACTER})(?:-({_CHARACTER}))?", re.DOTALL)
_REGIONAL_OR_KEYCAP = r"[\p{Regional_Indicator}*#0-9\u00a9\u00ae\u2122\u3030\u303d]"
# The properties that ANTLR adds to Unicode's, by lower-case name.
_EXTRA_PROPERTIES = {
    "emojirk": _REGIONAL_OR_KEYCAP,
    "emojinrk": rf"(?!{_REGIONAL_OR_KEYCAP})\p{{Emoji}}",
    "emojipresentation=emojidefault": r"\p{Emoji_Presentation}",
    "emojipresentation=textdefault": r"[^\P{Emoji}\p{Emoji_Presentation}]",
    "emojipresentation=text": r"\P{Emoji}",
}


@dataclass(frozen=True)
class CharacterSet(Ref):
    """A placeholder for a set until it is known whether its rule ignores case."""

    # As written: merging adjacent ranges would change how their case is folded.
    ranges: Ranges = field(kw_only=True)
    properties: tuple[Pattern, ...] = field(kw_only=True, default=())

    def build_expr(self, ignore_case: bool) -> Expr:
        ranges = self.ranges
        if ignore_case:
            ranges = tuple(folded for bounds in ranges for folded in fold_range(*bounds))
        classes = [build_character_class(ranges)] if ranges or not self.properties else []
        return build_choice([*classes, *self.properties])


def parse_character_set(text: str) -> CharacterSet:
    """Parse the text between `[` and `]`. Raise `ValueError` for an invalid range or property."""
    ranges, properties = [], []
    for letter, name, first, last in _SET_ITEM.findall(text):
        if first:
            ranges.append(build_range(decode_escapes(first), decode_escapes(last or first)))
            continue
        pattern = rf"\{letter}{{{name}}}"
        if extra := _EXTRA_PROPERTIES.get(name.lower()):
            pattern = extra if letter == "p" else rf"(?!{extra})[\s\S]"
        compute_length_bounds(pattern)
        properties.append(Pattern(pattern))
    return CharacterSet("[]", ranges=tuple(ranges), properties=tuple(properties))


def _convert_case(code_point: int) -> tuple[int, int]:
    """Return the lower and upper case of `code_point`, where each is one character."""
    lower, upper = chr(code_point).lower(), chr(code_point).upper()
    return ord(lower[0]), ord(upper) if len(upper) == 1 else code_point


def fold_range(first: int, last: int) -> Ranges:
    """Return the range in both cases. As in ANTLR, only the case of its bounds is considered."""
    (first_lower, first_upper), (last_lower, last_upper) = map(_convert_case, (first, last))
    has_mixed_case = (first == first_lower) != (last == last_lower)
    if has_mixed_case or not 0 <= last_lower - first_lower == last_upper - first_upper:
        return ((first, last),)
    return (first_lower, last_lower), (first_upper, last_upper)

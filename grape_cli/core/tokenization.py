"""Splitting text into the words that the model reads."""

import re
from typing import NamedTuple

import regex

# Scripts that are written without spaces between words.
_UNSPACED = (
    r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
)
# Combining marks, and the Indic scripts, whose vowel signs `\w` does not match.
_MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
_WORD = re.compile(
    rf"""(?P<quoted>(?<![^\W{_UNSPACED}])
        (?: (?P<mark>["']) (?:(?:\\.|[^\\\n]){{0,500}}?|\\) (?P=mark)
          | “[^”\n]{{0,500}}” | ‘[^\n]{{0,500}}?’ | «[^»\n]{{0,500}}» | 「[^」\n]{{0,500}}」 )
        (?![^\W{_UNSPACED}]))
      | [0-9]+\.[0-9]+(?!\w)
      | (?:[^\W{_UNSPACED}]|[{_MARKS}])+
      | \S""",
    re.VERBOSE,
)
# A shape is 4 times the word's kind, plus a bit each for ATTACHED and for being repeated.
SHAPE_COUNT, QUOTED, ATTACHED = 9 * 4, 0, 2


class Word(NamedTuple):
    # Without its quotation marks, if it is a quoted string.
    text: str
    start: int
    end: int
    is_quoted: bool


def split_words(text: str) -> list[Word]:
    """Split into alphanumeric sequences, whole quoted strings, and single other characters.

    In scripts that are written without spaces, each character is a word.
    """
    return [
        Word(match[0][1:-1] if match["quoted"] else match[0], *match.span(), bool(match["quoted"]))
        for match in _WORD.finditer(text)
    ]


def is_compound(first: Word, joiner: Word, last: Word) -> bool:
    """Whether three consecutive words are written as one, like `O'Hara` or `Jean-Luc`."""
    return (
        joiner.text in ("'", "’", "-")
        and (first.end, joiner.end) == (joiner.start, last.start)
        and all(word.text.isalpha() and not word.is_quoted for word in (first, last))
    )


def measure_common_prefix(first: str, second: str) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


def compute_word_shapes(words: list[Word]) -> list[int]:
    """Encode what lower-casing and splitting discard: each word's case and kind, whether a space
    precedes it, and whether it occurs more than once."""
    texts = [word.text for word in words]
    last_indices = {text: index for index, text in enumerate(texts)}
    repeated = {text for index, text in enumerate(texts) if last_indices[text] != index}
    end_offsets = {word.end for word in words}
    return [
        4 * _classify_word(word) + ATTACHED * (word.start in end_offsets) + (word.text in repeated)
        for word in words
    ]


def _classify_word(word: Word) -> int:
    text = word.text
    if word.is_quoted:
        return QUOTED
    if text.isalpha():
        return 1 if text.islower() else 2 if text.istitle() else 3 if text.isupper() else 4
    if text.removeprefix("-")[:1].isdigit():
        return 5
    return 6 if "_" in text else 7 if text.isalnum() else 8


# An acronym ends before the capital that starts a word. Caseless letters count as lower case.
_SUBTOKEN = regex.compile(
    r"\p{Lu}+(?![\p{Ll}\p{Lo}\p{Lm}\p{M}])|[\p{Lu}\p{Lt}]?[\p{Ll}\p{Lo}\p{Lm}\p{M}]+"
)


def split_name(name: str) -> list[str]:
    """Split `parseHTTPHeader_v2` into parse, http, header, v. Non-letters are dropped."""
    return [part.lower() for part in _SUBTOKEN.findall(name)]

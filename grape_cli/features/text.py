"""An input text, and the values that copy transforms make of its spans."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

from grape_cli.core.tokenization import Word, split_words

MAX_COPY_LENGTH = 24
MAX_AFFIX_LENGTH = 3
_SEPARATORS = re.compile(r"[\W_]+")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\\": "\\", "'": "'", '"': '"'}


def _to_camel_case(text: str) -> str:
    return "".join(word[:1].upper() + word[1:] for word in re.sub(r"[^\w ]", "", text).split())


CASE_TRANSFORMS: dict[str, Callable[[str], str]] = {
    "keep": str,
    "lower": str.lower,
    "upper": str.upper,
    "title": str.title,
    "camel": _to_camel_case,
    "snake": lambda text: "_".join(text.lower().split()),
    "constant": lambda text: "_".join(text.upper().split()),
    "joined": lambda text: "".join(text.split()),
    "unescaped": lambda text: re.sub(r"\\(.)", lambda m: _ESCAPES.get(m[1], m[0]), text),
    "escaped": lambda text: re.sub(r'(["\\])', r"\\\1", text),
}


class CopyTransform(NamedTuple):
    """A case conversion, and punctuation to add around its result, such as quotation marks."""

    case: str = "keep"
    prefix: str = ""
    suffix: str = ""
    # What a `NormalizedText` takes from the span: "stem", a key of `NUMBER_FORMATS`, or "" for all.
    reading: str = ""

    def __call__(self, text: str) -> str:
        return self.prefix + CASE_TRANSFORMS[self.case](text) + self.suffix


class CopyMatch(NamedTuple):
    start: int
    # The number of words after the first.
    extra_word_count: int
    transform_index: int


class _KeyIndex(NamedTuple):
    # The concatenation of the words' match keys, and word indices by start and end offset in it.
    joined_keys: str
    by_start: dict[int, int]
    by_end: dict[int, int]
    # The index and text of each word whose match key is empty.
    punctuation: list[tuple[int, str]]


@lru_cache(2**12)
def compute_match_key(text: str) -> str:
    """Return the case-folded letters and digits, which are invariant under copy transforms."""
    return (text if text.isalnum() else _SEPARATORS.sub("", text)).casefold()


class Text:
    """An input text, tokenized into the words that can be copied."""

    def __init__(self, raw: str) -> None:
        self.raw = raw

    @cached_property
    def words(self) -> list[Word]:
        return split_words(self.raw)

    @cached_property
    def lowercase_words(self) -> tuple[str, ...]:
        return tuple(word.text.lower() for word in self.words)

    def get_span(self, start: int, extra_word_count: int) -> str:
        if not extra_word_count:
            return self.words[start].text
        first_word, last_word = self.words[start], self.words[start + extra_word_count]
        return self.raw[first_word.start : last_word.end].replace("\xa0", " ")

    def spell_copy(
        self,
        start: int,
        extra_word_count: int,
        transform: CopyTransform,
        is_accepted: Callable[[str], bool],
    ) -> str:
        """Return the value that a copy makes. Of several spellings, `is_accepted` selects one."""
        return transform(self.get_span(start, extra_word_count))

    def is_copy(
        self, start: int, extra_word_count: int, transform: CopyTransform, value: str
    ) -> bool:
        return transform(self.get_span(start, extra_word_count)) == value

    def find_copies(self, value: str, transforms: Sequence[CopyTransform]) -> list[CopyMatch]:
        """Return every combination of a span and one of `transforms` that produces `value`."""
        return [
            CopyMatch(start, extra_word_count, index)
            for start, extra_word_count in self.find_candidate_spans(value)
            for index, transform in enumerate(transforms)
            if self.is_copy(start, extra_word_count, transform, value)
        ]

    def find_transforms(self, value: str) -> Iterator[CopyTransform]:
        """Yield every copy transform that maps some span to `value`."""
        for start, extra_word_count in self.find_candidate_spans(value):
            for case, convert_case in CASE_TRANSFORMS.items():
                if converted := convert_case(self.get_span(start, extra_word_count)):
                    prefix, matched, suffix = value.partition(converted)
                    has_short_affixes = max(len(prefix), len(suffix)) <= MAX_AFFIX_LENGTH
                    if matched and has_short_affixes and not compute_match_key(prefix + suffix):
                        yield CopyTransform(case, prefix, suffix)

    @cached_property
    def _key_index(self) -> _KeyIndex:
        joined_keys, by_start, by_end, punctuation = "", {}, {}, []
        for index, word in enumerate(self.words):
            if key := compute_match_key(self.get_span(index, 0)):
                by_start[len(joined_keys)] = index
                joined_keys += key
                by_end[len(joined_keys)] = index
            else:
                punctuation.append((index, word.text))
        return _KeyIndex(joined_keys, by_start, by_end, punctuation)

    def find_candidate_spans(self, value: str) -> list[tuple[int, int]]:
        """Return (start, extra_word_count) of each span whose match key is that of `value`."""
        joined_keys, by_start, by_end, punctuation = self._key_index
        # Punctuation adjacent to a span may be part of the value.
        punctuation_indices = {index for index, text in punctuation if text in value}
        if key := compute_match_key(value):
            minimal_spans, offset = [], joined_keys.find(key)
            while offset >= 0:
                if offset in by_start and offset + len(key) in by_end:
                    minimal_spans.append((by_start[offset], by_end[offset + len(key)]))
                offset = joined_keys.find(key, offset + 1)
        else:
            minimal_spans = [(index, index) for index in punctuation_indices]
        spans = {(first, last - first) for first, last in minimal_spans}
        for first, last in minimal_spans if punctuation_indices else ():
            low, high, max_extension = first, last, max(1, min(len(value), MAX_COPY_LENGTH))
            while first - low < max_extension and low - 1 in punctuation_indices:
                low -= 1
            while high - last < max_extension and high + 1 in punctuation_indices:
                high += 1
            spans |= {(i, j - i) for i in range(low, first + 1) for j in range(last, high + 1)}
        if not value.isprintable():
            spans |= {(index, 0) for index, word in enumerate(self.words) if word.is_quoted}
        return sorted([span for span in spans if span[1] < MAX_COPY_LENGTH])

"""Tokenizing a text by a run's conventions, and spelling its copies as a terminal needs them."""

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import cached_property, partial
from itertools import product

from grape_cli.core.tokenization import Word
from grape_cli.features.conventions import (
    ESCAPE_STYLES,
    QUOTES,
    EscapeStyle,
    TextConventions,
    count_final_marks,
    find_marked_values,
)
from grape_cli.features.numbers import (
    NUMBER_FORMATS,
    find_numbers,
    list_number_spellings,
    parse_value,
)
from grape_cli.features.rule_text import Synonym
from grape_cli.features.text import (
    CASE_TRANSFORMS,
    MAX_AFFIX_LENGTH,
    CopyTransform,
    Text,
    compute_match_key,
)
from grape_cli.grammar.derivation import Derivation
from grape_cli.languages import Language

_EDGE_PUNCTUATION = re.compile(r"(\W*).*?(\W*)", re.DOTALL)


class TextTokenizer:
    def __init__(
        self, language: Language, conventions: TextConventions, synonyms: Sequence[Synonym] = ()
    ) -> None:
        self.language, self.conventions = language, conventions
        # A text may refer to these values without containing them.
        self.lexicon_keys = {compute_match_key(synonym.value) for synonym in synonyms}

    def tokenize_text(self, raw: str, derivation: Derivation = ()) -> "NormalizedText":
        """Make each number one word, and drop final marks that no value of `derivation` has."""
        text = Text(raw)
        words, conventions = text.words, self.conventions
        if (mark_count := count_final_marks(text)) and not find_marked_values(text, derivation):
            last_word, mark = text.lowercase_words[-mark_count - 1 :][:2]
            if {mark, last_word + mark}.isdisjoint(conventions.significant_endings):
                words = words[:-mark_count]
        if conventions.number_notations is None:
            return NormalizedText(raw, words, {}, self)
        numbers = {}
        # By offset: the number that covers the character.
        number_words: dict[int, Word] = {}
        word_starts = {word.start for word in words if not word.is_quoted}
        notations = frozenset(conventions.number_notations)
        for start, end, value, used in find_numbers(raw, notations, conventions.has_decimal_comma):
            if start in word_starts:
                numbers[start], source = value, raw[start:end]
                is_verbatim = "unit" in used or (source.isascii() and source.isdigit())
                word = Word(source if is_verbatim else f"{value:f}", start, end, False)
                number_words |= dict.fromkeys(range(start, end), word)
        merged_words = []
        for word in words:
            merged_words.append(number_words.get(word.start, word))
            if (end := merged_words[-1].end) < word.end:  # the unit of `5kg`
                merged_words.append(Word(raw[end : word.end], end, word.end, False))
        return NormalizedText(raw, list(dict.fromkeys(merged_words)), numbers, self)


class NormalizedText(Text):
    """The model reads each word's `text`, which is normalized. A copy takes its span of `raw`."""

    def __init__(
        self,
        raw: str,
        words: list[Word],
        numbers: dict[int, Decimal],
        tokenizer: TextTokenizer,
        has_uniform_case: bool = False,
    ) -> None:
        """`numbers` has the value of each word that is a number, by its start offset.

        With `has_uniform_case`, a copy may change its case if the terminal needs that.
        """
        super().__init__(raw)
        self.words, self.numbers, self.tokenizer = words, numbers, tokenizer
        self._has_uniform_case = has_uniform_case

    def get_span(self, start: int, extra_word_count: int) -> str:
        if extra_word_count or (word := self.words[start]).is_quoted:
            return super().get_span(start, extra_word_count)
        return self.raw[word.start : word.end]

    def spell_copy(
        self,
        start: int,
        extra_word_count: int,
        transform: CopyTransform,
        is_accepted: Callable[[str], bool],
    ) -> str:
        spellings = self._list_spellings(start, extra_word_count, transform)
        return _select_spelling(spellings, is_accepted)

    def is_copy(
        self, start: int, extra_word_count: int, transform: CopyTransform, value: str
    ) -> bool:
        # A prefix is punctuation, so most transforms are ruled out without spelling the copy.
        if transform.prefix and value[:1].isalnum():
            return False
        spellings = self._list_spellings(start, extra_word_count, transform)
        language = self.tokenizer.language
        return value in spellings and (
            value == spellings[0]
            or any(
                value == _select_spelling(spellings, partial(language.accepts_value, terminal))
                for terminal in language.grammar.terminals
            )
        )

    def _list_spellings(
        self, start: int, extra_word_count: int, transform: CopyTransform
    ) -> list[str]:
        """Return spellings of the same value, in order of preference."""
        span, conventions = self.get_span(start, extra_word_count), self.tokenizer.conventions
        case, prefix, suffix, reading = transform
        if reading == "stem":
            span = _remove_inflection(span, conventions.inflections)
        content = CASE_TRANSFORMS[case](span)
        contents = [content]
        if (number := self._get_number(start, extra_word_count)) is not None:
            if reading in NUMBER_FORMATS:
                contents = [NUMBER_FORMATS[reading](number)]
            # A pattern's `\d` accepts any script's digits, and `1.500` may mean 1500.
            elif not prefix and (parse_value(span) not in (None, number) or _has_wide_digit(span)):
                contents = []
            contents += list_number_spellings(number)
        elif (quote := suffix[:1]) and quote in QUOTES and (quote in content or "\\" in content):
            styles: list[EscapeStyle] = (
                ["verbatim"] if case == "escaped" else conventions.escape_styles
            )
            spellings = [prefix + ESCAPE_STYLES[x](content, quote) + suffix for x in styles]
            return spellings + [
                prefix.replace(quote, other) + content + suffix.replace(quote, other)
                for other in QUOTES
                if other not in content
            ]
        elif self._has_uniform_case:
            contents += [content.capitalize(), content.lower(), content.upper()]
        return [prefix + content + suffix for content in contents]

    def _get_number(self, start: int, extra_word_count: int) -> Decimal | None:
        return None if extra_word_count else self.numbers.get(self.words[start].start)

    def find_transforms(self, value: str) -> Iterator[CopyTransform]:
        match = _EDGE_PUNCTUATION.fullmatch(value)
        assert match is not None
        prefixes = [match[1][:n] for n in range(min(len(match[1]), MAX_AFFIX_LENGTH), -1, -1)]
        suffixes = [match[2][n:] for n in range(len(match[2]) + 1)][-MAX_AFFIX_LENGTH - 1 :]
        stem_readings = ["", "stem"] if self.tokenizer.conventions.inflections else [""]
        for start, extra_word_count in self.find_candidate_spans(value):
            span = self.get_span(start, extra_word_count)
            is_number = self._get_number(start, extra_word_count) is not None
            cases = ["keep"] if is_number and parse_value(value) is not None else CASE_TRANSFORMS
            variants = [(case, reading) for reading in stem_readings for case in cases]
            variants += [("keep", name) for name in NUMBER_FORMATS if is_number]
            # Most values are the span itself, which spares the search for their affixes.
            prefix, matched, suffix = value.partition(span) if span else ("", "", "")
            is_literal = matched and prefix in prefixes and suffix in suffixes
            affixes = [(prefix, suffix)] if is_literal else [*product(prefixes, suffixes)]
            for (case, reading), (prefix, suffix) in product(variants, affixes):
                transform = CopyTransform(case, prefix, suffix, reading)
                if self.is_copy(start, extra_word_count, transform, value):
                    yield transform

    def find_candidate_spans(self, value: str) -> list[tuple[int, int]]:
        spans = super().find_candidate_spans(value)
        if self.numbers and (number := parse_value(value)) is not None:
            spans += [(index, 0) for index in self._number_indices.get(number, ())]
        for removed, added in self._inflections:
            if (key := compute_match_key(value)).endswith(added) and key != added:
                spans += super().find_candidate_spans(key.removesuffix(added) + removed)
        return sorted(set(spans))

    @cached_property
    def _number_indices(self) -> dict[Decimal, list[int]]:
        """The indices of the words that have each value."""
        indices: dict[Decimal, list[int]] = {}
        for index, word in enumerate(self.words):
            if word.start in self.numbers:
                indices.setdefault(self.numbers[word.start], []).append(index)
        return indices

    @cached_property
    def _inflections(self) -> list[tuple[str, str]]:
        """The inflections whose endings occur in this text."""
        inflections, raw = self.tokenizer.conventions.inflections, self.raw.lower()
        return [(removed, added) for removed, added in inflections.items() if removed in raw]


def _select_spelling(spellings: Sequence[str], is_accepted: Callable[[str], bool]) -> str:
    return (
        spellings[0] if len(spellings) == 1 else next(filter(is_accepted, spellings), spellings[0])
    )


def _has_wide_digit(text: str) -> bool:
    return not text.isascii() and any(x.isdecimal() and not x.isascii() for x in text)


def _remove_inflection(span: str, inflections: dict[str, str]) -> str:
    """Replace the longest known ending of the last word of `span`."""
    word_length = len(span.rpartition(" ")[2])
    for length in range(min(word_length - 1, max(map(len, inflections), default=0)), 0, -1):
        if (added := inflections.get(span[-length:].lower())) is not None:
            return span[:-length] + added
    return span

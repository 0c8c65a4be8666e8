"""Detecting a prediction that has changed one of its text's values."""

import re
from collections.abc import Iterator
from decimal import Decimal

from grape_cli.core.tokenization import is_compound
from grape_cli.features.conventions import TextConventions, list_values
from grape_cli.features.normalization import NormalizedText
from grape_cli.features.numbers import Number, find_numbers, list_number_parts, parse_value
from grape_cli.features.text import Text, compute_match_key
from grape_cli.grammar.derivation import Derivation
from grape_cli.languages import Language

# Digits with separators that `find_numbers` may not read as one number: `2,5`, `1 500`, `1/3`.
_DIGIT_GROUPS = re.compile(r"(?<!\w)(?:\d+(?:[.,:/．，]\d+)+|\d{1,3}(?: \d{3})+(?!\w))")
# A terminal holds open-ended strings if at least this fraction of its training values are copies.
_MIN_COPY_RATE = 0.9


def has_lost_value(text: Text, derivation: Derivation, language: Language) -> bool:
    """Return whether `derivation`, predicted for `text`, truncates or substitutes a value.

    - Truncation: it has part of a number or name, such as 2 for `2.5`, 50 for `-50`, or `Hara`
      for `O'Hara`.
    - Substitution: it has a value that the text lacks, although training always copied that
      terminal's values, or the text has a number or string that the program does not use.

    `text` is `ModelInput.text`. For a run without `normalize_text`, which has no statistics of its
    training texts, only numbers other than plain integers are checked.
    """
    if not (values := list_values(language, derivation)):
        return False
    check = _ValueCheck(text, values, language.render(derivation))
    return check.has_truncated_number() or check.has_truncated_name() or check.has_substitution()


class _ValueCheck:
    def __init__(self, text: Text, values: list[tuple[str, str]], program: str) -> None:
        self.text, self.values, self.program = text, values, program
        tokenizer = text.tokenizer if isinstance(text, NormalizedText) else None
        self.conventions = tokenizer.conventions if tokenizer else TextConventions()
        self.lexicon_keys = tokenizer.lexicon_keys if tokenizer else set()
        # The words that training texts have outside values. Such a number may select any rule.
        self.keywords = self.conventions.bigram_counts.keys()
        self.numbers = {x for _, value in values if (x := parse_value(value)) is not None}
        self.literal_numbers = set(map(Decimal, re.findall(r"\d+(?:\.\d+)?", program)))
        self.text_numbers = list(
            find_numbers(text.raw, has_decimal_comma=self.conventions.has_decimal_comma)
        )
        self.spans = {value: text.find_candidate_spans(value) for _, value in values}
        self.copied_indices = {
            start + offset
            for spans in self.spans.values()
            for start, extra_word_count in spans
            for offset in range(extra_word_count + 1)
        }

    def _find_unused_numbers(self) -> Iterator[tuple[Number, str]]:
        for number in self.text_numbers:
            source = self.text.raw[number.start : number.end]
            is_used = (
                number.value in self.numbers | self.literal_numbers
                or number.notations.intersection(self.conventions.split_notations)
                or (number.value.copy_abs() in self.numbers and "-" in self.program)
                or any(
                    source.casefold() in value.casefold() and parse_value(value) is None
                    for _, value in self.values
                )
            )
            if not is_used:
                yield number, source

    def _is_keyword(self, number: Number, source: str) -> bool:
        return source in self.keywords or f"{number.value:f}" in self.keywords

    def has_truncated_number(self) -> bool:
        fragments = self.numbers - {number.value for number in self.text_numbers}
        for number, source in self._find_unused_numbers():
            if fragments & {number.value.copy_abs(), *list_number_parts(source)}:
                return True
            # Adjacent numbers, as in `nineteen eighty`, may be one.
            if (
                self.keywords
                and not self._is_keyword(number, source)
                and any(
                    other.value in self.numbers
                    and 1 in (other.start - number.end, number.start - other.end)
                    and self.text.raw[min(other.end, number.end)] == " "
                    for other in self.text_numbers
                )
            ):
                return True
        number_ends = {number.start: number.end for number in self.text_numbers}
        for match in _DIGIT_GROUPS.finditer(self.text.raw):
            if any(x <= match.start() and match.end() <= y for x, y in number_ends.items()):
                continue
            # The minutes of `5:00` may be left out.
            parts = re.findall(r"\d+", match[0].removesuffix(":00"))
            has_missing_part = match[0] not in self.program and any(
                Decimal(x) not in self.literal_numbers and x not in self.keywords for x in parts
            )
            if has_missing_part and self.numbers & list_number_parts(match[0]):
                return True
        return False

    def has_truncated_name(self) -> bool:
        """Whether a value ends at an apostrophe or hyphen inside a word."""
        words = self.text.words
        for index in range(1, len(words) - 1) if self.keywords else ():
            omitted = [words[x] for x in (index - 1, index + 1) if x not in self.copied_indices]
            is_cut = len(omitted) == 1 and is_compound(*words[index - 1 : index + 2])
            if is_cut and omitted[0].text not in ("s", *self.keywords):
                return True
        return False

    def has_substitution(self) -> bool:
        has_unused_number = any(
            not self._is_keyword(number, source)
            and bool(
                self.keywords or not (source.isdecimal() or number.notations & {"words", "unit"})
            )
            for number, source in self._find_unused_numbers()
        )
        has_unused_string = any(
            index not in self.copied_indices
            and (word.is_quoted or (word.text.isalpha() and word.text not in self.keywords))
            for index, word in enumerate(self.text.words)
        )
        text_values = {number.value.copy_abs() for number in self.text_numbers}
        for terminal, value in self.values:
            number = parse_value(value)
            is_in_text = self.spans[value] or (
                number is not None and number.copy_abs() in text_values
            )
            if is_in_text or not (key := compute_match_key(value)) or key in self.lexicon_keys:
                continue
            if number is not None and has_unused_number:
                return True
            copy_rate = self.conventions.copy_rates.get(terminal, 0)
            if copy_rate == 1 or (
                number is None and has_unused_string and copy_rate >= _MIN_COPY_RATE
            ):
                return True
        return False

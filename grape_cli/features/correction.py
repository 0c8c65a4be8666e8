"""Restoring the spelling and case of the training texts, with a noisy-channel model.

The source model is a bigram model over keywords, which are the words outside values, and over
classes that stand for all other words. Context therefore decides whether an unknown word is a
misspelt keyword or a new value. A corrected spelling is only read: a copy takes the word as typed.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise
from typing import Any, Literal, NamedTuple

from grape_cli.core.sampling import sample_by_stride
from grape_cli.core.tokenization import Word, is_compound
from grape_cli.features.conventions import SAMPLE_SIZE, TextConventions, list_values
from grape_cli.features.normalization import NormalizedText, TextTokenizer
from grape_cli.features.numbers import NUMBER_WORD_VALUES, find_numbers
from grape_cli.features.text import CopyTransform, Text
from grape_cli.features.typos import TypoIndex
from grape_cli.grammar.derivation import Derivation

# Stored runs contain these tokens. No word contains a line break.
_BOUNDARY, _NUMBER, _QUOTED, _RARE = "\nboundary", "\nnumber", "\nquoted", "\nrare"
_LOWER, _TITLE, _UPPER = _VALUE_CLASSES = "\nlower", "\ntitle", "\nupper"
# All costs are in nats. benchmarks/typed_text.py measures their effect on dev data.
# A word that training lacks costs this for each character, up to a maximum: for a dictionary word,
# for any other in a value, and for any other outside values, where few words are invented.
_CHARACTER_COST, _DICTIONARY_WORD_COST, _VALUE_WORD_COST, _RARE_WORD_COST = 3.0, 7.0, 10.5, 16.0
# Added to a typo that spells a dictionary word, and to the choice of one number word.
_REAL_WORD_COST, _NUMBER_WORD_COST = 6.0, 3.0
# Changing the case of a keyword, of a value, and of a keyword whose capital may mark it as a name.
_KEYWORD_CASE_COST, _VALUE_CASE_COST, _CAPITAL_COST = 3.0, 5.0, 14.0
# The cost of a change of case is scaled by this if training has the word only in the new case.
_KNOWN_CASE_SCALE = 0.1
# A case with less than this fraction of the training values' words is foreign to values.
_MIN_CASE_FRACTION = 0.03
# Shorter words with an apostrophe are contractions, such as `I'd`.
_MIN_NAME_LENGTH = 4
# The characters on each side of a number word that show whether its number continues.
_NUMBER_CONTEXT_LENGTH = 20
_CACHE_SIZE = 2**14

# "erased" is a text all in capitals, or with a capital on every word including its keywords.
CaseStyle = Literal["lower", "erased", "title", "mixed"]


class _Reading(NamedTuple):
    token: str
    # The word as the model reads it.
    form: str
    cost: float
    # Paid once for a run of value words whose case is changed.
    phrase_cost: float = 0


def _classify_case(word: str) -> str:
    return _LOWER if word == word.lower() else _UPPER if word.isupper() and word[1:] else _TITLE


def _is_number(word: str) -> bool:
    return word.removeprefix("-")[:1].isdigit()


def count_words(
    tokenizer: TextTokenizer,
    pairs: Sequence[tuple[Text, Derivation]],
    transforms: Sequence[CopyTransform],
    public_words: Collection[str],
) -> TextConventions:
    """Add word statistics to the tokenizer's conventions. They name only `public_words`."""
    bigram_counts, value_word_counts = defaultdict[str, Counter[str]](Counter), Counter[str]()
    copy_flags = defaultdict[str, list[bool]](list)
    for text, derivation in sample_by_stride(pairs, SAMPLE_SIZE):
        value_indices: set[int] = set()
        for terminal, value in list_values(tokenizer.language, derivation):
            matches = text.find_copies(value, transforms)
            copy_flags[terminal].append(bool(matches))
            value_indices.update(start + i for start, n, _ in matches for i in range(n + 1))
        tokens = []
        for index, word in enumerate(text.words):
            is_public = word.text.lower() in public_words
            if word.is_quoted:
                tokens.append(_QUOTED)
            elif index not in value_indices:
                tokens.append(word.text if is_public else _RARE)
            elif _is_number(word.text):
                tokens.append(_NUMBER)
            else:
                tokens.append(_classify_case(word.text))
                value_word_counts[word.text if is_public else tokens[-1]] += 1
        for previous_token, token in pairwise([_BOUNDARY, *tokens, _BOUNDARY]):
            bigram_counts[previous_token][token] += 1
    return replace(
        tokenizer.conventions,
        # Sorted, so that the order of the entries does not spell out a training text.
        bigram_counts={key: dict(sorted(x.items())) for key, x in sorted(bigram_counts.items())},
        value_word_counts=dict(sorted(value_word_counts.items())),
        copy_rates={terminal: sum(x) / len(x) for terminal, x in copy_flags.items()},
    )


class TextCorrector:
    def __init__(
        self,
        conventions: TextConventions,
        known_words: Iterable[str],
        name_words: Iterable[str],
        subword_tokenizer: Any = None,
    ) -> None:
        """`known_words` are never corrected. `name_words`, from the grammar, are keywords too."""
        self._bigram_counts = conventions.bigram_counts
        self._token_counts = Counter({x: sum(y.values()) for x, y in self._bigram_counts.items()})
        self._token_total = self._token_counts.total() + 1
        # Good-Turing: a new word is as frequent as the words that occur once.
        self._singleton_count = sum(count == 1 for count in self._token_counts.values())
        # By lower-case word: its forms as a keyword, and in values.
        self._keyword_forms: dict[str, list[str]] = {word: [] for word in name_words}
        for token in self._token_counts:
            if token[0] != "\n":
                self._keyword_forms.setdefault(token.lower(), []).append(token)
        self._value_word_counts = Counter(conventions.value_word_counts)
        self._value_forms = defaultdict[str, list[str]](list)
        self._type_counts = Counter({x: 1 + self._value_word_counts[x] for x in _VALUE_CLASSES})
        for form in self._value_word_counts:
            if form[0] != "\n":
                self._value_forms[form.lower()].append(form)
                self._type_counts[_classify_case(form)] += 1
        min_count = _MIN_CASE_FRACTION * sum(self._token_counts[x] for x in _VALUE_CLASSES)
        self._foreign_cases = {x for x in _VALUE_CLASSES if self._token_counts[x] < min_count}
        self._known_words = {*known_words, *self._keyword_forms}
        self._number_words = (
            NUMBER_WORD_VALUES if "words" in (conventions.number_notations or ()) else {}
        )
        self._typos = TypoIndex([*self._keyword_forms, *self._number_words], subword_tokenizer)
        self._get_readings = lru_cache(_CACHE_SIZE)(self._list_readings)
        self._get_bigram_cost = lru_cache(_CACHE_SIZE)(self._compute_bigram_cost)

    def correct_text(self, text: NormalizedText) -> NormalizedText:
        words = self._join_names(text.words)
        style = self._detect_case_style(words)
        readings = self._find_best_path(
            [self._get_readings(x.text, x.is_quoted, style, i == 0) for i, x in enumerate(words)]
        )
        if (raw := self._respell_compound_numbers(text.raw, words, readings)) != text.raw:
            return self.correct_text(text.tokenizer.tokenize_text(raw))
        characters, numbers = list(text.raw), dict(text.numbers)
        for index, (word, (token, form, *_)) in enumerate(zip(words, readings, strict=True)):
            source = text.raw[word.start : word.end]
            # The case of the whole text, or of its first letter, says nothing about a value's.
            is_recased = form.lower() == source.lower() and len(form) == len(source)
            if is_recased and (style != "mixed" or index == 0):
                characters[word.start : word.end] = form
            if self._is_misspelt_number(word, form):
                numbers[word.start] = Decimal(form := str(self._number_words[form]))
            elif token == _RARE and form.isalpha() and not self._is_real_word(form.lower()):
                form = self._typos.find_dictionary_word(form)
            if form != word.text:
                words[index] = word._replace(text=form)
        return NormalizedText("".join(characters), words, numbers, text.tokenizer, style != "mixed")

    def _is_misspelt_number(self, word: Word, form: str) -> bool:
        return form in self._number_words and form != word.text.lower()

    def _respell_compound_numbers(
        self, raw: str, words: list[Word], readings: list[_Reading]
    ) -> str:
        """Correct each misspelt word that is part of a longer number, as in `twnety five`."""
        for word, (_, form, *_) in zip(words[::-1], readings[::-1], strict=True):
            if self._is_misspelt_number(word, form):
                before, after = raw[: word.start], raw[word.end :]
                context = before[-_NUMBER_CONTEXT_LENGTH:]
                spans = (
                    x[:2] for x in find_numbers(context + form + after[:_NUMBER_CONTEXT_LENGTH])
                )
                if any(
                    start <= len(context) < end and end - start > len(form) for start, end in spans
                ):
                    raw = before + form + after
        return raw

    def _join_names(self, words: list[Word]) -> list[Word]:
        """Make one word of `O'Hara` or `Jean-Luc` if no training value shows the model how."""
        joined_words: list[Word] = []
        for index, word in enumerate(words):
            joined_words.append(word)
            next_word = words[index + 1].text.lower() if index + 1 < len(words) else ""
            is_genitive = word.text.lower() == "s" and next_word in self._keyword_forms
            if len(joined_words) > 2 and not is_genitive and self._is_name(*joined_words[-3:]):
                first = joined_words[-3]
                is_upper = _classify_case(first.text + word.text) == _UPPER
                name = first.text + (word.text if is_upper else word.text.lower())
                joined_words[-3:] = [Word(name, first.start, word.end, False)]
        return joined_words

    def _is_name(self, first: Word, joiner: Word, last: Word) -> bool:
        return (
            bool(self._value_word_counts)
            and is_compound(first, joiner, last)
            and not self._value_word_counts[joiner.text]
            and len(first.text + last.text) >= _MIN_NAME_LENGTH
            and not any(x.text[1:] and x.text.lower() in self._keyword_forms for x in (first, last))
        )

    def _is_real_word(self, word: str) -> bool:
        return word in self._known_words or self._typos.is_dictionary_word(word)

    def _list_readings(
        self, typed: str, is_quoted: bool, style: CaseStyle, is_first: bool
    ) -> list[_Reading]:
        key, typed_case = typed.lower(), _classify_case(typed)
        if is_quoted:
            return [_Reading(_QUOTED, typed, 0)]
        if not typed.isalpha():
            tokens = _NUMBER if _is_number(typed) else typed_case, typed
            seen_tokens = [token for token in tokens if self._token_counts[token]]
            return [_Reading(token, typed, 0) for token in seen_tokens or [_RARE]]
        is_real, is_native_case = self._is_real_word(key), typed_case not in self._foreign_cases
        may_be_name = style == "mixed" and not is_first and typed_case != _LOWER and is_native_case
        max_cost = _DICTIONARY_WORD_COST if is_real else _RARE_WORD_COST
        new_word_cost = min(_CHARACTER_COST * (len(key) + 1), max_cost)
        readings = [_Reading(_RARE, typed if may_be_name else key, new_word_cost)]

        known_forms = self._value_forms.get(key, ())
        case_cost = _VALUE_CASE_COST * (style != "erased" and is_native_case)
        for form in dict.fromkeys([typed, key, key.capitalize(), *known_forms]):
            cost = self._compute_value_cost(form, min(new_word_cost, _VALUE_WORD_COST))
            cost += case_cost * (form != typed and key in self._keyword_forms)
            is_only_form = form in known_forms and typed not in known_forms
            phrase_cost = case_cost * (form != typed) * (_KNOWN_CASE_SCALE if is_only_form else 1)
            readings.append(_Reading(_classify_case(form), form, cost, phrase_cost))

        case_cost = 0 if style == "erased" else _CAPITAL_COST if may_be_name else _KEYWORD_CASE_COST
        typo_costs = {key: 0.0} if key in self._known_words else self._typos.find_keywords(key)
        for keyword, cost in typo_costs.items():
            cost += _REAL_WORD_COST * (is_real and keyword != key)
            readings += [
                _Reading(
                    token, form, cost + form_cost + case_cost * (_classify_case(form) != typed_case)
                )
                for token, form, form_cost, _ in self._list_keyword_readings(keyword)
            ]
        return readings

    def _compute_value_cost(self, form: str, new_word_cost: float) -> float:
        """Return the cost of `form` within its class of value words, by Witten-Bell smoothing."""
        token = _classify_case(form)
        type_count = self._type_counts[token]
        count = self._value_word_counts[form] + type_count * math.exp(-new_word_cost)
        return math.log((self._token_counts[token] + type_count) / count)

    def _list_keyword_readings(self, keyword: str) -> list[_Reading]:
        if keyword in self._number_words:
            digits = str(self._number_words[keyword])
            return [_Reading(_NUMBER, keyword, _NUMBER_WORD_COST), _Reading(digits, keyword, 0)]
        if keyword not in self._keyword_forms:
            return []
        # A word of the grammar that no text uses is one of the rare words.
        return [_Reading(form, form, 0) for form in self._keyword_forms[keyword]] or [
            _Reading(_RARE, keyword, math.log(len(self._keyword_forms)))
        ]

    def _detect_case_style(self, words: list[Word]) -> CaseStyle:
        texts = [word.text for word in words if word.text.isalpha() and not word.is_quoted]
        cased = [text for text in texts if text.lower() != text.upper()]
        if all(map(str.islower, cased)):
            return "lower"
        if not all(text[0].isupper() for text in cased):
            return "mixed"
        has_inner_keyword = any(text.lower() in self._keyword_forms for text in cased[1:])
        return "erased" if has_inner_keyword or all(map(str.isupper, cased)) else "title"

    def _compute_bigram_cost(self, previous_token: str, token: str) -> float:
        """The bigram's probability has Witten-Bell smoothing, backing off to the unigram's."""
        successors = self._bigram_counts.get(previous_token, {})
        count = self._token_counts[token] + (self._singleton_count + 1 if token == _RARE else 0.1)
        weight = len(successors) or 1
        count = successors.get(token, 0) + weight * count / self._token_total
        return math.log((self._token_counts[previous_token] + weight) / count)

    def _find_best_path(self, lattice: list[list[_Reading]]) -> list[_Reading]:
        """Viterbi search. A path is its cost, its last reading, and the path before that."""
        boundary = _Reading(_BOUNDARY, "", 0)
        paths: list[tuple] = [(0.0, boundary, None)]
        for readings in [*lattice, [boundary]]:
            previous_paths, paths = paths, []
            for reading in readings:
                token, _, reading_cost, phrase_cost = reading
                best_cost, best_path = math.inf, None
                for path in previous_paths:
                    step_cost = self._get_bigram_cost(path[1].token, token) + reading_cost
                    cost = path[0] + (step_cost + (0 if path[1].phrase_cost else phrase_cost))
                    if cost < best_cost:
                        best_cost, best_path = cost, path
                paths.append((best_cost, reading, best_path))
        best_readings, path = [], paths[0]
        while (path := path[2])[2]:
            best_readings.append(path[1])
        return best_readings[::-1]

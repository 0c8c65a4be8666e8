"""The words within one typing error of a word, and the cost of that error in nats."""

import math
import string
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any

from grape_cli.core.tokenization import measure_common_prefix

# Any typo, and in addition: a letter that does not belong, and a wrong first letter.
_TYPO_COST, _WRONG_LETTER_COST, _FIRST_LETTER_COST = 3.0, 2.0, 1.0
_MAX_WORD_LENGTH = 30
# A shorter string is within one edit of too many dictionary words.
_MIN_DICTIONARY_TYPO_LENGTH = 4
# How WordPiece, SentencePiece and byte-level BPE spell a subword that starts a word.
_WORD_START_MARKERS = ("", "▁", "Ġ")


class TypoIndex:
    def __init__(self, keywords: Collection[str], subword_tokenizer: Any = None) -> None:
        """The vocabulary of a pretrained encoder's `subword_tokenizer` serves as a dictionary."""
        self._keywords, self._subword_tokenizer = keywords, subword_tokenizer

    def find_keywords(self, word: str) -> dict[str, float]:
        """Return the keywords within one edit of `word`, each with the cost of that edit."""
        # A character of a script without case is often a syllable, and one edit gives a new word.
        if not (2 if word != word.upper() else 4) <= len(word) <= _MAX_WORD_LENGTH:
            return {}
        index = self._keywords_by_deletion
        keywords = (keyword for x in _list_deletions(word) for keyword in index.get(x, ()))
        return {x: cost for x in keywords if (cost := _compute_typo_cost(word, x)) < math.inf}

    def is_dictionary_word(self, word: str) -> bool:
        """A dictionary of subwords lacks the inflections of all but frequent words."""
        stems = (word.removesuffix(suffix) for suffix in ("s", "es", "ies", "ed", "ing"))
        return any(self._get_rank(form) for form in (word, *(x for x in stems if len(x) > 3)))

    def find_dictionary_word(self, word: str) -> str:
        """Return the most probable dictionary word within one edit of `word`, or `word`."""
        is_in_range = _MIN_DICTIONARY_TYPO_LENGTH <= len(word) <= _MAX_WORD_LENGTH
        if self._subword_tokenizer is None or not is_in_range:
            return word
        edits = []
        for index in range(len(word) + 1):
            head, tail = word[:index], word[index:]
            edits += [head + tail[1:], head + tail[1::-1] + tail[2:]]
            edits += [head + x + rest for x in string.ascii_lowercase for rest in (tail, tail[1:])]
        # By Zipf's law, a word's probability is inversely proportional to its rank.
        costs = {
            edit: _compute_typo_cost(word, edit) + math.log(rank)
            for edit in edits
            if (rank := self._get_rank(edit))
        }
        return min(costs, key=costs.__getitem__, default=word)

    def _get_rank(self, word: str) -> int:
        """Subwords are numbered roughly by frequency. Return 0 for a word that is not one."""
        if self._subword_tokenizer is None:
            return 0
        return max(self._subword_tokenizer.token_to_id(x + word) or 0 for x in _WORD_START_MARKERS)

    @cached_property
    def _keywords_by_deletion(self) -> dict[str, list[str]]:
        """Two words within one edit share a string that deletes at most one letter of each."""
        keywords = defaultdict(list)
        for keyword in self._keywords:
            if keyword.isalpha() and 1 < len(keyword) <= _MAX_WORD_LENGTH:
                for variant in _list_deletions(keyword):
                    keywords[variant].append(keyword)
        return dict(keywords)


def _list_deletions(word: str) -> list[str]:
    return list(dict.fromkeys([word, *(word[:i] + word[i + 1 :] for i in range(len(word)))]))


def _compute_typo_cost(typed: str, intended: str) -> float:
    """Return the cost of the one edit that turns `intended` into `typed`, or infinity."""
    index = measure_common_prefix(typed, intended)
    typed_rest, intended_rest = typed[index:], intended[index:]
    cost = _TYPO_COST + math.log(len(intended)) + _FIRST_LETTER_COST * (index == 0)
    is_inserted = typed_rest[1:] == intended_rest
    is_doubled = is_inserted and typed_rest[:1] == typed[index - 1 : index]
    if is_doubled or typed_rest in (intended_rest[1:], intended_rest[1::-1] + intended_rest[2:]):
        return cost
    is_substituted = typed_rest[1:] == intended_rest[1:]
    return cost + _WRONG_LETTER_COST if is_inserted or is_substituted else math.inf

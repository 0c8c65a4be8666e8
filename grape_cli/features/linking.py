"""Schema linking: scoring how well each word of a text mentions each rule of the grammar."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher
from itertools import batched
from typing import NamedTuple

import numpy as np

from grape_cli.features.rule_text import NUMBER_WORDS, Phrase, split_identifier

# From N words or phrases to unit vectors [N, E].
Embedder = Callable[[Sequence[str]], np.ndarray]
STOP_WORDS = frozenset(
    "a an and are as at be by for from has have i in is it of on or than that the to was with".split()  # noqa: SIM905, E501
)
_DIGITS = {word: str(number) for number, word in enumerate(NUMBER_WORDS)}
# The cosine similarity of unrelated words is below the first, and that of synonyms near the second.
_MIN_COSINE, _MAX_COSINE = 0.15, 0.9
# A synonym scores below the same word in another inflection.
_MAX_SEMANTIC_SIMILARITY = 0.85
_STOP_WORD_WEIGHT = 0.3
# The words of one phrase are searched for within this distance of each other.
_MAX_DISTANCE = 3
# Where a phrase occurs word for word, the links of its words to shorter matches are scaled down.
_MIN_VERBATIM_SIMILARITY, _SHORTER_MATCH_SCALE = 0.78, 0.35
_MAX_CACHED_SCORES, _WORD_BATCH_SIZE = 2**25, 1024


class Links(NamedTuple):
    """Each array is [words, named rules], from 0 to 1, for the best of the rule's phrases."""

    # The similarity of the word to the closest word of the phrase.
    word_similarity: np.ndarray
    # The fraction of the phrase that the word and its neighbours contain.
    phrase_recall: np.ndarray
    # Their combination.
    scores: np.ndarray


def compare_spelling(word: str, name_word: str) -> float:
    """Return a similarity that allows for inflections, abbreviations, compounds and typos."""
    word, name_word = _DIGITS.get(word, word), _DIGITS.get(name_word, name_word)
    if word == name_word:
        return 1.0
    if not word.isalpha():
        return 0.9 if name_word in split_identifier(word) else 0.0
    short_length, long_length = sorted((len(word), len(name_word)))
    prefix_length = next((i for i in range(short_length) if word[i] != name_word[i]), short_length)
    if prefix_length >= 3 and long_length - prefix_length <= 1 + (prefix_length > 3):
        return 0.9 if prefix_length == short_length or prefix_length > 4 else 0.5
    if short_length >= 4 and (prefix_length == short_length or prefix_length >= 5):
        return 0.8
    if short_length >= 4 and (word.endswith(name_word) or name_word.endswith(word)):
        return 0.7
    if short_length >= 5 and long_length - short_length <= 2 and prefix_length >= 2:
        return 0.8 if SequenceMatcher(None, word, name_word).ratio() >= 0.8 else 0.0
    return 0.0


def _list_blocking_keys(word: str) -> list[str]:
    """Two words with a nonzero `compare_spelling` share one of these keys."""
    word = _DIGITS.get(word, word)
    parts = [word] if word.isalpha() else [word, *split_identifier(word)]
    return [key for part in parts for key in (part[:2], part[-4:])]


def _rescale_cosines(cosines: np.ndarray) -> np.ndarray:
    return ((cosines - _MIN_COSINE) / (_MAX_COSINE - _MIN_COSINE)).clip(0, _MAX_SEMANTIC_SIMILARITY)


class Linker:
    def __init__(self, phrases: Sequence[Sequence[Phrase]], embed: Embedder | None) -> None:
        """`phrases` is by rule id. Without `embed`, only spelling is compared."""
        self.phrases, self.embed = phrases, embed
        self.rule_ids = np.array([rule_id for rule_id, x in enumerate(phrases) if x], np.int64)
        # The column of each named rule in `Links`.
        self.columns = {rule_id: index for index, rule_id in enumerate(self.rule_ids.tolist())}
        all_phrases = [phrase for rule_phrases in phrases for phrase in rule_phrases]
        self._phrase_offsets = np.cumsum([0, *(len(x) for x in phrases if x)])[:-1]
        rule_counts = Counter(word for x in phrases for word in dict.fromkeys(sum(x, ())))
        self._name_words = list(rule_counts)
        self._word_ids_by_key = defaultdict[str, list[int]](list)
        for word_id, word in enumerate(self._name_words):
            for key in _list_blocking_keys(word):
                self._word_ids_by_key[key].append(word_id)

        # The following arrays have an entry for each word of each phrase.
        tokens = [word for phrase in all_phrases for word in phrase]
        word_ids = {word: index for index, word in enumerate(self._name_words)}
        self._token_word_ids = np.array([word_ids[word] for word in tokens], np.int64)
        lengths = np.array([len(phrase) for phrase in all_phrases], np.int64)
        self._token_offsets, self._phrase_lengths = (
            lengths.cumsum() - lengths,
            lengths.repeat(lengths),
        )
        self._token_counts, self._max_phrase_length = lengths, int(lengths.max(initial=0))
        self._is_first = np.isin(np.arange(len(tokens)), self._token_offsets)
        self._is_last = np.roll(self._is_first, -1)
        is_stop_word = np.array([word in STOP_WORDS for word in tokens], bool)
        self._is_content = ~is_stop_word | (self._phrase_lengths == 1)
        weights = np.array([rule_counts[word] for word in tokens], np.float32) ** -0.5
        weights[is_stop_word] *= _STOP_WORD_WEIGHT
        self._weights = weights / np.add.reduceat(weights, self._token_offsets).repeat(lengths)

        # A word's similarities are to `_name_words`, and then to whole phrases.
        targets = [*self._name_words, *(" ".join(phrase) for phrase in all_phrases)]
        self._target_count = len(targets)
        self._target_vectors = embed(targets) if embed and targets else None
        self._similarities: dict[str, np.ndarray] = {}

    def prepare_words(self, words: Sequence[str]) -> None:
        """Cache the words' similarities. The encoder is much faster on many words at once."""
        for batch in batched(
            (x for x in dict.fromkeys(words) if x not in self._similarities), _WORD_BATCH_SIZE
        ):
            self._compute_similarities(batch)

    def _compute_similarities(self, words: Sequence[str]) -> np.ndarray:
        scores = np.zeros((len(words), self._target_count), np.float32)
        rows = [row for row, x in enumerate(words) if x.isalpha() and x not in STOP_WORDS]
        if self.embed and self._target_vectors is not None and rows:
            vectors = self.embed([words[row] for row in rows])
            scores[rows] = _rescale_cosines(vectors @ self._target_vectors.T)
        for word, word_scores in zip(words, scores, strict=True):
            keys = _list_blocking_keys(word)
            for word_id in {x for key in keys for x in self._word_ids_by_key.get(key, ())}:
                similarity = compare_spelling(word, self._name_words[word_id])
                word_scores[word_id] = max(float(word_scores[word_id]), similarity)
        if len(self._similarities) * self._target_count > _MAX_CACHED_SCORES:
            self._similarities.clear()
        self._similarities.update(zip(words, scores, strict=True))
        return scores

    def link_words(self, words: Sequence[str]) -> Links:
        """`words` are consecutive and in lower case."""
        if not words or not self.columns:
            return Links(*np.zeros((3, len(words), len(self.columns))))
        if all(word in self._similarities for word in words):
            similarities = np.array([self._similarities[word] for word in words])
        else:
            similarities = self._compute_similarities(words)
        matches = similarities[:, self._token_word_ids]
        phrase_matches = similarities[:, len(self._name_words) :]
        nearby = matches.copy()
        for distance in range(1, min(len(words), _MAX_DISTANCE + 1)):
            # Two words may have one other word between them, as in `red hot pepper`.
            is_in_range = self._phrase_lengths > (1 if distance <= 2 else distance)
            decayed = 0.95**distance * matches * is_in_range
            np.maximum(nearby[distance:], decayed[:-distance], out=nearby[distance:])
            np.maximum(nearby[:-distance], decayed[distance:], out=nearby[:-distance])
        recall = np.add.reduceat(nearby**2 * self._weights, self._token_offsets, 1)
        # A stop word mentions a phrase only together with the phrase's other words.
        is_complete = (recall > 0.8).repeat(self._token_counts, 1)
        similarity = np.maximum.reduceat(
            matches * (self._is_content | is_complete), self._token_offsets, 1
        )
        similarity, recall = (
            np.maximum(similarity, phrase_matches),
            np.maximum(recall, phrase_matches**2),
        )
        lengths = np.maximum.reduceat(
            self._measure_verbatim_matches(matches), self._token_offsets, 1
        )
        is_shorter = lengths.clip(min=1) < lengths.max(1, keepdims=True)
        similarity = np.where(is_shorter, _SHORTER_MATCH_SCALE * similarity, similarity)
        arrays = similarity, recall, similarity * (0.3 + 0.7 * recall)
        return Links(*(np.maximum.reduceat(x, self._phrase_offsets, 1) for x in arrays))

    def _measure_verbatim_matches(self, matches: np.ndarray) -> np.ndarray:
        """Return [words, tokens]: the phrase's length where all of it occurs in order, or 0."""
        # Whether the phrase matches up to this token, and whether it matches from this token on.
        has_prefix = matches >= _MIN_VERBATIM_SIMILARITY
        has_suffix, is_first, is_last = has_prefix.copy(), self._is_first, self._is_last
        has_prefix[0] &= is_first
        has_suffix[-1] &= is_last
        # Each iteration extends the checked part of every match by one token.
        for _ in range(min(len(matches), self._max_phrase_length) - 1):
            has_prefix[1:, 1:] &= is_first[1:] | has_prefix[:-1, :-1]
            has_suffix[:-1, :-1] &= is_last[:-1] | has_suffix[1:, 1:]
        return (has_prefix & has_suffix) * self._phrase_lengths

"""A text's links to rules, as array columns for the network and as alignments for coverage."""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from grape_cli.features.actions import OPEN, Actions
from grape_cli.features.copying import Text
from grape_cli.features.linking import Linker, Links
from grape_cli.grammar.derivation import Step

# Each word keeps this many links, each with this many features, in hundredths.
LINK_COUNT, LINK_FEATURE_COUNT = 6, 4
# A word's columns are its UTF-8 bytes, for the encoder, and then each link's rule and features.
WORD_BYTE_COUNT = 24
LINK_COLUMN_COUNT = WORD_BYTE_COUNT + LINK_COUNT * (1 + LINK_FEATURE_COUNT)
# A rule is aligned with the words that reach this score, and this fraction of its best score.
_MIN_ALIGNED_SCORE, _MIN_ALIGNED_RATIO = 0.22, 0.7
# The cache of short texts holds this many columns over all of them: 60 MB for texts of 20 words.
_CACHED_COLUMNS, _MIN_CACHED_COLUMNS = 2**18, 64
_MAX_SHORT_TEXT_WORDS, _MIN_CACHED_TEXTS = 64, 32


def decode_words(link_columns: np.ndarray) -> list[str]:
    """Return the word of each row that `LinkFeaturizer.encode_words` wrote."""
    strings = link_columns[:, :WORD_BYTE_COUNT].astype(np.uint8).view(f"S{WORD_BYTE_COUNT}")
    return [string.decode(errors="ignore") for string in strings[:, 0].tolist()]


class LinkFeaturizer:
    def __init__(self, actions: Actions, linker: Linker) -> None:
        self.linker = linker
        # Encoding, search, reranking and confidence each need the links of the same texts.
        cache_size = _CACHED_COLUMNS // max(len(linker.columns), _MIN_CACHED_COLUMNS)
        self._link_short_text = lru_cache(max(cache_size, _MIN_CACHED_TEXTS))(linker.link_words)
        self._link_long_text = lru_cache(_MIN_CACHED_TEXTS)(linker.link_words)
        self._steps_by_rule = defaultdict[int, list[Step]](list)
        for action, fragment in enumerate(actions.fragments):
            for rule_id in set(fragment) - {OPEN}:
                self._steps_by_rule[rule_id].append(actions.values.get(rule_id, action))

    def prepare_texts(self, texts: Iterable[Text]) -> None:
        self.linker.prepare_words([word for text in texts for word in text.lowercase_words])

    def link_text(self, text: Text) -> Links:
        is_short = len(text.words) <= _MAX_SHORT_TEXT_WORDS
        return (self._link_short_text if is_short else self._link_long_text)(text.lowercase_words)

    def encode_words(self, text: Text) -> np.ndarray:
        """Return [S, LINK_COLUMN_COUNT]. Row 0 has no links."""
        words = [b"", *(word.encode(errors="replace") for word in text.lowercase_words)]
        word_bytes = np.array(words, f"S{WORD_BYTE_COUNT}")[:, None].view(np.uint8)
        similarity, recall, scores = self.link_text(text)
        columns = np.argsort(-scores, 1, kind="stable")[:, :LINK_COUNT]
        similarity, recall, scores = (
            np.take_along_axis(x, columns, 1) for x in (similarity, recall, scores)
        )
        relative_scores = scores**2 / (scores[:, :1] + 0.02)
        features = scores, relative_scores, similarity * (scores > 0), recall * (scores > 0)
        links = np.zeros((len(words), LINK_COUNT, 1 + LINK_FEATURE_COUNT), np.int32)
        links[1:, : columns.shape[1]] = np.stack(
            [self.linker.rule_ids[columns], *(np.round(100 * x) for x in features)], 2
        )
        return np.hstack([word_bytes, links.reshape(len(words), -1)])

    def align_words(self, text: Text) -> dict[Step, list[int]]:
        """Return the rows of the words that each action or value accounts for."""
        scores = self.link_text(text).scores
        thresholds = np.maximum(_MIN_ALIGNED_RATIO * scores.max(0, initial=0), _MIN_ALIGNED_SCORE)
        word_indices, columns = (scores >= thresholds).nonzero()
        rows_by_step: dict[Step, list[int]] = {}
        for word_index, rule_id in zip(
            word_indices.tolist(), self.linker.rule_ids[columns].tolist(), strict=True
        ):
            for step in self._steps_by_rule[rule_id]:
                rows_by_step.setdefault(step, []).append(word_index + 1)
        return rows_by_step

"""IBM Model 1 from programs to texts: the words that each rule or value translates to.

The decoder's most frequent error is to omit a part of the text. Alignment coverage gives it the
words aligned with its previous steps, and reranking prefers candidates that cover more words.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from itertools import repeat

import numpy as np

from grape_cli.core.tokenization import split_words
from grape_cli.features.actions import OPEN, Actions
from grape_cli.features.copying import Text
from grape_cli.grammar.derivation import Derivation, Step
from grape_cli.grammar.rules import is_literal

# For each unit, P(word | unit). A unit is a rule's id, a value after "=", or the null unit.
TranslationTable = dict[str, dict[str, float]]
_NULL_UNIT = ""
_EM_ITERATIONS, _MAX_LINK_COUNT = 6, 5_000_000
# Pruning and smoothing are multiples of this.
_PROBABILITY_FLOOR = 1e-4
# The minimum probability of a word given a value that contains it.
_COPY_PROBABILITY = 0.5
# A word is aligned with a unit if P(word | unit) exceeds both this probability and this multiple
# of P(word | null).
_MIN_ALIGNED_PROBABILITY, _MIN_NULL_RATIO = 0.17, 2.5


def _list_units(derivation: Derivation) -> list[str]:
    units = (f"={step.lower()}" if isinstance(step, str) else str(step) for step in derivation)
    return [_NULL_UNIT, *dict.fromkeys(units)]


def _assign_ids(items: Iterable[str], ids: dict[str, int]) -> np.ndarray:
    return np.array([ids.setdefault(item, len(ids)) for item in items], dtype=np.int64)


def fit_translation_table(pairs: Sequence[tuple[Text, Derivation]]) -> TranslationTable:
    word_ids: dict[str, int] = {}
    unit_ids: dict[str, int] = {}
    # Each word of a text is linked to each unit of its program, as unit << 32 | word.
    links, unit_counts, link_count = [], [], 0
    for text, derivation in random.Random(0).sample(pairs, len(pairs)):
        if link_count < _MAX_LINK_COUNT and text.words:
            words = _assign_ids(text.lowercase_words, word_ids)
            units = _assign_ids(_list_units(derivation), unit_ids)
            links.append((words[:, None] | units << 32).ravel())
            unit_counts += [len(units)] * len(words)
            link_count += len(links[-1])
    if not links:
        return {}
    cells, link_cells = np.unique(np.concatenate(links), return_inverse=True)
    cell_units, word_offsets = cells >> 32, np.cumsum(unit_counts) - unit_counts
    probabilities = np.ones(len(cells))
    for _ in range(_EM_ITERATIONS):
        posteriors = probabilities[link_cells]
        posteriors /= np.repeat(np.add.reduceat(posteriors, word_offsets), unit_counts)
        expected_counts = np.bincount(link_cells, posteriors)
        probabilities = expected_counts / (np.bincount(cell_units, expected_counts) + 1)[cell_units]
    table: TranslationTable = {}
    word_names, unit_names = list(word_ids), list(unit_ids)
    is_kept = probabilities > 3 * _PROBABILITY_FLOOR
    for cell, probability in zip(
        cells[is_kept].tolist(), probabilities[is_kept].round(5).tolist(), strict=True
    ):
        table.setdefault(unit_names[cell >> 32], {})[word_names[cell % 2**32]] = probability
    return table


def drop_values(table: TranslationTable, values: set[str], words: set[str]) -> TranslationTable:
    """Return `table` without the rows of `values` and the columns of `words`."""
    dropped_units = {f"={value.lower()}" for value in values}
    return {
        unit: {word: probability for word, probability in row.items() if word not in words}
        for unit, row in table.items()
        if unit not in dropped_units
    }


def score_alignment(
    table: TranslationTable, text: Text, derivations: Sequence[Derivation]
) -> list[float]:
    """Return the log-probability of `text` given each of `derivations`, up to a constant."""
    words, unit_ids = text.lowercase_words, dict[str, int]()
    unit_rows = [_assign_ids(_list_units(derivation), unit_ids) for derivation in derivations]
    probabilities = np.array(
        [[*map(table.get(unit, {}).get, words, repeat(0))] for unit in unit_ids], float
    )
    for unit, row in unit_ids.items():
        if unit[:1] == "=":
            value_words = {unit[1:], *(word.text for word in split_words(unit[1:]))}
            for column in [column for column, word in enumerate(words) if word in value_words]:
                probabilities[row, column] = max(probabilities[row, column], _COPY_PROBABILITY)
    smoothing = 10 * _PROBABILITY_FLOOR
    return [float(np.log(probabilities[rows].sum(0) + smoothing).sum()) for rows in unit_rows]


class AlignedWordIndex:
    """The words that are aligned with a step without being copied, as "border" with `next_to`."""

    def __init__(self, table: TranslationTable, actions: Actions) -> None:
        steps_by_unit: dict[str, list[Step]] = {x: [x[1:]] for x in table if x[:1] == "="}
        # A rule without a literal is purely structural, and is aligned with no word.
        rules = actions.grammar.rules
        for action, fragment in enumerate(actions.fragments if table else ()):
            for rule in fragment:
                if rule != OPEN and any(map(is_literal, rules[rule].rhs)):
                    steps_by_unit.setdefault(str(rule), []).append(action)
        null_probabilities = table.get(_NULL_UNIT, {})
        self._steps_by_word = defaultdict[str, set[Step]](set)
        for unit, steps in steps_by_unit.items():
            for word, probability in table.get(unit, {}).items():
                null_threshold = _MIN_NULL_RATIO * null_probabilities.get(word, 0)
                if probability > max(_MIN_ALIGNED_PROBABILITY, null_threshold):
                    self._steps_by_word[word].update(steps)

    def __call__(self, text: Text) -> Callable[[Step], list[int]]:
        """Return a function from an action or a value to the rows of its aligned words."""
        rows: dict[Step, list[int]] = {}
        for row, word in enumerate(text.lowercase_words if self._steps_by_word else (), 1):
            for step in self._steps_by_word.get(word, ()):
                rows.setdefault(step, []).append(row)
        return lambda step: rows.get(step.lower() if isinstance(step, str) else step, [])

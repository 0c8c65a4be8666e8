"""The odds that a word of a text is copied into a value, by the word and by its shape.

A candidate that drops a number, or copies `for each` into a string, has low odds.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from grape_cli.core.tokenization import compute_word_shapes, split_words
from grape_cli.features.copying import Text
from grape_cli.features.operand_types import EventCounts
from grape_cli.grammar.derivation import Derivation

_OUTCOMES = "skipped", "copied"
# The weight of a shape's rate in that of a word, in occurrences.
_SHAPE_WEIGHT = 0.5
_MIN_RATE = 0.02


def find_copied_words(text: Text, derivation: Derivation) -> np.ndarray:
    values = [step.lower() for step in derivation if isinstance(step, str)]
    parts = [value.strip("\"'") for value in values]
    parts += [word.text for part in parts for word in split_words(part.replace("_", " "))]
    return np.array([word in parts for word in text.lowercase_words], bool)


def _list_shape_contexts(text: Text) -> list[str]:
    """The case of a text's first word says nothing."""
    shapes = compute_word_shapes(text.words)
    return [f"shape {shape // 4} {index > 0}" for index, shape in enumerate(shapes)]


def count_copies(pairs: Sequence[tuple[Text, Derivation]], words: Collection[str]) -> EventCounts:
    """Only `words` are counted by themselves. The words of a single text stand in for new ones."""
    text_counts = Counter(word for text, _ in pairs for word in set(text.lowercase_words))
    counts = defaultdict[str, Counter[str]](Counter)
    for text, derivation in pairs:
        for word, shape, is_copied in zip(
            text.lowercase_words,
            _list_shape_contexts(text),
            find_copied_words(text, derivation).tolist(),
            strict=True,
        ):
            if word in words:
                counts[f"word {word}"][_OUTCOMES[is_copied]] += 1
            if text_counts[word] == 1:
                counts[shape][_OUTCOMES[is_copied]] += 1
    return {context: dict(outcomes) for context, outcomes in counts.items()}


def compute_copy_log_odds(text: Text, counts: EventCounts) -> np.ndarray:
    def estimate_rate(context: str, prior: float, prior_weight: float) -> float:
        outcomes = counts.get(context, {})
        copy_count = outcomes.get("copied", 0)
        return (copy_count + prior * prior_weight) / (sum(outcomes.values()) + prior_weight)

    rates = np.array(
        [
            estimate_rate(f"word {word}", estimate_rate(shape, 0.5, 1), _SHAPE_WEIGHT)
            for word, shape in zip(text.lowercase_words, _list_shape_contexts(text), strict=True)
        ]
    ).clip(_MIN_RATE, 1 - _MIN_RATE)
    return np.log(rates / (1 - rates))

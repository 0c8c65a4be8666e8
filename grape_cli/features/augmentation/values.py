"""Value substitution: replacing a copied phrase with randomly sampled words.

A few hundred pairs contain few phrases, which a model would memorize. Substitution makes it infer
a phrase's boundaries from the context.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from grape_cli.core.sampling import sample_by_stride
from grape_cli.core.tokenization import ATTACHED, QUOTED
from grape_cli.features.featurizer import (
    ALIGNED_WORD,
    CHARACTER_COLUMNS,
    CHILD_INDEX,
    ENCLOSING_RULE,
    STEM_COLUMNS,
    SYMBOL,
    EncodedExample,
)
from grape_cli.features.vocabulary import UNKNOWN_ID

# A slot is substituted if this fraction of its copies, or of its terminal's, are phrases: several
# words separated by whitespace.
_MIN_SLOT_PHRASE_FRACTION, _MIN_TERMINAL_PHRASE_FRACTION = 0.1, 0.35
# The probabilities that a sampled word is made unknown, and that an interior word is drawn from the
# example's own text.
_UNKNOWN_PROBABILITY, _CONTEXT_WORD_PROBABILITY = 0.5, 0.4
_SAMPLE_SIZE = 4000
# A position in the grammar: the terminal, the enclosing rule and the child index.
Slot = tuple[int, ...]


def _find_copied_spans(example: EncodedExample) -> Iterator[tuple[Slot, int, int]]:
    """Yield the slot, start row and end row of each value with no rule and a unique source span."""
    words, spans_by_step = np.asarray(example.words), defaultdict(set)
    for step, start, extra_word_count, transform_index in example.copies.tolist():
        if transform_index != ALIGNED_WORD:
            spans_by_step[step].add((start, start + extra_word_count + 1))
    seen_starts = set()
    for step, ((start, end), *_) in spans_by_step.items():
        is_unambiguous = all(
            spans == {(start, end)} and example.targets[other_step] < 0
            for other_step, spans in spans_by_step.items()
            if any(other_start < end and start < other_end for other_start, other_end in spans)
        )
        if is_unambiguous and start not in seen_starts and words[start, 1] // 4 != QUOTED:
            seen_starts.add(start)
            slot = tuple(example.steps[step, [SYMBOL, ENCLOSING_RULE, CHILD_INDEX]].tolist())
            yield slot, start, end


class ValueSubstitution:
    def __init__(self, examples: Sequence[EncodedExample], rate: float, max_length: int) -> None:
        self.examples, self.rate, self.max_length = examples, rate, max_length
        self.spans: dict[int, list[tuple[Slot, int, int]]] = {}
        rows_by_slot = defaultdict(list)
        phrase_flags = defaultdict[Slot, list[bool]](list)
        for example in sample_by_stride(examples, _SAMPLE_SIZE) if rate and max_length > 1 else ():
            for slot, start, end in _find_copied_spans(example):
                rows_by_slot[slot].append(rows := np.asarray(example.words)[start:end])
                for key in slot, slot[:1]:
                    phrase_flags[key].append(not (rows[1:, 1] & ATTACHED).all())
        phrase_fractions = {key: sum(flags) / len(flags) for key, flags in phrase_flags.items()}
        self.word_pools = {
            slot: np.concatenate(slot_rows)
            for slot, slot_rows in rows_by_slot.items()
            if phrase_fractions[slot] >= _MIN_SLOT_PHRASE_FRACTION
            or phrase_fractions[slot[:1]] >= _MIN_TERMINAL_PHRASE_FRACTION
        }

    def __call__(self, index: int, rng: np.random.Generator) -> EncodedExample:
        example = self.examples[index]
        if self.word_pools and index not in self.spans:
            # From right to left, so that a change of length does not shift the remaining spans.
            self.spans[index] = sorted(_find_copied_spans(example), key=lambda span: -span[1])
        for slot, start, end in self.spans.get(index, ()):
            if slot in self.word_pools and rng.random() < self.rate:
                words, copies = np.asarray(example.words), example.copies
                phrase = self._sample_phrase(self.word_pools[slot], words, rng)
                phrase[0, 1] = phrase[0, 1] & ~ATTACHED | words[start, 1] & ATTACHED
                is_in_span = (copies[:, 1] >= start) & (copies[:, 1] < end)
                copies = copies[~(is_in_span & (copies[:, 3] == ALIGNED_WORD))]
                copies[copies[:, 1] == start, 2] = len(phrase) - 1
                copies[copies[:, 1] > start, 1] += len(phrase) - (end - start)
                words = np.concatenate([words[:start], phrase, words[end:]])
                example = example._replace(words=words, copies=copies)
        return example

    def _sample_phrase(
        self, word_pool: np.ndarray, context_words: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        length = min(rng.geometric(0.4), self.max_length)
        phrase = word_pool[rng.integers(len(word_pool), size=length)]
        for index, row in enumerate(phrase):
            if 0 < index < length - 1 and rng.random() < _CONTEXT_WORD_PROBABILITY:
                row[:] = context_words[rng.integers(1, len(context_words))]
            elif rng.random() < _UNKNOWN_PROBABILITY:
                row[0], row[STEM_COLUMNS] = UNKNOWN_ID, 0
                rng.shuffle(row[CHARACTER_COLUMNS][: np.count_nonzero(row[CHARACTER_COLUMNS])])
        return phrase

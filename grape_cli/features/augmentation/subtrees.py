"""Subtree substitution: replacing a subtree and its aligned span with those of another pair.

A model can memorize a few hundred programs. Recombined pairs make it learn their constituents.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from grape_cli.features.actions import OPEN
from grape_cli.features.alignment.tree_hmm import AlignmentInput, align_pairs, build_subtree_mask
from grape_cli.features.copying import Text
from grape_cli.features.featurizer import Featurizer
from grape_cli.features.vocabulary import normalize_word
from grape_cli.grammar.derivation import Derivation, Step
from grape_cli.grammar.rules import is_literal

# Limits on the number of aligned pairs, and on the number of words and of steps in each.
MAX_PAIR_COUNT, _MAX_PAIR_LENGTH = 5000, 200
# A subtree and a span are consistent if their expected number of common words exceeds the first
# threshold, and that of words in only one of them is below about the second.
_MIN_OVERLAP, _MAX_MISMATCH = 0.7, 0.6
# A value with a lower mean fertility, or number of aligned words, is treated as a variable.
_MIN_FERTILITY = 0.25
# The probability of attempting another substitution in the same pair.
_REPEAT_PROBABILITY = 0.5


class PhrasePair(NamedTuple):
    """A subtree and its aligned span."""

    # What a replacement must match: the symbol, the enclosing rule, the variables that also occur
    # in the rest of the program, and the adjacent words.
    context: tuple
    character_span: slice
    step_span: slice


class SubtreeSubstitution:
    def __init__(
        self, featurizer: Featurizer, pairs: Mapping[int, tuple[Text, Derivation]]
    ) -> None:
        self.featurizer, actions = featurizer, featurizer.actions
        self.pairs = {
            index: (text, steps)
            for index, (text, derivation) in pairs.items()
            if 0 < len(text.words) <= _MAX_PAIR_LENGTH
            and len(steps := actions.fold_derivation(derivation)) <= _MAX_PAIR_LENGTH
        }
        has_content_literal = [
            any(is_literal(symbol) and symbol[1:-1] not in "()[]{},;" for symbol in rhs)
            for _, rhs in actions.grammar.rules
        ]
        self._is_emitting = [
            any(has_content_literal[rule] for rule in fragment if rule != OPEN)
            for fragment in actions.fragments
        ]
        self._token_ids: dict[object, int] = {}
        inputs = [self._build_alignment_input(*pair) for pair in self.pairs.values()]
        all_posteriors = align_pairs([pair for pair, _ in inputs]) if inputs else []
        self._variables = self._find_variables(all_posteriors)

        extracted_phrases, replacements = {}, defaultdict[tuple, dict](dict)
        for (index, (text, steps)), (pair, slots), posteriors in zip(
            self.pairs.items(), inputs, all_posteriors, strict=True
        ):
            phrases = list(self._extract_phrases(text, steps, pair, slots, posteriors))
            extracted_phrases[index] = phrases
            for context, character_span, step_span in phrases:
                replacements[context][text.raw[character_span], tuple(steps[step_span])] = None
        self.replacements = {context: list(x) for context, x in replacements.items() if len(x) > 1}
        # Each pair's replaceable phrases, with their cumulative sampling weights. These favour
        # larger subtrees, and those with more replacements.
        self.phrases: dict[int, tuple[list[PhrasePair], np.ndarray]] = {}
        for index, phrases in extracted_phrases.items():
            if replaceable := [x for x in phrases if x.context in self.replacements]:
                weights = [
                    (len(self.replacements[context]) - 1) * (step_span.stop - step_span.start)
                    for context, _, step_span in replaceable
                ]
                self.phrases[index] = replaceable, np.sqrt(weights).cumsum()

    def sample_pair(self, index: int, rng: np.random.Generator) -> tuple[Text, Derivation] | None:
        """Return a variant of pair `index`, or None if it has no replaceable phrase."""
        if index not in self.phrases:
            return None
        (phrases, cumulative_weights), selected = self.phrases[index], list[PhrasePair]()
        samples = cumulative_weights[-1] * rng.random(rng.geometric(1 - _REPEAT_PROBABILITY))
        for phrase_index in cumulative_weights.searchsorted(samples):
            if all(_are_disjoint(phrases[phrase_index], other) for other in selected):
                selected.append(phrases[phrase_index])
        substitutions = []
        for phrase in selected:
            replacements = self.replacements[phrase.context]
            new_text, new_steps = replacements[rng.integers(len(replacements))]
            substitutions.append((phrase, new_text, new_steps))
        text, original_steps = self.pairs[index]
        characters, steps = list(text.raw), list(original_steps)
        # From right to left, so that a change of length does not shift the remaining spans.
        for phrase, new_text, _ in sorted(substitutions, key=lambda x: -x[0].character_span.start):
            characters[phrase.character_span] = new_text
        for phrase, _, new_steps in sorted(substitutions, key=lambda x: -x[0].step_span.start):
            steps[phrase.step_span] = new_steps
        return Text("".join(characters)), self.featurizer.actions.unfold_steps(steps)

    def _build_alignment_input(
        self, text: Text, steps: list[Step]
    ) -> tuple[AlignmentInput, list[tuple[int, int]]]:
        """Also return each step's slot: its symbol and its enclosing rule."""
        featurizer = self.featurizer
        copy_mask = np.zeros((len(text.words), len(steps)), bool)
        subtree_ends = np.zeros(len(steps), np.int64)
        frontier, open_subtrees, slots = featurizer.actions.root, [], []
        units: list[object] = list(steps)
        for index, step in enumerate(steps):
            slots.append((frontier.symbol, frontier.enclosing_rule))
            open_subtrees.append((index, frontier.rest))
            if isinstance(step, str):
                for match in featurizer.find_copies(text, step):
                    copy_mask[match.start : match.start + match.extra_word_count + 1, index] = True
                    units[index] = slots[-1]
                next_frontier = frontier.rest
            else:
                next_frontier = featurizer.actions.advance_frontier(frontier, step, index)
            while open_subtrees and open_subtrees[-1][1] is next_frontier:
                subtree_ends[open_subtrees.pop()[0]] = index + 1
            frontier = next_frontier or frontier
        words: list[object] = [(normalize_word(x.text, featurizer.settings),) for x in text.words]
        word_ids, unit_ids = (
            np.array([self._token_ids.setdefault(x, len(self._token_ids) + 1) for x in tokens])
            for tokens in (words, units)
        )
        is_emitting = np.array([isinstance(step, str) or self._is_emitting[step] for step in steps])
        return AlignmentInput(word_ids, unit_ids, subtree_ends, copy_mask, is_emitting), slots

    def _find_variables(self, all_posteriors: list[np.ndarray]) -> set[str]:
        excess_fertilities = defaultdict[Step, float](float)
        for (_, steps), posteriors in zip(self.pairs.values(), all_posteriors, strict=True):
            for step, fertility in zip(steps, posteriors.sum(0).tolist(), strict=True):
                excess_fertilities[step] += fertility - _MIN_FERTILITY
        return {x for x, excess in excess_fertilities.items() if isinstance(x, str) and excess < 0}

    def _extract_phrases(
        self,
        text: Text,
        steps: list[Step],
        pair: AlignmentInput,
        slots: list[tuple[int, int]],
        posteriors: np.ndarray,
    ) -> Iterator[PhrasePair]:
        subtree_mask, word_masses = build_subtree_mask(pair.subtree_ends), posteriors.sum(1)
        subtree_masses = subtree_mask @ posteriors.T
        # Each subtree's span is the maximum subarray of its alignment mass minus other steps'.
        gains = np.pad((2 * subtree_masses - word_masses - 0.15).cumsum(1), ((0, 0), (1, 0)))
        stops = (gains - np.minimum.accumulate(gains, 1)).argmax(1)
        boundaries = np.arange(gains.shape[1])
        starts = np.where(boundaries <= stops[:, None], gains, np.inf).argmin(1)
        span_mask = (boundaries[:-1] >= starts[:, None]) & (boundaries[:-1] < stops[:, None])
        overlaps = (subtree_masses * span_mask).sum(1)
        mismatches = subtree_masses.sum(1) + span_mask @ word_masses - 2 * overlaps
        # No value may be separated from the word that it is copied from.
        copy_masses = posteriors * pair.copy_mask
        crossings = np.where(subtree_mask > 0, ~span_mask @ copy_masses, span_mask @ copy_masses)
        is_consistent = (overlaps > _MIN_OVERLAP) & (mismatches < _MAX_MISMATCH + 0.15 * overlaps)
        is_consistent &= (crossings < 0.4).all(1)
        # Both lists are padded with an entry before the first word and after the last.
        is_unaligned = [False, *(word_masses < 0.5).tolist(), False]
        word_ids = [0, *pair.words.tolist(), 0]
        for root in (1 + np.flatnonzero(is_consistent[1:])).tolist():
            end, start, stop = int(pair.subtree_ends[root]), int(starts[root]), int(stops[root])
            variables = self._variables.intersection(steps[root:end], steps[:root] + steps[end:])
            # An unaligned word, such as "the", may be on either side of the span's boundary.
            for first in range(start - is_unaligned[start], start + 1):
                for last in range(stop, stop + 1 + is_unaligned[stop + 1]):
                    adjacent_words = word_ids[first], word_ids[last + 1]
                    context = (*slots[root], frozenset(variables), *adjacent_words)
                    character_span = slice(text.words[first].start, text.words[last - 1].end)
                    yield PhrasePair(context, character_span, slice(root, end))


def _are_disjoint(first: PhrasePair, second: PhrasePair) -> bool:
    spans = (first.character_span, second.character_span), (first.step_span, second.step_span)
    return all(a.stop <= b.start or b.stop <= a.start for a, b in spans)

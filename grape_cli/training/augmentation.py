"""Choosing the example that a training step sees for each item of the corpus."""

import random
from collections import Counter
from collections.abc import Callable

import numpy as np

from grape_cli.configs.settings import Settings
from grape_cli.data.examples import Split
from grape_cli.features.augmentation.siblings import Pair, SiblingSubstitution
from grape_cli.features.augmentation.structures import StructureSubstitution
from grape_cli.features.augmentation.subtrees import MAX_PAIR_COUNT, SubtreeSubstitution
from grape_cli.features.augmentation.values import ValueSubstitution
from grape_cli.features.featurizer import EncodedExample
from grape_cli.grammar.derivation import Step
from grape_cli.tasks.base import Corpus, Task
from grape_cli.tasks.preparation import parse_pairs

# From an item's index, a generator and the training progress to the example to train on.
Augmenter = Callable[[int, np.random.Generator, float], EncodedExample]
# Some substituted subtrees are wrong, so their rate falls to 0 over this stretch of progress.
_FADE_END, _FADE_LENGTH = 0.9, 0.3
# Fewer pairs than this are extended by sibling substitution before their subtrees are aligned.
_MIN_ALIGNED_PAIRS, _MAX_VARIANT_COUNT = 640, 20
# The fraction of the substituted pairs that goes to each rare structure, and to all of them.
_STRUCTURE_RATE, _MAX_STRUCTURE_RATE = 0.04, 0.25


def build_augmenter(task: Task, train: Split, corpus: Corpus, settings: Settings) -> Augmenter:
    if task.input_kind != "text":
        return lambda index, *_: corpus.items[index]
    featurizer = task.featurizer
    substitute_values = ValueSubstitution(
        corpus.items, settings.value_substitution_rate, featurizer.vocabulary.max_copy_length
    )
    sibling_rate = (settings.sibling_substitution_rate or 0) if featurizer.links else 0
    if not settings.subtree_substitution_rate and not sibling_rate:
        return lambda index, rng, _: substitute_values(index, rng)
    sampler = _PairSampler(task, _select_pairs(task, train, corpus), corpus, settings, sibling_rate)

    def augment_item(index: int, rng: np.random.Generator, progress: float) -> EncodedExample:
        if (pair := sampler.sample_pair(index, rng, progress)) is None:
            return substitute_values(index, rng)
        text, derivation = featurizer.tokenize_pair(pair)
        return next(featurizer.encode_derivation(text, featurizer.encode_text(text), derivation))

    return augment_item


def _select_pairs(task: Task, train: Split, corpus: Corpus) -> dict[int, Pair]:
    """Return the pairs of evenly spaced items, by item index."""
    item_indices = range(0, len(corpus.items), 1 + len(corpus.items) // MAX_PAIR_COUNT)
    parsed = parse_pairs(task.spec, [train[corpus.example_indices[x]] for x in item_indices])
    return {item_indices[x]: task.featurizer.tokenize_pair(pair) for x, pair in parsed.items()}


class _PairSampler:
    """Chooses among the substitutions that make a new text and program."""

    def __init__(
        self,
        task: Task,
        pairs: dict[int, Pair],
        corpus: Corpus,
        settings: Settings,
        sibling_rate: float,
    ) -> None:
        self.featurizer, self.pairs = task.featurizer, pairs
        self.subtree_rate, self.sibling_rate = settings.subtree_substitution_rate or 0, sibling_rate
        self.siblings = SiblingSubstitution(self.featurizer, pairs) if sibling_rate else None
        max_variant_count = _MAX_VARIANT_COUNT if self.siblings else 1
        self.variant_count = min(max(1, _MIN_ALIGNED_PAIRS // len(pairs)), max_variant_count)
        rng = random.Random(settings.seed)
        variants = self._sample_variants(rng) if self.subtree_rate else {}
        self.subtrees = SubtreeSubstitution(self.featurizer, variants)
        self.structures: list[list[Pair]] = []
        if self.siblings:
            templates = list((variants or pairs).values())
            templates = rng.sample(templates, min(len(templates), _MIN_ALIGNED_PAIRS))
            self.structures = StructureSubstitution(
                task.spec.language, self.featurizer, templates, rng
            ).sample_pairs(Counter[Step](dict(enumerate(corpus.node_counts))))

    def _sample_variants(self, rng: random.Random) -> dict[int, Pair]:
        """Each pair has `variant_count` consecutive keys, of which the first is the pair itself."""
        variants = {}
        for index, pair in self.pairs.items():
            variants[index * self.variant_count] = pair
            for number in range(1, self.variant_count):
                assert self.siblings is not None
                variant = self.featurizer.tokenize_pair(self.siblings.sample_pair(index, rng))
                variants[index * self.variant_count + number] = variant
        return variants

    def sample_pair(self, index: int, rng: np.random.Generator, progress: float) -> Pair | None:
        """Return None if item `index` keeps its own pair."""
        structure_rate = min(_STRUCTURE_RATE * len(self.structures), _MAX_STRUCTURE_RATE)
        if self.structures and rng.random() < self.sibling_rate * structure_rate:
            group = self.structures[rng.integers(len(self.structures))]
            return group[rng.integers(len(group))]
        if rng.random() < self.subtree_rate * min(1, (_FADE_END - progress) / _FADE_LENGTH):
            key = index * self.variant_count + int(rng.integers(self.variant_count))
            if pair := self.subtrees.sample_pair(key, rng):
                return pair
        if self.siblings and index in self.pairs and rng.random() < self.sibling_rate:
            pair = self.siblings.sample_pair(index, random.Random(int(rng.integers(2**31))))
            return None if pair[0].raw == self.pairs[index][0].raw else pair
        return None

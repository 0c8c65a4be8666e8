"""Method naming: the Sandwich reader, and the TreeGen decoder writing a name's subtokens."""

import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from grape_cli.configs.settings import FeatureSettings, Settings
from grape_cli.data.examples import DatasetSpec, Split
from grape_cli.data.readers.methods import MethodExamples
from grape_cli.features.copying import CopyTransform
from grape_cli.features.featurizer import EncodedExample, Featurizer
from grape_cli.features.methods import encode_method, split_subtokens, truncate_method
from grape_cli.features.vocabulary import RESERVED_TOKENS, Vocabulary, merge_unique, select_frequent
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar
from grape_cli.languages import Language
from grape_cli.languages.methods.arrays import MethodArrays
from grape_cli.languages.methods.grammar import build_naming_grammar
from grape_cli.languages.methods.names import MAX_NAME_SUBTOKENS, NAME_GRAMMAR, WORD, NameLanguage
from grape_cli.nn.ensemble import Ensemble
from grape_cli.nn.grape import Lookup, build_embedding_layer
from grape_cli.nn.sandwich import SandwichReader
from grape_cli.nn.treegen import TreeGen
from grape_cli.nn.word_encoder import WordEncoder
from grape_cli.tasks.base import Corpus, InputKind, ModelInput, Task, TextResources

# The vocabulary is counted on a sample of at most this many methods.
_MAX_COUNTED_METHODS = 100_000

_logger = logging.getLogger("grape")


class NamingTask:
    input_kind: ClassVar[InputKind] = "method"

    def __init__(
        self,
        spec: DatasetSpec,
        grammar: Grammar,
        vocabulary: Vocabulary,
        settings: FeatureSettings,
        word_encoder: WordEncoder | None = None,
    ) -> None:
        self.spec, self.grammar, self.word_encoder = spec, grammar, word_encoder
        self.graph = RelationGraph(build_naming_grammar(spec.language), tokens=True)
        self.target_language: Language = NameLanguage(snake_case=spec.language.kind == "python")
        name_grammar = NAME_GRAMMAR.with_values((WORD, word) for word in vocabulary.name_subtokens)
        self.featurizer = Featurizer(name_grammar, vocabulary, settings)

    @classmethod
    def fit_vocabulary(
        cls,
        spec: DatasetSpec,
        train: Split,
        settings: FeatureSettings,
        base_task: Task | None,
        resources: TextResources,
    ) -> tuple[Self, Corpus]:
        methods, max_nodes = _get_methods(train), settings.max_nodes
        if truncated_count := int((methods.node_counts > max_nodes).sum()):
            _logger.info(
                f"{truncated_count:,} training methods are read up to node {max_nodes} (max_nodes)."
            )
        words, name_subtokens = _count_subtokens(methods, settings)
        if base_task:
            base_vocabulary = base_task.featurizer.vocabulary
            words = merge_unique(words, base_vocabulary.words)
            name_subtokens = merge_unique(name_subtokens, base_vocabulary.name_subtokens)
        vocabulary = Vocabulary(
            words=words,
            characters=[],
            copy_transforms=[CopyTransform()],
            fragments=[],
            max_copy_length=1,
            p99_step_count=MAX_NAME_SUBTOKENS + 1,
            max_step_count=MAX_NAME_SUBTOKENS + 1,
            private_rule_ids=[],
            name_subtokens=name_subtokens,
        )
        task = cls(spec, spec.language.grammar, vocabulary, settings)
        return task, task.encode_examples(train)

    def encode_inputs(self, examples: Split) -> list[ModelInput]:
        methods = _get_methods(examples)
        return [_encode_input(self.featurizer, methods, index) for index in range(len(methods))]

    def encode_examples(self, examples: Split) -> Corpus:
        methods, max_nodes = _get_methods(examples), self.featurizer.settings.max_nodes
        node_types = methods.nodes["type"][methods.get_node_indices(max_nodes)]
        return Corpus(
            items=_LazyItems(self, methods),
            example_indices=np.arange(len(methods)),
            lengths=np.minimum(methods.node_counts, max_nodes)[:, None],
            node_counts=np.bincount(node_types, minlength=len(self.graph)).tolist(),
            seen_action_mask=np.ones(len(self.featurizer.actions), bool),
        )

    def build_network(self, settings: Settings) -> Ensemble:
        return Ensemble(self._build_member(settings) for _ in range(settings.ensemble_size or 1))

    def _build_member(self, settings: Settings) -> TreeGen:
        featurizer = self.featurizer
        node_types = build_embedding_layer(self.graph, settings)
        name_rules = Lookup(RelationGraph(featurizer.actions.grammar), settings.width)
        reader = SandwichReader(node_types, featurizer.vocabulary.words, settings)
        return TreeGen(reader, name_rules, featurizer, settings)


@dataclass(frozen=True)
class _LazyItems(Sequence[EncodedExample]):
    """Encodes a method when a batch needs it, so that memory holds only the flat arrays."""

    task: NamingTask
    methods: MethodArrays

    def __len__(self) -> int:
        return len(self.methods)

    def __getitem__(self, index: Any) -> Any:
        featurizer = self.task.featurizer
        name = self.methods.strings[self.methods.rows["name"][index]]
        text, rows = _encode_input(featurizer, self.methods, index)
        return next(featurizer.encode_derivation(text, rows, self.task.target_language.parse(name)))


def _encode_input(featurizer: Featurizer, methods: MethodArrays, index: int) -> ModelInput:
    method = truncate_method(methods[index], featurizer.settings.max_nodes)
    return ModelInput(*encode_method(method, methods.strings, featurizer.word_ids))


def _get_methods(examples: Split) -> MethodArrays:
    assert isinstance(examples, MethodExamples)
    return examples.methods


def _count_subtokens(
    methods: MethodArrays, settings: FeatureSettings
) -> tuple[list[str], list[str]]:
    """Return the reader's words, and the subtokens that the decoder can write without copying.

    Each counts once for a file, which favours those that other projects use too.
    """
    sample_size = min(len(methods), _MAX_COUNTED_METHODS)
    indices = sorted(random.Random(0).sample(range(len(methods)), sample_size))
    body_words: set[tuple[int, str]] = set()
    name_words: set[tuple[int, str]] = set()
    for index, file_id in zip(indices, methods.rows["file"][indices].tolist(), strict=True):
        method = truncate_method(methods[index], settings.max_nodes)
        texts = [methods.strings[text_id] for text_id in method.texts.tolist()]
        words = {word for text in texts if text for word in split_subtokens(text) or (text,)}
        body_words.update((file_id, word) for word in words)
        name_words.update((file_id, x) for x in split_subtokens(method.name) if x not in words)
    body_counts, name_counts = (
        Counter(word for _, word in sorted(entries)) for entries in (body_words, name_words)
    )
    # A small corpus may have too few files for any word to reach `min_word_count`.
    min_word_count = min(settings.min_word_count, max(body_counts.values(), default=1))
    return (
        RESERVED_TOKENS + select_frequent(body_counts, min_word_count, settings.max_words),
        select_frequent(name_counts, settings.min_value_count, settings.max_values) or ["method"],
    )

"""Text to program, and the same decoder as a language model of programs without text."""

from typing import ClassVar, Self

import numpy as np
import torch

from grape_cli.configs.settings import FeatureSettings, Settings
from grape_cli.data.examples import DatasetSpec, Split
from grape_cli.features.actions import OPEN
from grape_cli.features.arrays import EncodedExamples
from grape_cli.features.featurizer import Featurizer
from grape_cli.features.vocabulary import Vocabulary
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar
from grape_cli.nn.ensemble import Ensemble
from grape_cli.nn.grape import NameEmbedding, StemEmbedding, build_embedding_layer
from grape_cli.nn.pretrained import PretrainedReader
from grape_cli.nn.reader import TextReader
from grape_cli.nn.treegen import TreeGen
from grape_cli.nn.word_encoder import WordEncoder
from grape_cli.tasks.base import Corpus, InputKind, ModelInput, Task, TextResources
from grape_cli.tasks.preparation import (
    encode_pairs,
    parse_pairs,
    prepare_training_data,
    preprocess_text,
)


class GenerationTask:
    input_kind: ClassVar[InputKind] = "text"

    def __init__(
        self,
        spec: DatasetSpec,
        grammar: Grammar,
        vocabulary: Vocabulary,
        settings: FeatureSettings,
        word_encoder: WordEncoder | None = None,
    ) -> None:
        self.spec, self.grammar, self.target_language = spec, grammar, spec.language
        self.graph, self.word_encoder = RelationGraph(grammar), word_encoder
        self.featurizer = Featurizer(grammar, vocabulary, settings, word_encoder, spec.language)

    @classmethod
    def fit_vocabulary(
        cls,
        spec: DatasetSpec,
        train: Split,
        settings: FeatureSettings,
        base_task: Task | None,
        resources: TextResources,
    ) -> tuple[Self, Corpus]:
        base = (base_task.grammar, base_task.featurizer.vocabulary) if base_task else None
        prepared = prepare_training_data(spec, train, settings, base, resources)
        task = cls(spec, prepared.grammar, prepared.vocabulary, settings, resources.word_encoder)
        return task, task._build_corpus(prepared.items, prepared.example_indices)

    def encode_inputs(self, examples: Split) -> list[ModelInput]:
        texts = [self.featurizer.normalize_text(preprocess_text(self.spec, x)) for x in examples]
        if self.featurizer.links:
            self.featurizer.links.prepare_texts(texts)
        return [ModelInput(text, self.featurizer.encode_text(text)) for text in texts]

    def encode_examples(self, examples: Split) -> Corpus:
        return self._build_corpus(*encode_pairs(self.featurizer, parse_pairs(self.spec, examples)))

    def build_network(self, settings: Settings) -> Ensemble:
        return Ensemble(
            self._build_member(settings, is_primary=index == 0)
            for index in range(settings.ensemble_size or 1)
        )

    def _build_member(self, settings: Settings, is_primary: bool) -> TreeGen:
        vocabulary = self.featurizer.vocabulary
        rules = build_embedding_layer(self.graph, settings)
        if self.word_encoder and self.featurizer.links:
            # Values get no name vector, which would reveal a private one in an export.
            phrases, values = self.featurizer.links.linker.phrases, self.featurizer.actions.values
            names = [" ".join(x[0]) if x and i not in values else "" for i, x in enumerate(phrases)]
            vectors = self.word_encoder(names) * np.array([[bool(name)] for name in names])
            rules.names = NameEmbedding(torch.from_numpy(vectors), settings.width)
        # The lexical bias needs stems in the reader even if the rules' vectors have none.
        stems = rules.spelling
        if stems is None and settings.lexical_bias:
            stems = StemEmbedding(self.graph, settings.width)
        reader = (
            PretrainedReader(vocabulary, stems, vocabulary.encoder_spec, settings)
            if is_primary and vocabulary.encoder_spec and settings.features.has_contextual_encoder
            else TextReader(vocabulary, stems, settings)
        )
        return TreeGen(reader, rules, self.featurizer, settings)

    def _build_corpus(self, items: EncodedExamples, example_indices: np.ndarray) -> Corpus:
        actions = self.featurizer.actions
        action_counts = np.bincount(items.targets[items.targets >= 0], minlength=len(actions))
        rule_counts = [0] * len(self.grammar.rules)
        for fragment, count in zip(actions.fragments, action_counts.tolist(), strict=True):
            for rule_id in fragment:
                if rule_id != OPEN:
                    rule_counts[rule_id] += count
        return Corpus(items, example_indices, items.lengths[:, :2], rule_counts, action_counts > 0)


class LanguageModellingTask(GenerationTask):
    input_kind: ClassVar[InputKind] = "none"

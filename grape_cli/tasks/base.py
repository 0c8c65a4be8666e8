"""The protocol of a task, and the encoded data that it produces."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Protocol

import numpy as np

from grape_cli.configs.settings import FeatureSettings, Settings
from grape_cli.data.examples import DatasetSpec, Split
from grape_cli.features.copying import Text
from grape_cli.features.featurizer import EncodedExample, EncodedInput, Featurizer
from grape_cli.features.rule_text import Synonym
from grape_cli.features.subwords import PretrainedEncoderSpec
from grape_cli.features.vocabulary import Vocabulary
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar
from grape_cli.languages import Language
from grape_cli.nn.ensemble import Ensemble
from grape_cli.nn.word_encoder import WordEncoder

InputKind = Literal["text", "method", "none"]


class ModelInput(NamedTuple):
    """One example's input: as words to copy from, and as the reader's rows."""

    text: Text
    rows: EncodedInput


@dataclass(frozen=True)
class Corpus:
    """The encoded examples of a split. A program that does not parse has no item."""

    # A derivation longer than `window` has several items.
    items: Sequence[EncodedExample]
    # For each item: its example's index in the split, and the length of each of its sequences.
    example_indices: np.ndarray
    lengths: np.ndarray
    # How often the items use each node of the task's graph.
    node_counts: list[int]
    # True for each action that some item takes.
    seen_action_mask: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return self.lengths.sum(1)


class TextResources(NamedTuple):
    """What a run knows about words apart from its training pairs."""

    encoder_spec: PretrainedEncoderSpec | None = None
    # The same encoder, frozen, if the run links words to rules.
    word_encoder: WordEncoder | None = None
    synonyms: Sequence[Synonym] = ()


class Task(Protocol):
    input_kind: ClassVar[InputKind]
    spec: DatasetSpec
    # The grammar that the run stores.
    grammar: Grammar
    # The nodes that Grape embeds.
    graph: RelationGraph
    # The language that the decoder writes.
    target_language: Language
    featurizer: Featurizer
    word_encoder: WordEncoder | None

    def __init__(
        self,
        spec: DatasetSpec,
        grammar: Grammar,
        vocabulary: Vocabulary,
        settings: FeatureSettings,
        word_encoder: WordEncoder | None = None,
    ) -> None: ...

    @classmethod
    def fit_vocabulary(
        cls,
        spec: DatasetSpec,
        train: Split,
        settings: FeatureSettings,
        base_task: "Task | None",
        resources: TextResources,
    ) -> "tuple[Task, Corpus]":
        """Build the vocabulary from `train` and `base_task`'s, and encode `train` with it."""

    def encode_inputs(self, examples: Split) -> list[ModelInput]: ...

    def encode_examples(self, examples: Split) -> Corpus: ...

    def build_network(self, settings: Settings) -> Ensemble: ...

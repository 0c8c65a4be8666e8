"""TreeGen's natural-language reader."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from grape_cli.configs.settings import Settings
from grape_cli.core.tokenization import SHAPE_COUNT
from grape_cli.features.featurizer import CHARACTER_COLUMNS, MAX_WORD_CHARACTERS, STEM_COLUMNS
from grape_cli.features.vocabulary import UNKNOWN_ID, Vocabulary
from grape_cli.nn import layers
from grape_cli.nn.attention import Memory, SelfAttention
from grape_cli.nn.batch import InputBatch
from grape_cli.nn.convolution import WordConvolution
from grape_cli.nn.grape import RowLabels, StemEmbedding
from grape_cli.nn.layers import Dropout, Residual, build_embedding_table, encode_positions
from grape_cli.nn.packing import Packing


class Reader(nn.Module, ABC):
    """Maps the result of `collate_inputs` to a `Memory` with a state for each row."""

    @abstractmethod
    def collate_inputs(self, inputs: Sequence[Any], device: torch.device) -> InputBatch: ...

    @abstractmethod
    def get_row_labels(self) -> RowLabels: ...


class ReaderBlock(nn.Module):
    """A Transformer block. If `is_text`, `settings` can add TreeGen's gating and convolution."""

    def __init__(self, settings: Settings, is_text: bool = True) -> None:
        super().__init__()
        width, heads = settings.width, settings.heads
        has_gating = is_text and settings.character_gating
        has_convolution = is_text and settings.convolution
        self.attention = Residual(SelfAttention(width, heads), settings)
        self.gating = Residual(layers.Gating(width, heads), settings) if has_gating else None
        self.convolution = Residual(WordConvolution(width), settings) if has_convolution else None
        if not has_convolution:
            self.feed_forward = Residual(layers.FeedForward(width, settings.feed_forward), settings)

    def forward(
        self, x: Tensor, packing: Packing, character_vectors: Tensor | None = None
    ) -> Tensor:
        x = self.attention(x, packing)
        if self.gating is not None:
            x = self.gating(x, character_vectors)
        return self.feed_forward(x) if self.convolution is None else self.convolution(x, packing)


class TextReader(Reader):
    def __init__(
        self, vocabulary: Vocabulary, stems: StemEmbedding | None, settings: Settings
    ) -> None:
        super().__init__()
        self.vocabulary, self.stems, self.settings = vocabulary, stems, settings
        width = settings.width
        self.words = build_embedding_table(len(vocabulary.words), width, 0.5)
        self.shapes = build_embedding_table(SHAPE_COUNT + 1, width, 0.3)
        self.characters = build_embedding_table(len(vocabulary.characters), width // 8)
        self.character_projection = nn.Sequential(
            nn.Linear(MAX_WORD_CHARACTERS * (width // 8), width), nn.LayerNorm(width)
        )
        self.dropout = Dropout(settings.dropout)
        self.recurrence = (
            Residual(layers.BidirectionalRecurrence(width), settings)
            if settings.recurrent
            else None
        )
        self.blocks = nn.ModuleList(ReaderBlock(settings) for _ in range(settings.reader_blocks))
        self.norm = nn.LayerNorm(width) if settings.norm_first else nn.Identity()

    def collate_inputs(self, inputs: Sequence[np.ndarray], device: torch.device) -> InputBatch:
        return InputBatch.from_arrays(inputs, device)

    def embed_features(self, words: InputBatch) -> Tensor:
        """Embed each word's features other than its id, stems and characters."""
        return self.shapes(words.rows[:, 1])

    def forward(
        self,
        words: InputBatch,
        encoder_vectors: Tensor | None = None,
        link_vectors: Tensor | None = None,
    ) -> Memory:
        """Both vectors are [N, D], and are added to the words' embeddings."""
        settings, packing = self.settings, words.packing
        word_ids, stem_ids = words.rows[:, 0], words.rows[:, STEM_COLUMNS]
        characters = self.characters(words.rows[:, CHARACTER_COLUMNS])
        character_vectors = self.character_projection(characters.flatten(1))
        if self.training and settings.word_dropout:
            is_dropped = torch.rand(len(word_ids), device=word_ids.device) < settings.word_dropout
            word_ids = word_ids.masked_fill(is_dropped, UNKNOWN_ID)
            character_vectors = character_vectors * ~is_dropped[:, None]
            stem_ids = stem_ids * ~is_dropped[:, None]
        x = self.words(word_ids)
        if self.stems is not None:
            x = x + self.stems.embed_words(stem_ids)
        if encoder_vectors is not None:
            x = x + encoder_vectors
        embeddings = self.dropout(x) if settings.lexical_bias else None
        if link_vectors is not None:
            x = x + link_vectors
        x = x + self.embed_features(words)
        if not settings.character_gating:
            x = x.add(character_vectors, alpha=0.5)
        positions = encode_positions(packing.positions, settings.width)
        x = self.dropout(x.add(positions, alpha=0.5) if settings.norm_first else x)
        if self.recurrence is not None:
            x = self.recurrence(x, packing)
        for index, block in enumerate(self.blocks):
            if not settings.norm_first:
                x = x + positions + encode_positions(packing.positions + index, settings.width)
            x = block(x, packing, character_vectors)
        return Memory(self.norm(x), packing, embeddings)

    def get_row_labels(self) -> RowLabels:
        words, characters = self.vocabulary.words, self.vocabulary.characters
        labels = {"words.weight": words, "characters.weight": characters}
        return labels | ({"stems.table.weight": self.stems.labels} if self.stems else {})

"""A text reader that adds a pretrained encoder's contextual vector to each word."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.configs.settings import Settings
from grape_cli.features.subwords import (
    MAX_WORD_SUBWORDS,
    PretrainedEncoderSpec,
    resolve_model_source,
    select_model_class,
    use_transformers,
)
from grape_cli.features.vocabulary import Vocabulary
from grape_cli.nn.batch import InputBatch
from grape_cli.nn.grape import StemEmbedding
from grape_cli.nn.packing import to_device
from grape_cli.nn.reader import TextReader


def _build_config(transformers: Any, spec: PretrainedEncoderSpec) -> Any:
    """A run's stored config sets hyperparameters only, and cannot select code to execute."""
    model_type = spec.config["model_type"]
    defaults = transformers.AutoConfig.for_model(model_type).to_dict()
    hyperparameters = {
        key: value
        for key, value in spec.config.items()
        if key in defaults and key != "model_type" and not key.startswith("_")
    }
    return transformers.AutoConfig.for_model(model_type, **hyperparameters)


def build_encoder(spec: PretrainedEncoderSpec) -> Any:
    """Return the `transformers` module, with random weights."""
    with use_transformers(spec.name) as transformers:
        config = _build_config(transformers, spec)
        return select_model_class(transformers, config).from_config(
            config, dtype=torch.float32, trust_remote_code=False
        )


def load_pretrained_weights(spec: PretrainedEncoderSpec, name: str) -> dict[str, Tensor]:
    """`name` is the hub model or the directory that `spec` describes."""
    revision = None if Path(name).is_dir() else spec.revision
    with use_transformers(name) as transformers:
        model_class = select_model_class(transformers, _build_config(transformers, spec))
        return model_class.from_pretrained(
            resolve_model_source(name),
            revision=revision,
            use_safetensors=True,
            trust_remote_code=False,
        ).state_dict()


@dataclass(frozen=True)
class SubwordBatch(InputBatch):
    # [B, L]: the encoder's input, and True where it is not padding.
    subword_ids: Tensor
    attention_mask: Tensor
    # The flattened indices of the words' subwords, and each packed word's offset among them.
    subword_indices: Tensor
    word_offsets: Tensor


class PretrainedReader(TextReader):
    def __init__(
        self,
        vocabulary: Vocabulary,
        stems: StemEmbedding | None,
        spec: PretrainedEncoderSpec,
        settings: Settings,
    ) -> None:
        super().__init__(vocabulary, stems, settings)
        self.spec, self.encoder = spec, build_encoder(spec)
        config = self.encoder.config
        self.encoder.requires_grad_(settings.encoder_rate > 0)
        self.padding_id = config.pad_token_id or 0
        self.projection = nn.Sequential(
            nn.LayerNorm(config.hidden_size), nn.Linear(config.hidden_size, settings.width)
        )

    def collate_inputs(self, inputs: Sequence[np.ndarray], device: torch.device) -> SubwordBatch:
        """Words beyond the encoder's `max_length` get only the base reader's features."""
        words = InputBatch.from_arrays(inputs, device)
        prefix, suffix = self.spec.prefix_ids, self.spec.suffix_ids
        max_subwords = self.spec.max_length - len(prefix) - len(suffix)
        sequences, counts_by_text = [], []
        for rows in inputs:
            ids = rows[:, -MAX_WORD_SUBWORDS:]
            is_kept = (ids > 0) & ((ids > 0).cumsum().reshape(ids.shape) <= max_subwords)
            sequences.append([*prefix, *(ids[is_kept] - 1).tolist(), *suffix])
            counts_by_text.append(is_kept.sum(1))
        lengths = np.array([len(sequence) for sequence in sequences])
        positions = np.arange(max(int(lengths.max()), 1))
        attention_mask = positions < lengths[:, None]
        subword_ids = np.full(attention_mask.shape, self.padding_id)
        subword_ids[attention_mask] = [x for sequence in sequences for x in sequence]
        is_text = (positions >= len(prefix)) & (positions < lengths[:, None] - len(suffix))
        counts = np.concatenate(counts_by_text)
        counts = np.pad(counts, (0, len(words.rows) - len(counts)))
        arrays = subword_ids, attention_mask, np.flatnonzero(is_text), counts.cumsum() - counts
        return SubwordBatch(words.rows, words.packing, *(to_device(x, device) for x in arrays))

    def embed_features(self, words: InputBatch) -> Tensor:
        assert isinstance(words, SubwordBatch)
        output = self.encoder(words.subword_ids, attention_mask=words.attention_mask)
        states = output.last_hidden_state.flatten(0, 1)
        pooled = F.embedding_bag(words.subword_indices, states, words.word_offsets)
        return super().embed_features(words) + self.projection(pooled)

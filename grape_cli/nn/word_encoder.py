"""A frozen pretrained encoder that embeds single words and the names of rules."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import batched, groupby

import numpy as np
import torch
from torch import Tensor

from grape_cli.features.subwords import PretrainedEncoderSpec, SubwordTokenizer
from grape_cli.nn.bert import BertEncoder, is_standard_bert
from grape_cli.nn.pretrained import build_encoder, load_pretrained_weights

# Their mean vector is subtracted from every other, which makes cosines comparable across encoders.
_REFERENCE_WORDS = """
    time person year way day thing world life hand part child eye place work week case point company
    number group problem fact get make go know take see come think look want give use find good new
    first long great little other old
""".split()  # noqa: SIM905
_BATCH_SIZE, _MAX_SUBWORDS, _MAX_CACHED_VECTORS = 256, 32, 50_000


class WordEncoder:
    """It runs on the CPU, since its vectors are cached and used through NumPy."""

    def __init__(self, spec: PretrainedEncoderSpec, weights: Mapping[str, Tensor]) -> None:
        """`weights` are in half precision, as a run stores them."""
        self.spec, self.weights = spec, weights
        self._tokenizer = SubwordTokenizer(spec).tokenizer
        with torch.random.fork_rng([]):
            self._compute_states = _load_encoder(spec, weights)
        self.cached_vectors: dict[str, np.ndarray] = {}

    @classmethod
    def from_pretrained(cls, spec: PretrainedEncoderSpec, name: str) -> "WordEncoder":
        weights = load_pretrained_weights(spec, name)
        return cls(spec, {k: x.half() if x.is_floating_point() else x for k, x in weights.items()})

    def __call__(self, texts: Sequence[str]) -> np.ndarray:
        """Return unit vectors [N, E]."""
        if len(self.cached_vectors) > _MAX_CACHED_VECTORS:
            self.cached_vectors.clear()
        if new_texts := [text for text in dict.fromkeys(texts) if text not in self.cached_vectors]:
            vectors = _normalize_rows(self._encode_texts(new_texts) - self._reference_vector)
            self.cached_vectors.update(zip(new_texts, vectors, strict=True))
        return np.array([self.cached_vectors[text] for text in texts])

    @cached_property
    def _reference_vector(self) -> np.ndarray:
        return self._encode_texts(_REFERENCE_WORDS).mean(0)

    @torch.no_grad()
    def _encode_texts(self, texts: Sequence[str]) -> np.ndarray:
        """Mean-pool the states. Each batch has sequences of one length, so none is padded."""
        # `encode_batch` would start a thread pool, which a forked search worker cannot use.
        encode = partial(self._tokenizer.encode, add_special_tokens=False)
        max_length = min(
            _MAX_SUBWORDS, self.spec.max_length - len(self.spec.prefix_ids + self.spec.suffix_ids)
        )
        sequences = [
            [*self.spec.prefix_ids, *encoding.ids[:max_length], *self.spec.suffix_ids] or [0]
            for encoding in (encode(x.encode(errors="replace").decode()) for x in texts)
        ]
        order = sorted(range(len(texts)), key=lambda index: len(sequences[index]))
        vectors = [
            self._compute_states(torch.tensor([sequences[x] for x in batch])).mean(1)
            for _, indices in groupby(order, lambda index: len(sequences[index]))
            for batch in batched(indices, _BATCH_SIZE)
        ]
        return _normalize_rows(torch.cat(vectors).numpy()[np.argsort(order)])


def _load_encoder(
    spec: PretrainedEncoderSpec, weights: Mapping[str, Tensor]
) -> Callable[[Tensor], Tensor]:
    """Return a function from subword ids [B, L] to states [B, L, E]."""
    if is_standard_bert(spec.config):
        return BertEncoder(spec.config, weights)
    encoder = build_encoder(spec).eval()
    encoder.load_state_dict(weights)
    return lambda subword_ids: encoder(subword_ids).last_hidden_state


def _normalize_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + np.float32(1e-9))

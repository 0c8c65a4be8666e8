"""A BERT encoder's weights in PyTorch's own Transformer layers, for inference.

Importing `transformers` takes as long as importing torch, and would double a command's startup.
"""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# The submodules of `nn.TransformerEncoderLayer`, and their names in a BERT layer.
_BERT_NAMES = {
    "self_attn.out_proj": "attention.output.dense",
    "norm1": "attention.output.LayerNorm",
    "linear1": "intermediate.dense",
    "linear2": "output.dense",
    "norm2": "output.LayerNorm",
}


def is_standard_bert(config: Mapping[str, Any]) -> bool:
    return (
        (config["model_type"], config.get("hidden_act")) == ("bert", "gelu")
        and config.get("position_embedding_type", "absolute") == "absolute"
        and not config.get("is_decoder")
    )


class BertEncoder:
    def __init__(self, config: Mapping[str, Any], weights: Mapping[str, Tensor]) -> None:
        """`config` satisfies `is_standard_bert`. `weights` is the `transformers` state dict."""
        self._epsilon = config["layer_norm_eps"]
        self._words, self._positions, self._token_types = (
            weights[f"embeddings.{x}_embeddings.weight"] for x in ("word", "position", "token_type")
        )
        self._norm_weight, self._norm_bias = (
            weights[f"embeddings.LayerNorm.{x}"].float() for x in ("weight", "bias")
        )
        self._layers = nn.Sequential(
            *(_load_layer(config, weights, index) for index in range(config["num_hidden_layers"]))
        ).eval()

    def __call__(self, subword_ids: Tensor) -> Tensor:
        """Map unpadded sequences [B, L] to the last layer's states [B, L, E]."""
        x = self._words[subword_ids].float() + self._token_types[0]
        x += self._positions[: subword_ids.shape[1]]
        x = F.layer_norm(x, x.shape[2:], self._norm_weight, self._norm_bias, self._epsilon)
        return self._layers(x)


def _load_layer(config: Mapping[str, Any], weights: Mapping[str, Tensor], index: int) -> nn.Module:
    layer = nn.TransformerEncoderLayer(
        config["hidden_size"],
        config["num_attention_heads"],
        config["intermediate_size"],
        activation="gelu",
        layer_norm_eps=config["layer_norm_eps"],
        batch_first=True,
    )
    prefix, state = f"encoder.layer.{index}", {}
    for kind in "weight", "bias":
        state[f"self_attn.in_proj_{kind}"] = torch.cat(
            [weights[f"{prefix}.attention.self.{x}.{kind}"] for x in ("query", "key", "value")]
        )
        state |= {f"{x}.{kind}": weights[f"{prefix}.{y}.{kind}"] for x, y in _BERT_NAMES.items()}
    layer.load_state_dict(state)
    return layer

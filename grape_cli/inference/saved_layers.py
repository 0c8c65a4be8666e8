"""A `Grape` layer from a run, an export or its own file."""

from dataclasses import replace
from pathlib import Path

import torch

from grape_cli.core.errors import GrapeError
from grape_cli.embeddings.table import Embeddings, load_run_embeddings
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar, Rule
from grape_cli.inference.model import Model
from grape_cli.nn.grape import Grape, NameEmbedding
from grape_cli.storage.checkpoints import read_tensors, save_tensors
from grape_cli.storage.runs import Run
from grape_cli.storage.schema import GrammarRecord
from grape_cli.storage.serialization import deserialize_grammar, serialize_grammar

LAYER_FILE = "grape.safetensors"


def save_layer(layer: Grape, output_directory: Path) -> None:
    header = {
        "grammar": serialize_grammar(_mask_values(layer.graph.grammar)).model_dump(),
        "tokens": layer.graph.tokens,
        "arguments": layer.get_arguments(),
    }
    # The buffers are saved because stems and name vectors do not follow from the masked grammar.
    tensors = layer.state_dict() | dict(layer.named_buffers())
    tensors = {name: x.float() if x.is_floating_point() else x for name, x in tensors.items()}
    output_directory.mkdir(parents=True, exist_ok=True)
    save_tensors(output_directory / LAYER_FILE, tensors, header)


def load_layer(path: Path) -> Grape:
    if path.name == LAYER_FILE and path.is_file():
        return _read_layer(path)
    if (path / LAYER_FILE).is_file():
        return _read_layer(path / LAYER_FILE)
    if not path.is_dir():
        return _build_layer(Embeddings.load(path))
    if not Run(path).has_manifest:
        raise GrapeError(f"{path} is neither a run nor a saved layer: it has no {LAYER_FILE}")
    model = Model(path, "cpu")
    layer = model.embedding
    return layer if isinstance(layer, Grape) else _build_layer(load_run_embeddings(model.run))


def _build_layer(embeddings: Embeddings) -> Grape:
    """Return a new network whose table starts at these vectors."""
    vectors = torch.tensor(embeddings.vectors)
    width, std = vectors.shape[1], float(vectors.std()) or None
    layer = Grape(embeddings.graph, width, heads=embeddings.settings.get("heads", 1), std=std)
    layer.set_vectors(vectors)
    return layer


def _read_layer(path: Path) -> Grape:
    with read_tensors(path) as (tensors, header):
        grammar = deserialize_grammar(GrammarRecord.model_validate(header["grammar"]))
        layer = Grape(RelationGraph(grammar, header["tokens"]), **header["arguments"])
        if "names.name_vectors" in tensors:
            layer.names = NameEmbedding(tensors["names.name_vectors"], layer.embedding_dim)
        if layer.spelling is not None:
            for name, tensor in layer.spelling.named_buffers("spelling"):
                tensor.data = tensors[name]
            layer.spelling.table.weight.data = tensors["spelling.table.weight"]
        constant_names = {name for name, _ in layer.named_buffers()} - {"output_scale"}
        layer.load_state_dict({k: x for k, x in tensors.items() if k not in constant_names})
    return layer


def _mask_values(grammar: Grammar) -> Grammar:
    """Rename each literal that only value rules have. The graph's structure does not change."""
    masks = {symbol: symbol for rule in grammar.without_values().rules for symbol in rule.rhs}
    rules = [
        Rule(lhs, tuple(masks.setdefault(symbol, f"<masked {rule_id}>") for symbol in rhs))
        for rule_id, (lhs, rhs) in enumerate(grammar.rules)
    ]
    return replace(grammar, rules=tuple(rules))

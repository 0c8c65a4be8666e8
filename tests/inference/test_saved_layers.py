import pytest
import torch

from grape_cli import Grape, GrapeError, Model, RelationGraph, load_language
from grape_cli.inference.saved_layers import LAYER_FILE
from grape_cli.nn.grape import NameEmbedding


def test_layer_of_a_run_is_saved_whole_but_without_its_values(shop_run, tmp_path):
    layer = Grape.from_pretrained(shop_run)
    assert torch.equal(layer(), Model(shop_run, "cpu").embedding())
    assert 'NUMBER -> "2"' in layer.labels
    layer.names = NameEmbedding(torch.randn(layer.num_embeddings, 3), layer.embedding_dim)
    layer.save_pretrained(tmp_path / "layer")
    assert rb"\\\"2\\\"" not in (tmp_path / "layer" / LAYER_FILE).read_bytes()
    loaded = Grape.from_pretrained(tmp_path / "layer")
    assert torch.equal(loaded(), layer())
    assert loaded.labels[0] == layer.labels[0] and "<masked" in loaded.labels[-1]


def test_saved_layer_keeps_its_scale_padding_and_added_rows(tmp_path):
    layer = Grape(RelationGraph(load_language("demo").grammar), 8, padding_idx=1, std=0.1)
    layer.set_vectors(torch.cat([layer(), torch.ones(2, 8)]))
    layer.save_pretrained(tmp_path)
    loaded = Grape.from_pretrained(tmp_path, freeze=True)
    assert torch.equal(loaded(), layer()) and loaded.padding_idx == 1
    assert not loaded.weight.requires_grad


def test_layer_starts_at_an_exports_vectors_and_trains(shop_run):
    expected = Model(shop_run, "cpu").embedding()
    layer = Grape.from_pretrained(shop_run / "embeddings.safetensors", std=0.02)
    torch.testing.assert_close(layer(), expected * 0.02 / expected.std())
    layer.weight.square().sum().backward()
    assert layer.linear.weight.grad.any()


def test_directory_without_a_layer_is_refused(tmp_path):
    with pytest.raises(GrapeError, match="neither a run nor a saved layer"):
        Grape.from_pretrained(tmp_path)

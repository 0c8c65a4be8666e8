import subprocess
import sys

import numpy as np
import pytest
import torch

from grape_cli.features.subwords import load_encoder_spec
from grape_cli.nn import word_encoder
from grape_cli.nn.bert import is_standard_bert
from grape_cli.nn.word_encoder import WordEncoder

TEXTS = ["a", "tea", "green tea", "zebra", ""]


def assert_vectors_equal_those_of_transformers(spec, weights, monkeypatch):
    assert is_standard_bert(spec.config)
    vectors = WordEncoder(spec, weights)(TEXTS)
    monkeypatch.setattr(word_encoder, "is_standard_bert", lambda config: False)
    np.testing.assert_allclose(vectors, WordEncoder(spec, weights)(TEXTS), atol=1e-4)


def test_random_bert_gives_the_vectors_of_transformers(encoder_directory, monkeypatch):
    spec = load_encoder_spec(str(encoder_directory))
    initial_weights = WordEncoder.from_pretrained(spec, str(encoder_directory)).weights
    # The initial biases and norms are constant, and would hide a swap of two of them.
    torch.manual_seed(0)
    weights = {name: x + 0.3 * torch.randn_like(x) for name, x in initial_weights.items()}
    assert_vectors_equal_those_of_transformers(spec, weights, monkeypatch)


def test_default_encoder_gives_the_vectors_of_transformers(pretrained_encoder_dir, monkeypatch):
    spec = load_encoder_spec(str(pretrained_encoder_dir))
    weights = WordEncoder.from_pretrained(spec, str(pretrained_encoder_dir)).weights
    assert_vectors_equal_those_of_transformers(spec, weights, monkeypatch)


@pytest.mark.parametrize(
    "change",
    [
        {"model_type": "mpnet"},
        {"hidden_act": "relu"},
        {"position_embedding_type": "relative_key"},
        {"is_decoder": True},
    ],
)
def test_other_architectures_are_not_standard_bert(change):
    assert not is_standard_bert({"model_type": "bert", "hidden_act": "gelu"} | change)


def test_prediction_with_bert_does_not_import_transformers(grape, shop, encoder_directory):
    options = shop.build_set_options(encoder=encoder_directory, steps=1, validations=1)
    assert grape("train", *shop.data_options, *options, "--run", "run").code == 0
    source = (
        "import sys, grape_cli; model = grape_cli.Model('run'); model.search(['get 2 plums']);"
        "print(bool(model.task.word_encoder), 'transformers' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", source], text=True) == "True False\n"

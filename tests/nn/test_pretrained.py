import gzip
import hashlib
import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers

from grape_cli import Model
from grape_cli.data.examples import Example
from grape_cli.features.subwords import load_encoder_spec, resolve_model_source

parametrize_encoders = pytest.mark.parametrize(
    "encoder_directory", ["Bert", "MPNet"], indirect=True
)


def load_pretrained_table(directory):
    return transformers.AutoModel.from_pretrained(directory).get_input_embeddings().weight.clone()


def load_trained_table():
    """Return the subword embeddings of the newest run."""
    return Model().network.primary.reader.encoder.get_input_embeddings().weight


def test_run_copies_verbatim_and_works_without_the_encoder_directory(
    grape, shop, encoder_directory
):
    pretrained_table = load_pretrained_table(encoder_directory)
    options = shop.build_set_options(steps=100, dropout=0, learning_rate=0.01, encoder_rate=1e-4)
    assert grape("train", *shop.data_options, *options, "--encoder", encoder_directory).code == 0
    shutil.rmtree(encoder_directory)
    assert grape("predict", "get 12 Milk").out == 'buy 12 x "Milk"\n'
    assert grape("predict", "", "get " * 500).code == 0
    assert 0 < (load_trained_table() - pretrained_table).abs().max() < 0.02
    options = ["--set", "steps=8", "--set", "members=1", "--init-from", "runs/shop-001"]
    assert grape("train", *shop.data_options, *options).code == 0
    assert (load_trained_table() - pretrained_table).abs().max() < 0.02


def test_run_identifies_a_local_encoder_without_its_absolute_path(
    grape, shop, tmp_path, save_encoder
):
    directory = save_encoder(tmp_path / "confidential-project" / "encoder", "Bert")
    options = [*shop.build_set_options(), "--encoder", directory]
    assert grape("train", *shop.data_options, *options).code == 0
    run_directory = Path("runs/shop-001")
    for path in run_directory.iterdir():
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"confidential-project" not in content, path.name
    file_digest = hashlib.sha256((directory / "model.safetensors").read_bytes()).digest()
    expected = {"name": "encoder", "revision": hashlib.sha256(file_digest).hexdigest()}
    assert json.loads((run_directory / "run.json").read_text())["encoder"] == expected
    other_weights = save_encoder(directory, "Bert")
    assert load_encoder_spec(str(other_weights)).revision != expected["revision"]


def test_zero_encoder_rate_freezes_the_encoder(grape, shop, encoder_directory):
    options = shop.build_set_options(encoder_rate=0, members=2, linking=False)
    assert grape("train", *shop.data_options, *options, "--encoder", encoder_directory).code == 0
    assert torch.equal(load_trained_table(), load_pretrained_table(encoder_directory))


@parametrize_encoders
def test_word_vector_is_the_mean_of_its_subword_states(shop, encoder_directory):
    task, _, network = shop.build_untrained(encoder=str(encoder_directory))
    reader = network.primary.reader
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoder_directory)
    states = reader.encoder(**tokenizer("Get 12", return_tensors="pt")).last_hidden_state[0]
    expected = reader.projection(torch.stack([states[1:4].mean(0), states[4:6].mean(0)]))
    inputs = task.encode_inputs([Example("a much longer text", ""), Example("Get 12", "")])
    batch = network.primary.collate_inputs([x.rows for x in inputs])
    actual = reader.embed_features(batch) - reader.shapes(batch.rows[:, 1])
    torch.testing.assert_close(actual[6:8], expected)


def test_invalid_encoder_is_reported_before_training(grape, shop, encoder_directory):
    Path("empty").mkdir()
    (encoder_directory / "model.safetensors").write_bytes(b"cut")
    for name in "empty", encoder_directory:
        result = grape("train", *shop.data_options, "--encoder", name)
        assert result.code == 1 and f"cannot load the encoder '{name}'" in result.err
    (encoder_directory / "config.json").write_text(json.dumps({"model_type": "resnet"}))
    options = ["--encoder", encoder_directory]
    assert "not a text encoder" in grape("train", *shop.data_options, *options).err
    assert "needs pairs" in grape("train", "--grammar", shop.grammar, *options).err
    assert not Path("runs").exists()


def test_cached_hub_model_loads_without_a_request(encoder_directory, tmp_path, monkeypatch):
    repository = tmp_path / "hub" / "models--team--tiny"
    shutil.copytree(encoder_directory, repository / "snapshots" / "abc123")
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("abc123")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    assert resolve_model_source("team/tiny") == str(repository / "snapshots" / "abc123")
    assert load_encoder_spec("team/tiny").revision == "abc123"

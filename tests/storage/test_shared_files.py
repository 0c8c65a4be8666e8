"""Runs and exports are shared, so they must hold no private value, data or absolute path."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from grape_cli import Embeddings, Model
from grape_cli.storage.runs import ENCODER_FILE, LOCK_FILE, RESUME_FILE, RUN_FILES

SECRET = "hunter2"


def read_run_bytes(directory):
    return b"".join(
        gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        for path in Path(directory).iterdir()
    )


@pytest.fixture
def train_on_sources(grape, shop):
    Path("src").mkdir()
    Path("src/settings.py").write_text(f'a = "{SECRET}"\nb = "{SECRET}"\n')
    for number in range(11):
        Path(f"src/m{number}.py").write_text(f"shared_name = unique_name{number} + 1 + 2 + 3\n")

    def train(**overrides):
        options = "--grammar", "python", "--programs", Path("src").absolute(), "--run", "code"
        assert grape("train", *options, *shop.build_set_options(**overrides)).code == 0

    return train


@pytest.mark.parametrize("name", ["e.safetensors", "e.tsv", "e.txt"])
def test_export_masks_values_of_a_single_program(grape, train_on_sources, name):
    train_on_sources()
    result = grape("export", name, "--json")
    content = b"".join(Path(file).read_bytes() for file in result.json["files"])
    assert b"shared_name" in content
    assert SECRET.encode() not in content and b"unique_name" not in content
    assert SECRET not in result.out


def test_masking_keeps_row_ids_and_vectors(grape, train_on_sources):
    train_on_sources()
    grape("export", "e.safetensors")
    export, model = Embeddings.load("e.safetensors"), Model(device="cpu")
    row = model.embedding.labels.index(f'string -> "{SECRET}"')
    assert export.labels[row] == f"string -> <masked {row}>" and export.counts[row] == 2
    assert len(set(export.labels)) == len(export.labels) == len(model.embedding.labels)
    torch.testing.assert_close(torch.tensor(export.vectors), model.embedding(), atol=1e-4, rtol=0)
    assert grape("probe", "--from", "e.safetensors").code == 0


def test_run_holds_no_value_below_min_value_count(train_on_sources):
    train_on_sources(min_value_count=2)
    content = read_run_bytes("code")
    assert b"shared_name" in content
    assert SECRET.encode() not in content and b"unique_name" not in content


def test_run_holds_no_split_copied_value_or_absolute_path(grape, shop, tmp_path):
    shutil.copy(shop.grammar, "shop.lark")
    rows = [(f"get 1 {SECRET}", f'buy 1 x "{SECRET}"'), *shop.pairs]
    Path("train.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows), "utf-8")
    Path("held.tsv").write_text('confidential text\tbuy 1 x "confidential"\n')
    paths = {"grammar": "shop.lark", "train": "train.tsv", "dev": "held.tsv", "test": "held.tsv"}
    options = [x for option, name in paths.items() for x in (f"--{option}", tmp_path / name)]
    settings = shop.build_set_options(min_word_count=2)
    assert grape("train", *options, *settings, "--run", tmp_path / "run").code == 0
    assert {path.name for path in Path("run").iterdir()} | {
        ENCODER_FILE,
        LOCK_FILE,
        RESUME_FILE,
    } == {*RUN_FILES}
    content = read_run_bytes("run")
    for private_text in SECRET, "confidential", tmp_path.name:
        assert private_text.encode() not in content


def test_export_holds_the_layers_output_under_its_labels(grape, shop_run):
    assert grape("export", "out.safetensors", "--run", shop_run).code == 0
    with safe_open("out.safetensors", "pt") as file:
        header, vectors = json.loads(file.metadata()["grape"]), file.get_tensor("rule_embeddings")
    layer = Model(shop_run, "cpu").embedding
    assert torch.equal(vectors, layer())
    assert header["labels"] == layer.labels
    counts = dict(zip(header["labels"], header["counts"], strict=True))
    assert counts['item -> "gift" "(" item ")"'] == counts['NUMBER -> "2"'] == 2

"""Runs and exports of each released format must keep working. Never regenerate these files."""

import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import save_file

from grape_cli import Embeddings, Model
from grape_cli.storage.runs import Run

STORED = Path(__file__).parents[1] / "stored"
FORMAT_1 = STORED / "format-1"
FORMAT_1_FILES = sorted(path.relative_to(FORMAT_1) for path in FORMAT_1.glob("*/*"))


def assert_predictions(run_directory, text, expected):
    (predictions,) = Model(run_directory, "cpu").search([text], top=len(expected))
    assert predictions == [(program, pytest.approx(x, abs=2e-3)) for program, x in expected]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("format-1/pairs", "call g with x", [("g(x)", -0.1806)]),
        ("format-2", "call g with x", [("g(x)", -0.0488), ("x(g)", -4.7114)]),
        ("format-3", "start timers z", [("set_timer z", -0.4639), ("stop", -5.6165)]),
        ("format-3-python", "import re", [("import re", -0.1020)]),
        ("format-3-python", "get sep from os", [("from os import sep", -0.1398)]),
    ],
)
def test_stored_run_predicts_as_before(name, text, expected):
    assert_predictions(STORED / name, text, expected)


@pytest.mark.parametrize("name", ["format-1/naming", "format-3-naming"])
def test_stored_naming_run_predicts_as_before(name):
    (suggestion,) = Model(STORED / name).name_methods("def f(self): return self.age")
    assert suggestion.candidates[0].program == "get_age"


@pytest.mark.parametrize(
    "name", ["format-1/pairs", "format-1/naming", "format-3-python", "format-3-naming"]
)
def test_stored_run_scores_its_embedded_split(grape, name):
    assert grape("evaluate", "--run", STORED / name, "--json").json["score"] == 100


@pytest.mark.parametrize(
    ("name", "final_loss", "expected"),
    [
        ("format-1-stopped", 0.9342, [("x(g)", -1.111)]),
        ("format-2-stopped", 0.8689, [("g ( x )", -0.3586)]),
        ("format-3-stopped", 1.6435, [("g ( x )", -0.0390)]),
        ("format-3-naming-stopped", 0.9117, None),
    ],
)
def test_stopped_run_ends_as_in_its_own_release(grape, name, final_loss, expected):
    shutil.copytree(STORED / name, "run")
    Path("run/train.log").write_text("the user's")
    result = grape("train", "--resume", "--run", "run", "--device", "cpu", "--json")
    assert result.json["resumed_from"] == 10
    assert Run(Path("run")).read_history()[-1].loss == pytest.approx(final_loss, abs=1e-3)
    assert [path.name for path in Path("run").glob("train*")] == ["train.log"]
    if expected:
        assert_predictions("run", "call g with x", expected)


@pytest.mark.parametrize("path", sorted(STORED.rglob("run.json")), ids=lambda x: x.parent.name)
def test_every_stored_manifest_migrates_to_complete_settings(path):
    run = Run(path.parent)
    assert run.settings.model_dump() == run.manifest.settings
    assert run.read_vocabulary().words


def test_compare_does_not_mix_new_runs_with_those_of_an_earlier_release(grape, shop):
    shutil.copytree(STORED / "format-2", "old/grape-0")
    result = grape("compare", *shop.data_options, "--run", "old", "--set", "cues=false")
    assert result.code == 1 and "--set grape_spelling=false" in result.err
    assert "--set grape_weight_decay=0.5" in result.err and "cues" not in result.err


def test_stored_export_holds_its_runs_vectors():
    export = Embeddings.load(FORMAT_1 / "export.safetensors")
    layer = Model(FORMAT_1 / "pairs", "cpu").embedding
    assert export.labels == layer.labels
    np.testing.assert_allclose(export.vectors, layer().detach().numpy(), atol=1e-4)


@pytest.mark.parametrize("source", [("--run", "pairs"), ("--from", "export.safetensors")])
def test_exporting_a_stored_file_masks_values_used_at_most_once(grape, source):
    assert grape("export", "e.safetensors", source[0], FORMAT_1 / source[1]).code == 0
    old, new = Embeddings.load(FORMAT_1 / "export.safetensors"), Embeddings.load("e.safetensors")
    first_value_row = len(old.drop_value_rules().labels)
    is_private = [row >= first_value_row and count <= 1 for row, count in enumerate(old.counts)]
    assert any(is_private)
    assert [a != b for a, b in zip(old.labels, new.labels, strict=True)] == is_private
    assert np.array_equal(old.vectors, new.vectors)


def test_newer_formats_ask_for_an_upgrade(grape):
    shutil.copytree(FORMAT_1 / "pairs", "run")
    manifest_path = Path("run/run.json")
    manifest = json.loads(manifest_path.read_text())
    manifest_path.write_text(json.dumps(manifest | {"format_version": 99}))
    assert "Upgrade" in grape("predict", "x", "--run", "run").err
    with safe_open(FORMAT_1 / "export.safetensors", "np") as file:
        header = json.loads(file.metadata()["grape"]) | {"format_version": 2}
    save_file({"other": np.zeros(1)}, "new.safetensors", {"grape": json.dumps(header)})
    assert "Upgrade" in grape("neighbours", "1", "--from", "new.safetensors").err


def collect_errors(grape):
    """Any exception other than the command's own exit fails the test."""
    results = [grape(*x, "--run", "runs/r") for x in (["evaluate"], ["neighbours", "1"])]
    assert grape("runs").code in (0, 1)
    return [result.err for result in results if result.code]


@pytest.mark.parametrize("file", FORMAT_1_FILES, ids=str)
def test_truncated_or_missing_file_is_named_if_needed(grape, file):
    shutil.copytree(FORMAT_1 / file.parent, "runs/r")
    path = Path("runs/r", file.name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    errors = collect_errors(grape)
    path.unlink()
    errors += collect_errors(grape)
    assert all(file.name in error for error in errors)
    assert errors or file.stem.split(".")[0] in ("config", "metrics", "dev")


@pytest.mark.parametrize("name", ["run.json", "grammar.json", "vocab.json", "metrics.jsonl"])
def test_edited_file_gives_a_result_or_an_error_message(grape, name):
    shutil.copytree(FORMAT_1 / "pairs", "runs/r")
    path, rng = Path("runs/r", name), random.Random(0)
    content = json.loads(path.read_text())
    for key in content:
        path.write_text(json.dumps(content | {key: rng.choice([None, "x", [[]], -1, {"a": 1}])}))
        assert all(error.startswith("error: ") for error in collect_errors(grape))


def test_flipped_bit_in_stored_weights_is_detected(grape):
    shutil.copytree(FORMAT_1 / "pairs", "run")
    data = bytearray(Path("run/model.safetensors").read_bytes())
    data[-100] ^= 1
    Path("run/model.safetensors").write_bytes(data)
    assert "model.safetensors is corrupt" in grape("predict", "x", "--run", "run").err

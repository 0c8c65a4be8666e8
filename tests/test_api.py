import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import grape_cli as grape

ROOT = Path(__file__).parents[1]


@pytest.mark.skipif(sys.version_info < (3, 15), reason="needs lazy imports")
def test_grammars_and_exports_need_no_torch(shop_run):
    code = (
        "import sys, grape_cli as g; language = g.load_language('demo');"
        "g.RelationGraph(language.grammar); language.rule_ids('count orders');"
        "g.Embeddings.load(sys.argv[1]); assert 'torch' not in sys.modules"
    )
    command = [sys.executable, "-c", code, shop_run / "embeddings.safetensors"]
    assert subprocess.run(command, cwd=ROOT).returncode == 0


def test_every_public_name_exists():
    assert all(callable(getattr(grape, name)) for name in grape.__all__)


def test_model_predicts_and_exposes_its_embedding(shop_run):
    model = grape.Model(shop_run, "cpu")
    program = model.predict("get two rye bread")
    assert model.language.tokenize(program) == ["buy", "2", "x", '"rye bread"']
    ids = model.rule_ids(program)
    assert 'NUMBER -> "2"' in [model.embedding.labels[rule] for rule in ids]
    assert model.embedding(torch.tensor(ids)).requires_grad
    assert grape.evaluate(model)["score"] == 100


def test_misspelt_option_gets_a_suggestion():
    with pytest.raises(grape.GrapeError, match="Did you mean 'dataset'"):
        grape.train(datset="demo")


def test_example_trains_another_model_with_grape(capsys):
    model = runpy.run_path(str(ROOT / "examples/next_rule.py"))["model"]
    first, *_, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < first / 5
    assert model.embedding.neighbour_gate.output.weight.grad.any()


def test_train_takes_several_files_and_logs_warnings(shop, tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    Path("bad.tsv").write_text("get tea\tbuy tea\n")
    model = grape.train(grammar=shop.grammar, train=[shop.train, "bad.tsv"], settings={"steps": 1})
    assert model.run.manifest.splits["train"] == len(shop.pairs) + 1
    assert [x.levelname for x in caplog.records if "do not parse" in x.message] == ["WARNING"]
    assert grape.Model().run == model.run

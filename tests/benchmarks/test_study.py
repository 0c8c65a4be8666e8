import json
import sys

import pytest
import torch

from benchmarks.study import __main__ as study
from benchmarks.study import added_rules, measurement, plan, report
from grape_cli import Model
from grape_cli.training.pipeline import TrainingRequest, train_run


def build_rows(seed, grape_score, lookup_score):
    row = {"seed": seed, "pairs": 500, "seconds": 90, "rare": None, "rare_examples": 0}
    yield row | {"embedding": "grape", "score": grape_score}
    yield row | {"embedding": "lookup", "score": lookup_score}


def test_only_seeds_without_a_score_are_measured(tmp_path, monkeypatch, capsys):
    def measure_condition(condition, seed, runs_directory):
        measured_seeds.append(seed)
        return build_rows(seed, 82 + seed, 80 + seed)

    measured_seeds, scores_path = [], tmp_path / "scores.jsonl"
    monkeypatch.setattr(study, "measure_condition", measure_condition)
    for options in ["--seed", "3"], []:
        monkeypatch.setattr(sys, "argv", ["study", "jobs", "--scores", str(scores_path), *options])
        study.main()
    assert measured_seeds == [3, 0, 1, 2, 4]
    assert "| 1.5 | 84.0 ± 1.6 | 82.0 ± 1.6 | +2.0 | undefined |" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("second_score", "expected"),
    [(83.333, "undefined"), (83.334, "undefined"), (83.433, "+2.7 to +4.0")],
)
def test_interval_is_undefined_if_differences_are_equal_up_to_rounding(second_score, expected):
    rows = [*build_rows(0, 73.333, 70), *build_rows(1, second_score, 80)]
    table = next(report.format_tables([row | {"condition": "jobs"} for row in rows]))
    assert table.endswith(f"| {expected} |")


def test_documentation_tables_match_stored_scores(pytestconfig):
    root = pytestconfig.rootpath
    rows = [*map(json.loads, (root / "benchmarks/study/scores.jsonl").read_text().splitlines())]
    page = (root / "docs/comparison.md").read_text("utf-8")
    assert {row["condition"] for row in rows} <= set(plan.CONDITIONS)
    assert all(table in page for table in report.format_tables(rows))


def test_every_condition_sets_the_grape_weight_decay_of_the_stored_scores():
    for name, condition in plan.CONDITIONS.items():
        expected = 3 if condition.dataset in ("atis", "geo") else 0.5
        assert condition.settings["grape_weight_decay"] == expected, name


@pytest.mark.parametrize("embedding", ["grape", "lookup"])
def test_held_out_rule_is_added_only_after_training(shop, tmp_path, monkeypatch, embedding):
    monkeypatch.setattr(added_rules, "HOLDOUT_PROGRAM_COUNTS", range(2, 3))
    dataset, rules = added_rules.hold_out_rules(shop.load_dataset("test"))
    assert rules == [("NUMBER", "2")] and len(dataset.splits["train"]()) == 6
    settings = {"width": 16, "steps": 4, "embedding": embedding}
    request = TrainingRequest(dataset, settings, tmp_path / "run", is_logged=False)
    model = Model(train_run(request).run)
    assert 'NUMBER -> "2"' not in model.embedding.labels
    scores = added_rules.score_added_rules(model, rules, dataset.splits["test"]())
    assert (scores["examples"], scores["rules"]) == (2, 1) and scores["top1"] <= scores["top5"]


def test_pretraining_uses_all_programs_and_initializes_the_scored_run(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(measurement, "load_benchmark", lambda _: shop.load_dataset("dev"))
    settings = {"steps": 1, "learning_rate": 1e-9, "train_share": 0.5, "beam": 1}
    condition = plan.Condition("shop", 1, settings, ("lookup",), "dev", pretraining_epochs=1)
    (row,) = measurement.measure_condition(condition, 0, tmp_path / "study")
    finetuned, pretrained = map(Model, sorted((tmp_path / "study").iterdir()))
    manifest = pretrained.run.manifest
    assert manifest.kind == "programs" and row["pairs"] == 4
    assert manifest.splits["train"] + manifest.splits["dev"] == 8
    assert manifest.settings["grape_weight_decay"] == 0.5
    rule_ids = torch.tensor(finetuned.rule_ids('buy 3 x "tea"')[:1])
    assert torch.allclose(finetuned.embedding(rule_ids), pretrained.embedding(rule_ids), atol=1e-5)
    # The default run's log would be in the working directory.
    assert [path.name for path in tmp_path.iterdir()] == ["study"]

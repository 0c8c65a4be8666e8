import shutil
from pathlib import Path

from grape_cli.storage.runs import Run


def test_compare_trains_both_embeddings_and_reuses_finished_runs(grape, shop):
    data_options = *shop.data_options, "--test", shop.train, "--device", "cpu"
    command = "compare", *data_options, *shop.build_set_options(), "--seeds", "2", "--json"
    first = grape(*command).json
    assert len(first["grape"]) == len(first["lookup"]) == 2
    assert [summary["score"] for summary in first["details"]["lookup"]] == first["lookup"]
    assert "with a rare rule: grape" in grape(*command[:-1]).out
    runs = [Run(path) for path in sorted(Path(first["folder"]).iterdir())]
    assert [(run.settings.embedding, run.settings.seed) for run in runs] == [
        *(("grape", 0), ("grape", 1), ("lookup", 0), ("lookup", 1))
    ]
    shutil.rmtree(runs[-1].path)
    repeated = grape(*command)
    assert repeated.json == first and repeated.err.count("already finished") == 3
    assert "no trained run" in grape("export", "e.safetensors").err


def test_interval_is_wide_when_every_run_has_the_same_score(grape, shop):
    Path("test.tsv").write_text('x\tbuy 123 x "unreachable"\n' * 10)
    options = *shop.data_options, "--test", "test.tsv", *shop.build_set_options(steps=1)
    result = grape("compare", *options, "--seeds", "2", "--json").json
    assert result["grape"] == result["lookup"] == [0, 0]
    low, high = result["interval"]
    assert low < -20 and high > 20


def test_compare_continues_only_with_the_settings_of_existing_runs(grape, shop):
    data_options = *shop.data_options, "--test", shop.train, "--run", "both"
    command = "compare", *data_options, *shop.build_set_options()
    assert grape(*command, "--seeds", "1", "--set", "weight_decay=0.2").code == 0
    assert grape(*command, "--seeds", "1").code == 0
    refused = grape(*command, "--seeds", "2")
    assert refused.code == 1 and refused.err.split()[-3:] == ["add", "--set", "weight_decay=0.2"]
    assert not Path("both/grape-1").exists()
    assert grape(*command, "--seeds", "2", *refused.err.split()[-2:]).code == 0


def test_budget_in_minutes_gives_every_run_the_steps_of_the_first(grape, shop):
    options = *shop.data_options, "--test", shop.train, "--set", "width=16", "--minutes", "0.002"
    for seed_count in "1", "2":
        assert grape("compare", *options, "--run", "both", "--seeds", seed_count).code == 0
    step_counts = [Run(path).read_history()[-1].step for path in Path("both").iterdir()]
    assert step_counts == step_counts[:1] * 4

from pathlib import Path

import pytest

import grape_cli
from grape_cli import GrapeError
from grape_cli.storage.runs import Run

SETTINGS = {"width": 16, "heads": 2, "steps": 4, "validations": 2, "beam": 2}
SETTINGS |= {"preset": "cpu", "members": 1, "encoder": "none"}


@pytest.mark.parametrize(
    ("option", "content", "message"),
    [
        ("--dev", "get tea\tsell\n", "none of the 1 dev programs parses"),
        ("--test", "get tea\tsell\n", "none of the 1 test programs parses"),
        ("--test", '\tbuy 1 x "a"\n', "every text of the test data is empty"),
        ("--train", '\tbuy 1 x "a"\n', "every text of the train data is empty"),
    ],
)
def test_unusable_split_is_refused_before_training(grape, shop, option, content, message):
    Path("bad.tsv").write_text(f"text\tprogram\n{content}")
    data_options = shop.data_options[: 2 if option == "--train" else 4]
    result = grape("train", *data_options, option, "bad.tsv", *shop.build_set_options())
    assert result.code == 1 and message in result.err and "bad.tsv:2" in result.err
    assert not Path("runs").exists()


def test_user_metric_chooses_the_checkpoint_and_is_not_stored(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history_path = Path("run/metrics.jsonl")

    def prefer_first_checkpoint(prediction, reference):
        return 0.25 if history_path.exists() else 0.5

    model = grape_cli.train(
        grammar=grape_cli.load_language(shop.grammar),
        train=shop.pairs,
        dev=shop.pairs[:2],
        settings=SETTINGS,
        run="run",
        metric=prefer_first_checkpoint,
    )
    assert [(x.dev_score, x.best) for x in model.run.read_history()] == [(50, True), (25, False)]
    assert Path("run/calibration.json").is_file()
    assert list(grape_cli.evaluate(model, test=shop.pairs[:1])["metrics"]) == ["exact"]
    with pytest.raises(GrapeError, match="not read from files"):
        grape_cli.evaluate(model, "dev")
    monkeypatch.setattr(Run, "get_state", lambda run: "stopped")
    with pytest.raises(GrapeError, match="began with --metric prefer_first_checkpoint"):
        grape_cli.train(resume=True, run="run")


def test_run_keeps_the_column_names_of_its_data(grape, shop):
    rows = "".join(f"{program}\t{text}\n" for text, program in shop.pairs[:2])
    Path("a.tsv").write_text(f"query\tquestion\n{rows}", "utf-8")
    Path("b.tsv").write_text(f"code\tintent\n{rows}", "utf-8")
    data = {"train": "a.tsv", "test": "a.tsv", "text_column": "question", "program_column": "query"}
    grape_cli.train(grammar=shop.grammar, **data, settings=SETTINGS)
    for options in [
        [],
        ["--test", "a.tsv"],
        ["--test", shop.train],
        ["--test", "b.tsv", "--text-column", "intent", "--program-column", "code"],
    ]:
        assert grape("evaluate", "--json", *options).json["unparsed"] == 0

"""`normalize_text` from training, through a stored run, to predictions."""

import pytest

import grape_cli
from grape_cli.configs.settings import resolve_settings
from grape_cli.inference.model import Model

GRAMMAR = r"""
start: ("buy" | "sell") NUMBER STRING
STRING: /'([^']|'')*'/
NUMBER: /-?[0-9]+(\.[0-9]+)?/
%ignore " "
"""
ITEMS = ("milk", "rice", "oats", "corn", "figs", "salt", "beans", "honey", "plums", "flour")
SETTINGS = {"width": 32, "heads": 2, "steps": 60, "learning_rate": 0.01, "dropout": 0, "members": 1}
SETTINGS |= {"preset": "cpu", "encoder": "none", "validations": 1, "grafts": 0, "batch_size": 8}


@pytest.fixture(scope="module")
def trained_model(tmp_path_factory):
    directory = tmp_path_factory.mktemp("normalized")
    (directory / "trade.lark").write_text(GRAMMAR)
    rows = [
        f"{verb} {7 * index + len(verb)} {item}\t{keyword} {7 * index + len(verb)} '{item}'\n"
        for index, item in enumerate(ITEMS)
        for verb, keyword in (("order", "buy"), ("return", "sell"))
    ]
    (directory / "train.tsv").write_text("".join(rows))
    data = {"grammar": directory / "trade.lark", "train": directory / "train.tsv"}
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        grape_cli.train(**data, settings=SETTINGS, run="run", device="cpu")
    return Model(directory / "run", "cpu")


def test_values_and_typed_text_that_training_lacks_are_predicted(trained_model):
    expected = {
        "order 1,500 rice": "buy 1500 'rice'",
        "order -50 rice": "buy -50 'rice'",
        "order .5 rice": "buy 0.5 'rice'",
        "order 2.5k rice": "buy 2500 'rice'",
        "order ５０ rice": "buy 50 'rice'",
        "order twelve figs": "buy 12 'figs'",
        "order 3 O'Cobalt": "buy 3 'O''Cobalt'",
        "order 3 kale.": "buy 3 'kale'",
        "RETURN 3 KALE": "sell 3 'kale'",
        "retrun 3 kale": "sell 3 'kale'",
    }
    results = trained_model.search(list(expected))
    assert [best.program for best, *_ in results] == list(expected.values())


@pytest.mark.parametrize(("name", "expected"), [("demo", True), ("django", False), ("geo", False)])
def test_published_benchmarks_read_text_unchanged(name, expected):
    assert resolve_settings(["pairs", name], {}).normalize_text == expected

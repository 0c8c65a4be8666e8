import json
from pathlib import Path

import pytest

from grape_cli.data.failures import find_round_trip_error
from grape_cli.languages import load_language


def test_check_reports_failures_coverage_and_overlap(grape):
    Path("g.lark").write_text('start: INT "+" INT | "zero"\n%import common.INT\n%ignore " "')
    Path("train.tsv").write_text("one and two\t1 + 2\none less two\t1 - 2\n")
    Path("test.tsv").write_text("one and two\t1+2\nnothing\tzero\n")
    options = "--grammar", "g.lark", "--train", "train.tsv", "--test", "test.tsv"
    result = grape("check", *options, "--json")
    report = json.loads(result.out)
    assert (result.code, report["examples"], report["failed"]) == (1, 4, 1)
    assert report["unused_rules"] == ['start -> "zero"']
    assert report["splits"]["test"]["overlap"]["pair"] == 1
    assert 'train.tsv:2: column 3: expected "+"' in grape("check", *options).out


def test_check_counts_strreg_subset_splits_once(grape, data_dir):
    report = json.loads(grape("check", "--dataset", "strreg", "--json").out)
    sizes = {name: split["examples"] for name, split in report["splits"].items()}
    assert sizes == {"train": 2173, "dev": 351, "test": 996, "test-i": 629, "test-e": 367}
    assert report["examples"] == 3520


def test_check_reports_failure_in_subset_split_once(grape, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPE_DATA", str(tmp_path))
    directory = tmp_path / "strreg/const_anonymized"
    directory.mkdir(parents=True)
    for stem, regex in {
        "train": "<num>",
        "dev": "<num>",
        "testi": "or (",
        "teste": "<let>",
    }.items():
        content = f"description\tregex\tconst_values\none\t<num>\t0\ntwo\t{regex}\t0\n"
        (directory / f"{stem}.tsv").write_text(content)

    report = json.loads(grape("check", "--dataset", "strreg", "--json").out)
    assert (report["examples"], report["failed"]) == (8, 1)
    assert [name for name, split in report["splits"].items() if split["unparsed"]] == ["test"]

    result = grape("check", "--dataset", "strreg")
    lines = result.out.splitlines()
    assert (result.code, lines[-1]) == (1, "8 examples, 1 failed")
    assert result.out.count("testi.tsv:3: column") == result.out.count("do not parse") == 1
    assert [line.split(":")[0] for line in lines if "a subset of" in line] == ["test-i", "test-e"]


def test_check_groups_failures_by_cause_and_counts_uncopyable_values(grape):
    Path("g.lark").write_text('start: ("add" | "remove") /[a-z]+/\n%ignore " "')
    rows = ["get figs\tadd figs", "get fruit\tadd kiwis", *["drop it\tdelete it"] * 60]
    rows += [f"do it\t{verb} it" for verb in "wxyz"] + ["nothing\tadd"]
    Path("p.tsv").write_text("\n".join(rows))
    options = "check", "--grammar", "g.lark", "--train", "p.tsv"
    lines = grape(*options).out.splitlines()
    assert [line for line in lines[:7] if line[0] != " "] == [
        '60 rows: expected "add" or "remove", found "delete" (first: p.tsv:3)',
        '4 rows: expected "add" or "remove" (first: p.tsv:63)',
        "p.tsv:67: column 4: expected /[a-z]+/, found the end of the program",
    ]
    assert "  values not in their text  1 of 2 ('kiwis' at p.tsv:2)" in lines
    assert grape(*options, "--all").out.count(": column ") == 65
    assert [x["count"] for x in json.loads(grape(*options, "--json").out)["causes"]] == [60, 4, 1]


@pytest.mark.parametrize(
    ("printed", "message"),
    [
        ("GET a", None),
        ("get b", "has a different derivation"),
        ("get", "does not parse"),
        ("get a;", "has a different tree"),
    ],
)
def test_round_trip_allows_only_a_keyword_to_change_case(tmp_path, monkeypatch, printed, message):
    (tmp_path / "g.lark").write_text('start: "get"i /[a-z]/\n%ignore /[ ;]/')
    language = load_language(tmp_path / "g.lark")
    monkeypatch.setattr(language, "render", lambda _: printed)
    monkeypatch.setattr(
        language, "parse_tree", lambda text: ["start", *text.replace(";", " ;").split()]
    )
    error = find_round_trip_error(language, ("get a", language.parse("get a")))
    assert message in error[1] if message else error is None


def test_parse_prints_tree_deeper_than_recursion_limit(grape):
    Path("g.lark").write_text('start: "(" start ")" | "x"i')
    Path("p.txt").write_text("(" * 20_000 + "X" + ")" * 20_000)
    tree = '["start", "(", ' * 20_000 + '["start", "X"]' + ', ")"]' * 20_000
    assert grape("parse", "g.lark", "p.txt", "--json").out.endswith(f'"tree": {tree}}}\n')

import json
import random
import re
import subprocess
import sys
from pathlib import Path

import pytest

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.data.benchmarks import BENCHMARKS, download, load_benchmark
from grape_cli.data.splits import hash_split
from grape_cli.metrics import METRICS

CARD = (
    "Moss Keeper's Owl NAME_END 2 ATK_END 5 DEF_END 3 COST_END -1 DUR_END Minion TYPE_END "
    "Druid PLAYER_CLS_END NIL RACE_END Rare RARITY_END <b>Divine Shield</b> NL Deal $2 damage."
)
REGEX_HEADER = "problem_id\tdescription\tregex\tconst_values\r\n"
REGEX_FILE = "strreg/const_anonymized/train.tsv"
EXPECTED_SIZES = {
    "django": {"train": 16_000, "dev": 1000, "test": 1805},
    "hearthstone": {"train": 533, "dev": 66, "test": 66},
    "atis": {"train": 4434, "dev": 491, "test": 448},
    "jobs": {"train": 500, "test": 140},
    "geo": {"train": 600, "test": 280},
    "strreg": {"train": 2173, "dev": 351, "test": 996, "test-i": 629, "test-e": 367},
    "concode": {"dev": 2000, "test": 2000},
    "concode-small": {"train": 2000, "test": 2000},
}


@pytest.fixture(autouse=True)
def disable_downloads(monkeypatch):
    def raise_offline_error(path, remote_file):
        raise OSError("offline")

    monkeypatch.setattr(download, "_download_file", raise_offline_error)


@pytest.fixture
def write_data_file(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPE_DATA", str(tmp_path))

    def write_text(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(text.encode())

    return write_text


def read_split(name, split="train"):
    return BENCHMARKS[name].splits[split]()


@pytest.mark.parametrize("name", BENCHMARKS)
def test_benchmark_has_known_metrics_and_preserves_plain_text(name, write_data_file):
    assert set(load_benchmark(name).metrics) <= set(METRICS)
    assert BENCHMARKS[name].preprocess_text("plain words") == "plain words"


def test_demo_examples_are_stable():
    hashes = [hash_split(read_split("demo", split))[:16] for split in ("train", "dev", "test")]
    assert hashes == ["87338c1c7e1bf5b4", "29abce2539526aaa", "ca232342af83851b"]


@pytest.mark.parametrize("name", EXPECTED_SIZES)
def test_files_are_fetched_only_when_split_is_read(name, write_data_file):
    dataset = load_benchmark(name)
    for split in ("train", "test"):
        with pytest.raises(GrapeError, match=r"(?s)/[0-9a-f]{40}/.*--dataset demo"):
            dataset.splits[split]()


def test_unknown_name_suggests_closest_match():
    with pytest.raises(GrapeError, match="Did you mean 'django'"):
        load_benchmark("djngo")


def test_registries_import_no_large_dependency():
    code = "import sys, grape_cli.data.benchmarks, grape_cli.metrics; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"torch", "numpy", "lark", "pooch", "requests", "sacrebleu"} & set(loaded_modules)


def test_django_is_split_by_line_number(write_data_file):
    write_data_file("django/all.anno", "".join(f" text {n} \n" for n in range(1, 18_806)))
    write_data_file("django/all.code", "".join(f"    if x{n} :\n" for n in range(1, 18_806)))
    assert read_split("django")[-1][:2] == ("text 16000", "if x16000 :")
    assert read_split("django", "dev")[0].origin.endswith("all.code:16001")
    assert [example.text for example in read_split("django", "test")[::1804]] == [
        "text 17001",
        "text 18805",
    ]
    write_data_file("django/all.code", "pass\n")
    with pytest.raises(GrapeError, match=r"18805 lines, but .*all\.code has 1"):
        read_split("django")
    write_data_file("django/all.anno", "do nothing\n")
    with pytest.raises(GrapeError, match="needs 18805"):
        read_split("django")


def test_hearthstone_restores_line_breaks(write_data_file):
    write_data_file("hearthstone/train_hs.in", f"{CARD}\n")
    write_data_file("hearthstone/train_hs.out", "class Owl:§    x = a and \\ b§\n")
    assert read_split("hearthstone")[0][:2] == (CARD, "class Owl:\n    x = a and b")


def test_hearthstone_preprocessing_normalizes_fields():
    assert BENCHMARKS["hearthstone"].preprocess_text(CARD) == (
        "Moss Keeper's Owl NAME_END 2 ATK_END 5 DEF_END 3 COST_END Minion TYPE_END "
        "DRUID PLAYER_CLS_END RARE RARITY_END divine_shield nl deal $2 damage."
    )


@pytest.mark.parametrize(
    "text", ["a\tf ( X )\nb c\tg ( X )", "\ufeffa\tf ( X )\r\n\r\nb c\tg ( X )\r\n"]
)
def test_questions_ignore_bom_crlf_and_blank_lines(write_data_file, text):
    write_data_file("jobs/train.txt", text)
    assert [example[:2] for example in read_split("jobs")] == [("a", "f ( X )"), ("b c", "g ( X )")]


def test_strreg_keeps_its_constants_for_the_metric(write_data_file):
    for stem in ("testi", "teste"):
        row = f'p\t"{stem} "" const0"\tor ( const0 , const1 )\t2 const0,a,b const1,,\r\n'
        write_data_file(f"strreg/const_anonymized/{stem}.tsv", REGEX_HEADER + row)
    first, second = read_split("strreg", "test")
    assert [first, second] == read_split("strreg", "test-i") + read_split("strreg", "test-e")
    assert first[:2] == ('testi " const0', "or ( const0 , const1 )")
    assert first.extra == {"constants": {"const0": "a,b", "const1": ","}}


def test_strreg_example_strings_filter_candidates(write_data_file, grape):
    header = "description\tregex\tpos_examples\tneg_examples\tconst_values\n"
    digit, letter = "one\t<num>\t1 7\ta  12\t0\n", "one\t<let>\ta B\t1 ab\t0\n"
    for stem in "train", "dev", "testi", "teste":
        write_data_file(f"strreg/const_anonymized/{stem}.tsv", header + digit + letter)
    assert read_split("strreg")[0].extra["rejected"] == ["a", "", "12"]
    grape("train", "--dataset", "strreg", "--set", "width=16", "--set", "steps=30")
    assert grape("evaluate", "--json").json["score"] == 50
    assert grape("evaluate", "--by-examples", "--json").json["score"] == 100
    Path("other.tsv").write_text("one\t<num>\n")
    assert "no strings" in grape("evaluate", "--by-examples", "--test", "other.tsv").err


def test_concode_small_trains_on_dev_and_needs_no_training_file(write_data_file):
    write_data_file("concode/dev.json", json.dumps({"nl": "dev", "code": "void f ( ) { }"}))
    assert read_split("concode-small") == read_split("concode", "dev")
    assert "not comparable" in BENCHMARKS["concode-small"].note
    with pytest.raises(GrapeError, match=r"train\.json"):
        read_split("concode")
    write_data_file("concode/train.json", json.dumps({"nl": "train", "code": "void g ( ) { }"}))
    assert read_split("concode")[0][:2] == ("train", "void g ( ) { }")


def test_concode_lists_each_member_once():
    text = "adds it # int n | Map<A,B> seen | int max # void add | void add | long add"
    empty = "x # PlaceHolder placeHolder # placeholderType placeHolder"
    preprocessed = [
        BENCHMARKS["concode"].preprocess_text(
            raw_text.replace("#", "concode_field_sep").replace("|", "concode_elem_sep")
        )
        for raw_text in (text, empty)
    ]
    assert preprocessed == [
        "adds it FIELDS int n max ; Map<A,B> seen METHODS void add ; long add",
        "x FIELDS METHODS",
    ]


@pytest.mark.parametrize(
    ("name", "file", "text", "message"),
    [
        ("atis", "atis/train.txt", "a\tb\nno tab\n", "train.txt:2: expected a question"),
        ("geo", "geo/train.txt", "\n", "train.txt: the file is empty"),
        ("strreg", REGEX_FILE, REGEX_HEADER + "p\ttext\n", "train.tsv:2: no value in the column"),
        ("strreg", REGEX_FILE, REGEX_HEADER + 'p\t"open\tx\t0\n', "train.tsv:2: unexpected end"),
        ("strreg", REGEX_FILE, REGEX_HEADER, "has no examples"),
        ("concode", "concode/train.json", '{"nl": "cut', "train.json:1: expected a JSON object"),
        ("concode", "concode/train.json", '{"nl": 1, "code": "x"}', "expected a JSON object"),
        ("concode", "concode/train.json", '{"nl": "x", "code": ""}', "'code' is empty"),
    ],
)
def test_malformed_file_error_reports_location(write_data_file, name, file, text, message):
    write_data_file(file, text)
    with pytest.raises(GrapeError, match=re.escape(message)):
        read_split(name)


@pytest.mark.parametrize("name", EXPECTED_SIZES)
def test_real_splits_have_expected_sizes_and_round_trip(name, data_dir):
    dataset = load_benchmark(name)
    language = dataset.language

    def round_trips(program):
        try:
            rendered = language.render(language.parse(program))
            if language.kind == "generic":
                return rendered == program
            return language.tokenize(rendered) == language.tokenize(program)
        except ParseError:
            return False

    splits = {split: dataset.splits[split]() for split in EXPECTED_SIZES[name]}
    assert {split: len(examples) for split, examples in splits.items()} == EXPECTED_SIZES[name]
    programs = [example.program for examples in splits.values() for example in examples]
    sample = random.Random(0).sample(programs, 400)
    assert sum(map(round_trips, sample)) >= 0.995 * len(sample)

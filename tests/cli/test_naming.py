import json
import random
import shutil
from pathlib import Path

import pytest
from safetensors import safe_open

from grape_cli import Model
from grape_cli.languages.methods.names import NameLanguage, compute_expected_f1

SOURCES = {
    "java": "class A {{ int get{1}() {{ return {0}; }}\nvoid set{1}(int x) {{ {0} = x; }} }}",
    "python": "def get_{0}(self): return self.{0}\ndef set_{0}(self, x): self.{0} = x",
}
SUFFIXES = {"java": ".java", "python": ".py"}


def write_project(directory, language, count):
    Path(directory).mkdir(parents=True)
    rng = random.Random(directory)
    for number in range(count):
        field = "".join(rng.choices("abcdefgh", k=6))
        source = SOURCES[language].format(field, field.title())
        Path(directory, f"f{number}{SUFFIXES[language]}").write_text(source)


@pytest.mark.parametrize("language", SOURCES)
def test_names_are_learned_and_copy_unseen_words(grape, shop, language):
    write_project("train", language, 60)
    write_project("test", language, 5)
    Path("train", f"bad{SUFFIXES[language]}").write_text("} (")
    data = "--task", "naming", "--grammar", language, "--train", "train", "--test", "test"
    assert json.loads(grape("check", *data, "--json").out)["failed"] == 1
    settings = shop.build_set_options(
        steps=100, batch_size=16, learning_rate=0.01, min_word_count=3
    )
    trained = grape("train", *data, *settings, "--device", "cpu")
    assert trained.code == 0 and "skipped 1 files" in trained.err
    summary = grape("evaluate", "--predictions", "names.jsonl", "--json").json
    assert summary["metrics"] == {"f1": 100, "precision": 100, "recall": 100}
    rows = [json.loads(line) for line in Path("names.jsonl").read_text().splitlines()]
    assert len(rows) == 10 and all(row["gold"] == row["prediction"] for row in rows)
    shutil.move("test", "moved")
    assert grape("evaluate", "--test", "moved", "--json").json["score"] == 100

    Path("new").write_text(SOURCES[language].format("colour", "Unknown"))
    names = ["getColour", "setColour"] if language == "java" else ["get_colour", "set_colour"]
    lines = grape("predict", "new").out.splitlines()
    assert [line.split()[::3] for line in lines] == [["new:1:", names[0]], ["new:2:", names[1]]]

    assert grape("export", "out.safetensors").code == 0
    with safe_open("out.safetensors", "pt") as file:
        assert file.get_tensor("token_embeddings").equal(Model(device="cpu").embedding())
    symbol = "return_statement" if language == "java" else "Return"
    assert len(grape("neighbours", symbol, "--top", "3", "--json").json) == 3


def test_java_small_can_be_compared(grape, shop, monkeypatch, tmp_path):
    for split in "training", "validation", "test":
        write_project(f"java-small/{split}/project", "java", 4)
    monkeypatch.setenv("GRAPE_DATA", str(tmp_path))
    result = grape(
        "compare", "--dataset", "java-small", *shop.build_set_options(), "--seeds", "1", "--json"
    ).json
    assert (result["metric"], len(result["grape"]), len(result["lookup"])) == ("f1", 1, 1)


@pytest.mark.parametrize("snake_case", [False, True])
@pytest.mark.parametrize("words", [["get", "x", "y"], ["to", "日本", "語"], ["a"], ["is", "ßeta"]])
def test_printed_name_splits_into_the_same_words(words, snake_case):
    language, derivation = NameLanguage(snake_case), (len(words) - 1, *words)
    assert language.parse(language.render(derivation)) == derivation


def test_consensus_name_has_the_highest_expected_f1():
    expected_f1 = compute_expected_f1([("run", -1.0), ("getSize", -1.2), ("size", -1.3)])
    assert expected_f1[1] > expected_f1[2] > expected_f1[0]

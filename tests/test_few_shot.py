"""Learning from few pairs, and using rules that training never showed, through the commands."""

import contextlib
import json
import random
import shutil
from pathlib import Path

import pytest

import grape_cli
from grape_cli.training import resources

GRAMMAR = """
start: action device ("in" room)? | "status" device
action: "open" | "close" | "lock"
device: "door" | "window" | "garage" | "skylight"
room: "kitchen" | "bedroom" | "attic" | "cellar"
%ignore " "
"""
# No training pair has `skylight` or `cellar`, and `close` is always called "shut".
WORDS = {"open": "open", "close": "shut", "lock": "lock"}
SETTINGS = {"width": 48, "heads": 2, "steps": 200, "members": 1, "validations": 1, "preset": "cpu"}
SETTINGS |= {"encoder": "none", "reader_blocks": 1, "decoder_blocks": 1}


def generate_pairs(
    count, seed, devices=("door", "window", "garage"), rooms=("kitchen", "bedroom", "attic")
):
    rng, pairs = random.Random(seed), []
    for _ in range(count):
        action, device, room = rng.choice(list(WORDS)), rng.choice(devices), rng.choice(rooms)
        prefix = rng.choice(["please ", "can you ", ""])
        pairs.append(
            rng.choice(
                [
                    (f"{prefix}{WORDS[action]} the {device}", f"{action} {device}"),
                    (
                        f"{prefix}{WORDS[action]} the {room} {device}",
                        f"{action} {device} in {room}",
                    ),
                    (
                        f"{prefix}{WORDS[action]} the {room} {device}",
                        f"{action} {device} in {room}",
                    ),
                    (f"how is the {device}", f"status {device}"),
                ]
            )
        )
    return pairs


def write_pairs(path, pairs):
    Path(path).write_text("".join(f"{text}\t{program}\n" for text, program in pairs))
    return path


@pytest.fixture(scope="module")
def home_directory(tmp_path_factory):
    """A directory with the grammar, 32 pairs and their run."""
    directory = tmp_path_factory.mktemp("home")
    with contextlib.chdir(directory):
        Path("home.lark").write_text(GRAMMAR)
        write_pairs("train.tsv", generate_pairs(32, 0))
        grape_cli.train(
            grammar="home.lark", train="train.tsv", settings=SETTINGS, run="run", device="cpu"
        )
    return directory


@pytest.fixture
def score_pairs(grape, home_directory):
    def score(pairs, *options, run=home_directory / "run"):
        path = write_pairs("test.tsv", pairs)
        return grape("evaluate", "--run", run, "--test", path, "--json", *options).json["score"]

    return score


def write_edited_grammar(old, new):
    assert old in GRAMMAR
    Path("edited.lark").write_text(GRAMMAR.replace(old, new))
    return "--grammar", "edited.lark"


def test_every_pair_is_trained_on_and_unseen_rules_are_used(home_directory, score_pairs):
    assert json.loads((home_directory / "run/run.json").read_text())["splits"] == {
        "train": 32,
        "dev": 0,
    }
    assert score_pairs(generate_pairs(30, 1)) >= 90
    assert score_pairs(generate_pairs(30, 1, ["skylight"], ["cellar"])) >= 90


@pytest.mark.parametrize(
    ("old", "new", "pairs"),
    [
        ('"door" |', '"gate" | "door" |', generate_pairs(20, 2, ["gate"])),
        (
            '"attic" |',
            '"attic" | "guest_room" |',
            [("open the guest room door", "open door in guest_room")],
        ),
        (
            '"status" device',
            '"status" device | "calibrate" device',
            [("calibrate the door", "calibrate door")],
        ),
        (
            '("in" room)?',
            '(("in" | "near") room)?',
            [("open the door near the attic", "open door near attic")],
        ),
        ('("in" room)?', '("in" room)? "quietly"?', []),
    ],
    ids=["keyword", "two words", "rule with a slot", "new group", "new option"],
)
def test_edited_grammar_keeps_old_programs_and_uses_new_rules(score_pairs, old, new, pairs):
    options = write_edited_grammar(old, new)
    assert score_pairs(generate_pairs(30, 1), *options) >= score_pairs(generate_pairs(30, 1)) - 4
    assert not pairs or score_pairs(pairs, *options) >= 90


def test_removed_rule_is_never_predicted(grape, home_directory):
    options = write_edited_grammar('"door" | ', "")
    result = grape(
        "predict", "open the door", "--run", home_directory / "run", "--top", 20, *options
    )
    assert result.code == 0 and "open window" in result.out and "door" not in result.out


def test_unrelated_grammar_is_refused(grape, home_directory, shop):
    result = grape(
        "predict", "open the door", "--run", home_directory / "run", "--grammar", shop.grammar
    )
    assert result.code == 1 and "no rule in common" in result.err


def test_lexicon_applies_without_training(grape, home_directory):
    Path("lexicon.csv").write_text(
        "value,text\ncellar,basement\ngarage,car port\nsauna,steam room\n"
    )
    texts = "lock the basement door", "open the car port"
    result = grape("predict", *texts, "--run", home_directory / "run", "--lexicon", "lexicon.csv")
    assert result.out == "lock door in cellar\nopen garage\n"
    assert "lexicon.csv:4: 'sauna' is neither" in result.err
    model = grape_cli.Model(home_directory / "run", "cpu", lexicon="lexicon.csv")
    assert model.predict(texts[0]) == "lock door in cellar"


def test_run_keeps_a_lexicon_of_terminal_values(grape, shop):
    entries = [{"text": "spuds", "value": "potatoes"}, {"text": "a dozen", "value": "12"}]
    Path("lexicon.jsonl").write_text("".join(json.dumps(entry) + "\n" for entry in entries))
    options = shop.build_set_options(steps=150, dropout=0, learning_rate=0.01)
    assert grape("train", *shop.data_options, *options, "--lexicon", "lexicon.jsonl").code == 0
    Path("lexicon.jsonl").unlink()
    assert grape("predict", "get a dozen spuds").out == 'buy 12 x "potatoes"\n'


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("text\tvalue\nbasement\t \n", [], "lexicon.tsv:2: a lexicon entry needs both"),
        ("text\tprogram\nbasement\tcellar\n", [], "lacks the columns 'text' and 'value'"),
        ("cellar\tbasement\n", [], "lexicon.tsv:1: 'basement' is neither"),
        ("basement\tcellar\n", ["--embedding", "lookup"], "--lexicon needs"),
    ],
)
def test_invalid_lexicon_is_reported_before_training(
    grape, home_directory, content, options, message
):
    Path("lexicon.tsv").write_text(content)
    data_options = (
        "--grammar",
        home_directory / "home.lark",
        "--train",
        home_directory / "train.tsv",
    )
    result = grape("train", *data_options, "--lexicon", "lexicon.tsv", *options)
    assert result.code == 1 and message in result.err and not Path("runs").exists()


@pytest.mark.parametrize("has_old_pairs", [True, False])
def test_init_from_keeps_what_the_old_run_knew(grape, home_directory, score_pairs, has_old_pairs):
    shutil.copytree(home_directory, "base")
    if not has_old_pairs:
        Path("base/train.tsv").unlink()
    options = write_edited_grammar('"door" |', '"gate" | "door" |')
    new_pairs = [("open the gate", "open gate"), ("lock the gate", "lock gate")]
    settings = ["--set", "members=1", *(["--set", "steps=60"] if has_old_pairs else [])]
    result = grape(
        "train",
        *options,
        "--train",
        write_pairs("new.tsv", new_pairs),
        "--init-from",
        "base/run",
        "--run",
        "new",
        *settings,
    )
    assert result.code == 0 and ("cannot rehearse" in result.err) != has_old_pairs
    assert len(grape_cli.Model("new").run.manifest.replay) == has_old_pairs
    assert score_pairs(generate_pairs(30, 1), run="new") >= score_pairs(generate_pairs(30, 1)) - 4
    assert score_pairs(generate_pairs(20, 2, ["gate"]), run="new") >= 90


def test_cross_validation_scores_each_pair_with_a_model_that_never_saw_it(grape, shop):
    Path("words.lark").write_text('start: "a" | "b" | "c" | "d"')
    pairs = [("red", "a"), ("green", "b"), ("yellow", "c"), ("white", "d")] * 2
    options = shop.build_set_options(steps=30, learning_rate=0.01)
    assert (
        grape(
            "train", "--grammar", "words.lark", "--train", write_pairs("train.tsv", pairs), *options
        ).code
        == 0
    )
    assert grape("evaluate", "--test", "train.tsv", "--json").json["score"] == 100
    result = grape("evaluate", "--json", "--predictions", "predictions.jsonl")
    assert "Cross-validating" in result.err and result.json["split"] == "train in 4 folds"
    assert result.json["examples"] == 8 and result.json["score"] <= 50
    assert len(Path("predictions.jsonl").read_text().splitlines()) == 8
    assert "distinct texts, 4" in grape("evaluate", "--folds", 5).err


def test_check_suggests_programs_with_unused_rules_structures_first(grape, home_directory):
    options = write_edited_grammar(
        '"status" device', '"status" device | "every" NUMBER start\nNUMBER: /[0-9]+/'
    )
    suggestions = grape("check", *options, "--train", home_directory / "train.tsv", "--json").json[
        "suggestions"
    ]
    expected = ['start -> "every" NUMBER start', 'device -> "skylight"', 'room -> "cellar"']
    assert [x["rule"] for x in suggestions] == expected
    assert [
        x["program"].split()[index] for x, index in zip(suggestions, (0, 1, 3), strict=True)
    ] == ["every", "skylight", "cellar"]


def test_default_encoder_is_stored_in_the_run(grape, shop, encoder_directory, monkeypatch):
    monkeypatch.setattr(resources, "DEFAULT_ENCODER", str(encoder_directory))
    assert grape("train", *shop.data_options, "--set", "steps=4", "--set", "members=2").code == 0
    expected = grape("predict", "get 3 pens", "--top", 3).out
    shutil.rmtree(encoder_directory)
    assert grape("predict", "get 3 pens", "--top", 3).out == expected != ""
    assert grape_cli.Model().embedding.names is not None
    path = Path("runs/shop-001/encoder.safetensors")
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert "encoder.safetensors" in grape("predict", "get 3 pens").err


def test_training_continues_without_the_default_encoder_but_not_without_a_chosen_one(grape, shop):
    result = grape("train", *shop.data_options, "--set", "steps=2", "--set", "members=1")
    assert result.code == 0 and "Training without a pretrained encoder" in result.err
    assert grape_cli.Model().run.manifest.encoder is None
    assert grape("train", *shop.data_options, "--encoder", resources.DEFAULT_ENCODER).code == 1


def test_pretrained_encoder_links_synonyms_to_unseen_rules(
    grape, home_directory, pretrained_encoder_dir
):
    settings = SETTINGS | {"encoder": str(pretrained_encoder_dir), "steps": 60}
    model = grape_cli.train(
        grammar=home_directory / "home.lark", train=home_directory / "train.tsv", settings=settings
    )
    linker = model.task.featurizer.links.linker
    best_column = linker.link_words(["basement"]).scores.argmax()
    assert model.task.grammar.labels[linker.rule_ids[best_column]] == 'room -> "cellar"'
    assert "lock door in cellar" in dict(model.search(["lock the basement door"], top=3)[0])

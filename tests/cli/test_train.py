import json
from pathlib import Path

import pytest
import torch

from grape_cli import Model
from grape_cli.configs.settings import resolve_settings
from grape_cli.embeddings.table import load_run_embeddings
from grape_cli.storage.runs import Run


def test_unparsed_training_rows_are_reported(grape, shop):
    Path("train.tsv").write_text('get 3 tea\tbuy 3 x "tea"\nget tea\tbuy tea\n')
    data_options = "--grammar", shop.grammar, "--train", "train.tsv"
    result = grape("train", *data_options, *shop.build_set_options())
    assert result.code == 0 and "warning: 1 of 2 training programs" in result.err
    assert "train.tsv:2" in result.err


def test_vocabulary_comes_from_train_alone(grape, shop):
    Path("other.tsv").write_text('unheard of\tbuy 777 x "secret"\n')
    other_splits = "--dev", "other.tsv", "--test", "other.tsv"
    grape("train", *shop.data_options, *other_splits, *shop.build_set_options())
    stored = "".join(Path("runs/shop-001", x).read_text() for x in ("vocab.json", "grammar.json"))
    assert '"wrap"' in stored
    assert not any(f'"{word}' in stored for word in ("unheard", "777", "secret"))


def test_repeated_train_options_are_concatenated(grape, shop):
    Path("more.tsv").write_text('get 4 pears\tbuy 4 x "pears"\n')
    options = *shop.data_options, "--train", "more.tsv", *shop.build_set_options(holdout=0)
    assert grape("train", *options).code == 0
    assert Model().run.manifest.splits["train"] == len(shop.pairs) + 1


def test_repeated_config_files_are_layered(grape, shop):
    Path("a.yaml").write_text("beam: 3\nseed: 1")
    Path("b.yaml").write_text("seed: 2")
    configs = "--config", "a.yaml", "--config", "b.yaml"
    grape("train", *shop.data_options, *configs, *shop.build_set_options())
    settings = Model().run.settings
    assert (settings.beam, settings.seed) == (3, 2)


@pytest.mark.parametrize(
    "arguments",
    [
        ["train", "--dataset", "demo", "--dataset", "geo"],
        ["check", "--grammar=demo", "--grammar", "python"],
        ["export", "e.tsv", "--run", "a", "--run", "b"],
        ["build-graph", "demo", "-o", "a.dot", "--output", "b.dot"],
    ],
)
def test_repeated_single_value_option_is_refused(grape, arguments):
    result = grape(*arguments)
    assert result.code == 1 and "is given 2 times" in result.err


def test_grammar_alone_trains_every_rule(grape, shop):
    result = grape("train", "--grammar", shop.grammar, *shop.build_set_options())
    assert "structure rather than its use" in result.err
    embeddings = load_run_embeddings(Run(Path("runs/shop-001")))
    assert all(embeddings.drop_value_rules().counts)
    assert "cannot predict" in grape("predict", "get tea").err
    assert grape("evaluate", "--json").json["examples"] == 400


def test_long_programs_without_text_train_in_windows(grape, shop):
    Path("src").mkdir()
    for number in range(10):
        Path(f"src/m{number}.py").write_text("x = f(a, 1)\n" * (1 + 20 * number))
    options = "--grammar", "python", "--programs", "src"
    settings = shop.build_set_options(window=32, steps=40)
    assert grape("train", *options, *settings, "--json").json["dev_score"] > 60
    assert grape("evaluate", "--json").json["metrics"]["perplexity"] > 1


def test_init_from_keeps_weights_when_a_rule_is_added(grape, shop, shop_run):
    Path("more.lark").write_text(shop.grammar.read_text().replace("item: ", 'item: "any" | '))
    options = "--train", shop.train, "--test", shop.train, "--init-from", shop_run
    settings = "--set", "steps=1", "--set", "learning_rate=1e-9"
    assert grape("train", "--grammar", "more.lark", *options, *settings).code == 0
    assert grape("evaluate", "--json").json["score"] == 100
    base_layer, new_layer = Model(shop_run).embedding, Model().embedding
    for label, vector in zip(base_layer.labels, base_layer.ids.weight, strict=True):
        torch.testing.assert_close(new_layer.ids.weight[new_layer.labels.index(label)], vector)


def test_best_preset_multiplies_only_a_default_budget(grape, shop):
    options = *shop.data_options, "--preset", "best", "--set", "width=16", "--set", "steps=4"
    options += "--set", "linking=false", "--set", "validations=1"
    assert grape("train", *options, "--json").json["steps"] == 4
    assert grape("train", *options, "--set", "stretch=1.5", "--json").json["steps"] == 6
    assert len(Model().network.members) == 4
    assert resolve_settings([], {"preset": "best"}).budget_multiplier > 1
    assert grape("predict", "get 3 tea", "--min-confidence", 0).out.startswith("buy")


def test_train_share_limits_examples_and_vocabulary(grape, shop):
    assert grape("train", *shop.data_options, *shop.build_set_options(train_share=0.25)).code == 0
    model = Model()
    assert model.run.manifest.splits["train"] == 2
    words = model.task.featurizer.vocabulary.words
    assert sum(word in words for word in ("tea", "milk", "figs", "jam")) <= 2


def test_epochs_and_minutes_are_budgets(grape, shop):
    options = *shop.data_options, "--set", "width=16", "--set", "batch_size=4", "--json"
    assert grape("train", *options, "--epochs", "3").json["examples_seen"] == 24
    assert grape("train", *options, "--minutes", "0.001").json["steps"] < 100


def test_config_file_of_a_run_reproduces_it(grape, shop):
    data_options = *shop.data_options, "--device", "cpu"
    grape("train", *data_options, *shop.build_set_options(), "--run", "first")
    grape("train", *data_options, "--config", "first/config.yaml", "--run", "second")
    first, second = (json.loads(Path(x, "run.json").read_text()) for x in ("first", "second"))
    assert first["settings"] == second["settings"]
    assert (
        Path("first/model.safetensors").read_bytes()
        == Path("second/model.safetensors").read_bytes()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--set", "widht=3"], "Did you mean 'width'"),
        (["--set", "width=wide"], "width = 'wide'"),
        (["--set", "ensemble_size=2"], "unknown setting 'ensemble_size'"),
        (["--set", "heads=5"], "multiple of heads"),
        (["--epochs", "1", "--minutes", "1"], "one budget"),
        (["--epochs", "nan"], "epochs"),
        (["--preset", "papre"], "Did you mean 'paper'"),
        (["--device", "cuda:99"], "not available"),
        (["--config", "none.yaml"], "none.yaml"),
        (["--dataset", "demo"], "does not go with"),
        (["--init-from", "nowhere"], "not a run"),
    ],
)
def test_invalid_options_fail_before_training(grape, shop, options, message):
    result = grape("train", *shop.data_options, *options)
    assert result.code == 1 and message in result.err
    assert not list(Path().iterdir())

import json
import shutil
from pathlib import Path

import pytest

from grape_cli import Model


def read_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_moved_run_predicts_and_scores(grape, shop, shop_run):
    shutil.copytree(shop_run, "runs/moved")
    tokenize = Model("runs/moved").language.tokenize
    programs = grape("predict", stdin="".join(f"{text}\n" for text, _ in shop.pairs)).out
    assert [*map(tokenize, programs.splitlines())] == [tokenize(x) for _, x in shop.pairs]
    assert grape("evaluate", "--test", shop.train, "--json").json["score"] == 100


def test_predict_prints_one_output_for_each_input(grape, shop_run):
    lines = ["", "zzz qqq", "\ufeff\t", "получить 3 чая", "a\u2028b\x0cc", "get " * 2000]
    result = grape("predict", "--run", shop_run, "--json", stdin="\n".join(lines) + "\n")
    assert [row["text"] for row in read_json_lines(result.out)] == lines
    too_long = grape("predict", "--run", shop_run, "get " * 5000)
    assert too_long.code == 1 and "limit of 4,096" in too_long.err


def test_top_programs_are_distinct_and_sorted(grape, shop_run):
    result = grape("predict", "get 3 green tea", "--top", "4", "--run", shop_run, "--json")
    rows = read_json_lines(result.out)
    assert len({row["program"] for row in rows}) == 4
    log_probs = [row["log_prob"] for row in rows]
    assert log_probs == sorted(log_probs, reverse=True)


def test_unparsed_test_row_is_reported_and_counts_as_wrong(grape, shop, shop_run):
    rows = [*shop.pairs[:6], ("get 3 green tea", "buy ("), ("get 12 Milk", "sell")]
    rows += [(text, 'buy 0 x "no"') for text, _ in shop.pairs[:2]]
    Path("test.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows), "utf-8")
    options = "--run", shop_run, "--test", "test.tsv", "--predictions", "out.jsonl", "--json"
    result = grape("evaluate", *options)
    summary = result.json
    assert (summary["examples"], summary["unparsed"], summary["score"]) == (10, 2, 60)
    assert "test.tsv:7" in result.err
    assert summary["unseen"] == {"examples": 4, "accuracy": 0}
    assert summary["rare"] == {"examples": 4, "accuracy": 100}  # "2", a comma, a gift, a discount
    written = read_json_lines(Path("out.jsonl").read_text())
    assert [(row["text"], row["gold"]) for row in written] == rows
    assert [row["correct"] for row in written] == [True] * 6 + [False] * 4
    assert grape("evaluate", *options).code == 0
    assert "--force" in grape("evaluate", "--run", shop_run, "--predictions", "test.tsv").err


def test_repeated_test_options_are_concatenated(grape, shop, shop_run):
    options = "--run", shop_run, "--test", shop.train, "--test", shop.train, "--json"
    assert grape("evaluate", *options).json["examples"] == 2 * len(shop.pairs)


def test_programs_that_do_not_parse_stay_in_the_denominator(grape, shop):
    for directory in "good", "bad":
        Path(directory).mkdir()
    Path("good/a.py").write_text("x = f(1)\n")
    for name in "abc":
        Path(f"bad/{name}.py").write_text('print "old"\n')
    grape("train", "--grammar", "python", "--programs", "good", *shop.build_set_options(steps=30))
    good_score = grape("evaluate", "--test", "good", "--json").json["score"]
    mixed = grape("evaluate", "--test", "good", "--test", "bad", "--json")
    assert (mixed.json["examples"], mixed.json["unparsed"]) == (4, 3)
    assert good_score > 50 and mixed.json["score"] == pytest.approx(good_score / 4)
    assert all(f"{name}.py" in mixed.err for name in "abc")
    bad = grape("evaluate", "--test", "bad")
    assert bad.code == 1 and "none of the 3 programs parses" in bad.err


def test_grammar_errors_need_a_model_without_the_mask(grape, shop, shop_run):
    assert "grammar_mask=false" in grape("evaluate", "--run", shop_run, "--grammar-errors").err
    settings = shop.build_set_options(grammar_mask=False)
    grape("train", *shop.data_options, "--test", shop.train, *settings)
    metrics = grape("evaluate", "--grammar-errors", "--json").json["metrics"]
    top1, top3, top5 = (metrics[f"grammar_error_top{k}"] for k in (1, 3, 5))
    assert 0 < top1 <= top3 <= top5 <= 100


def test_overlong_test_row_is_reported_and_counts_as_wrong(grape, shop, shop_run):
    rows = [*shop.pairs[:2], ("get " * 5000, 'buy 1 x "a"'), ("who won the cup", 'buy 1 x "a"')]
    Path("test.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in rows), "utf-8")
    options = "--run", shop_run, "--test", "test.tsv", "--predictions", "out.jsonl"
    result = grape("evaluate", *options, "--json", "--plot", "coverage.html")
    assert result.json["score"] == 50 and "test.tsv:3: 5,000 words" in result.err
    answered = result.json["answered"]
    assert (answered["coverage"], answered["accuracy"]) == (50, 100)
    curve = [(x["coverage"], round(x["accuracy"])) for x in result.json["coverage_curve"]]
    assert curve == [(25, 100), (50, 100), (75, 67), (100, 50)]
    written = read_json_lines(Path("out.jsonl").read_text())
    assert (written[2]["prediction"], written[2]["confidence"]) == (None, 0)
    assert written[3]["prediction"].startswith("buy") and written[3]["confidence"] < 0.02
    assert "Accuracy against coverage" in Path("coverage.html").read_text()
    assert "Accuracy when answered  100.00" in grape("evaluate", *options, "--plot", "c.svg").out
    assert "coverage (% answered)" in Path("c.svg").read_text()


def test_user_metric_is_the_headline_score(grape, shop_run):
    Path("shop_metrics.py").write_text(
        "def has_gift(prediction, reference): return 'gift' in prediction\n"
        "def count(prediction, reference): return 7\n"
        "def unary(program): return True\n"
    )
    summary = grape("evaluate", "--run", shop_run, "--json", "--metric", "shop_metrics:has_gift")
    assert summary.json["metrics"] == {"shop_metrics:has_gift": 25, "exact": 100}
    assert summary.json["score"] == 25
    for reference, message in [
        ("shop_metrics:count", "returned 7 for"),
        ("shop_metrics:unary", "expected a function of (prediction, reference)"),
        ("shop_metrics:missing", "has no attribute 'missing'"),
        ("no_such_module:f", "No module named"),
        ("exatc", "Did you mean 'exact'"),
    ]:
        result = grape("evaluate", "--run", shop_run, "--metric", reference)
        assert result.code == 1 and message in result.err

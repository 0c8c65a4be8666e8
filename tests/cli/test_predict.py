import json
import os
import sys
from pathlib import Path

import pytest

from grape_cli import GrapeError, Model
from grape_cli.cli.streams import read_line_batches
from grape_cli.inference import DEFAULT_MIN_CONFIDENCE

OFF_TOPIC = "what is the weather in Paris"


def read_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_abstention_keeps_its_line_and_gives_the_reason(grape, shop_run):
    stdin = f"get 12 Milk\n{OFF_TOPIC}\n\nget 2.5 jam\nwrap 4 red roses\n"
    result = grape("predict", "--run", shop_run, stdin=stdin)
    assert (result.code, result.out) == (0, 'buy 12 x "Milk"\n\n\n\nbuy gift(4 x "red roses")\n')
    assert "line 2: no answer: the text is unlike the training texts" in result.err
    assert "line 3: no answer: the text has no words" in result.err
    assert "line 4: no answer: the best program loses" in result.err


def test_min_confidence_sets_the_threshold(grape, shop_run):
    def predict(*options):
        texts = "get 12 Milk", OFF_TOPIC, " "
        return read_json_lines(grape("predict", *texts, "--run", shop_run, "--json", *options).out)

    rows = predict()
    assert [row["program"] for row in rows] == ['buy 12 x "Milk"', None, None]
    assert 1 > rows[0]["confidence"] > 0.5 and rows[1]["confidence"] < DEFAULT_MIN_CONFIDENCE
    rows = predict("--min-confidence", 0)
    assert [row["program"] is None for row in rows] == [False, False, True]
    assert "unlike" in rows[1]["reason"]
    assert "is below 1" in predict("--min-confidence", 1)[0]["reason"]


def test_top_labels_its_numbers(grape, shop_run):
    lines = grape("predict", "get 12 Milk", "--top", 2, "--run", shop_run).out.splitlines()
    assert [line.split()[:4:2] for line in lines] == [["confidence", "log-probability"]] * 2 + [[]]


def test_unreadable_lines_neither_end_nor_shift_the_stream(grape, shop_run):
    bad_lines = [b"\xff\xfe", b"get " * 5000, b"x" * 3_000_000]
    stdin = b"".join(b"get 12 Milk\r\n" + line + b"\n" for line in bad_lines) + b"get 12 Milk"
    result = grape("predict", "--run", shop_run, stdin=b"\xef\xbb\xbf" + stdin)
    assert (result.code, result.out) == (0, "\n\n".join(['buy 12 x "Milk"'] * 4) + "\n")
    for message in "line 2: no answer: not UTF-8", "line 4: no answer: 5,000 words", "line 6: no":
        assert message in result.err
    assert grape("predict", "--run", shop_run, stdin=b"\xff\n").code == 1


def test_waiting_lines_are_yielded_before_the_pipe_closes():
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb") as reader, open(write_descriptor, "wb", 0) as writer:
        batches = read_line_batches(reader)
        writer.write("a\nb\nc é".encode()[:-1])
        assert [line.text for line in next(batches)] == ["a", "b"]
        writer.write("é\n".encode()[1:])
        assert next(batches) == [("c é", None)]


def test_each_batch_is_flushed_before_the_next_is_read(grape, shop_run, monkeypatch):
    events = []

    def read_single_lines(stream):
        monkeypatch.setattr(sys.stdout, "flush", lambda: events.append("flush"))
        for batch in read_line_batches(stream):
            for line in batch:
                events.append("read")
                yield [line]

    monkeypatch.setattr("grape_cli.cli.answers.read_line_batches", read_single_lines)
    grape("predict", "--run", shop_run, stdin="get 12 Milk\n" * 2)
    assert events[:4] == ["read", "flush"] * 2


def test_validator_drops_candidates_and_keeps_results_on_standard_output(grape, shop_run):
    Path("shop_validators.py").write_text(
        "def lacks_milk(program):\n"
        "    print('checking')\n"
        "    assert 'Milk' not in program\n"
        "    return True\n"
        "def reject(program): return False\n"
    )
    options = "get 12 Milk", "--run", shop_run, "--json", "--min-confidence", 0, "--validator"
    result = grape("predict", *options, "shop_validators:lacks_milk")
    assert "Milk" not in result.json["program"] and "raised AssertionError" in result.err
    row = grape("predict", *options, "shop_validators:reject", "--beam", 1).json
    assert row["program"] is None and "validator rejected" in row["reason"]


def test_predictions_unpack_as_pairs_and_have_confidences(shop_run):
    model = Model(shop_run, "cpu")
    (predictions,) = model.search(["get 12 Milk"], top=4)
    assert dict(predictions)['buy 12 x "Milk"'] == predictions[0].log_prob
    confidences = [prediction.confidence for prediction in predictions]
    assert confidences == sorted(confidences, reverse=True) and sum(confidences) <= 1
    assert model.predict(OFF_TOPIC) is None and model.predict(OFF_TOPIC, min_confidence=0)
    assert model.search([OFF_TOPIC])[0][0].confidence < DEFAULT_MIN_CONFIDENCE
    with pytest.raises(GrapeError, match="limit of 4,096"):
        model.predict("get " * 5000)


def test_fallback_program_is_marked(shop_run, monkeypatch):
    model = Model(shop_run, "cpu")
    monkeypatch.setattr("grape_cli.inference.prediction._is_valid", lambda *_: False)
    (answer,) = model.answer(["get 12 Milk"])
    assert answer[:3] == (None, 0, "search found no program that parses")
    assert [prediction.confidence for prediction in answer.candidates] == [0]


def test_predictions_follow_changes_to_the_embedding(shop_run):
    model = Model(shop_run, "cpu")
    before = model.search(["get 12 Milk"])
    model.embedding.ids.weight.detach().mul_(-1)
    assert model.search(["get 12 Milk"]) != before


@pytest.mark.parametrize("name", ["format-1/pairs", "format-2", "format-3"])
def test_stored_run_abstains_on_off_topic_text(name):
    model = Model(Path(__file__).parents[1] / "stored" / name, "cpu")
    assert model.predict("what a lovely day for a walk") is None
    assert model.predict("start timers z" if name == "format-3" else "call g with x")

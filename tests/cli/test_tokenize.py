import gzip
import json
import os
from itertools import count, islice
from pathlib import Path

import pytest

from grape_cli import RuleTokenizer
from grape_cli.core import parallel
from grape_cli.tokenizer import corpus

PYTHON_OPTIONS = ("--grammar", "python", "-o", "ids.jsonl")


def read_rows():
    return list(map(json.loads, Path("ids.jsonl").read_text().splitlines()))


@pytest.fixture
def two_workers(monkeypatch):
    monkeypatch.setattr(parallel, "MAX_SERIAL_SECONDS", 0)
    monkeypatch.setattr(parallel, "count_workers", lambda: 2)
    monkeypatch.setattr(corpus, "_BATCH_CHARACTERS", 50)


def test_workers_keep_input_order_and_report_failures(grape, two_workers):
    programs = [f"x = {index}" if index != 70 else "x = (" for index in range(100)]
    content = "".join(json.dumps({"program": program}) + "\n" for program in programs)
    Path("in.jsonl.gz").write_bytes(gzip.compress(content.encode()))
    result = grape("tokenize", "--programs", "in.jsonl.gz", *PYTHON_OPTIONS)
    assert result.code == 1 and "in.jsonl.gz:71: column 5" in result.err
    tokenizer = RuleTokenizer.from_grammar("python")
    assert [(row["origin"], tokenizer.decode(row["ids"])) for row in read_rows()] == [
        (f"in.jsonl.gz:{index + 1}", program)
        for index, program in enumerate(programs)
        if index != 70
    ]


def test_directory_is_sorted_and_unreadable_file_is_listed(grape):
    Path("src").mkdir()
    files = {"b.py": b"# coding: latin-1\n'\xe9'", "a.py": b"", "c.py": b"'\xe9'"}
    for name, content in files.items():
        Path("src", name).write_bytes(content)
    summary = grape(
        "tokenize", "--programs", "src", *PYTHON_OPTIONS, "--allow-failures", "--json"
    ).json
    assert [failure["origin"] for failure in summary["failures"]] == ["src/c.py"]
    assert [row["origin"] for row in read_rows()] == ["src/a.py", "src/b.py"]


def test_run_export_and_saved_tokenizer_give_equal_ids(grape, shop_run):
    Path("in.txt").write_text(program := 'buy 2 x "kale"')
    grape("export", "rules.safetensors", "--run", shop_run)
    tokenizer = RuleTokenizer.from_run(shop_run)
    tokenizer.save("tokenizer.json")
    for source in (
        ("--run", shop_run),
        ("--from", "rules.safetensors"),
        ("--from", "tokenizer.json"),
    ):
        assert grape("tokenize", "--programs", "in.txt", *source, "-o", "ids.jsonl").code == 0
        assert read_rows() == [{"origin": "in.txt:1", "ids": tokenizer.encode(program)}]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b'{"program": "a"}\n{"program"', (), "in.jsonl:2: column 11: not JSON"),
        (b'{"program": "a"}\n\xff', (), "in.jsonl:2: not UTF-8"),
        (b'{"program": "("}', (), "no program parses"),
        (b"\n", (), "contains no programs"),
        (b'{"program": "a"}', ("--run", "run"), "only one of"),
    ],
)
def test_error_keeps_previous_output(grape, content, options, message):
    Path("in.jsonl").write_bytes(content)
    Path("ids.jsonl").write_text('{"origin": "old", "ids": []}\n')
    result = grape("tokenize", "--programs", "in.jsonl", *PYTHON_OPTIONS, *options)
    assert result.code == 1 and message in result.err
    assert read_rows() == [{"origin": "old", "ids": []}]
    assert sorted(os.listdir()) == ["ids.jsonl", "in.jsonl"]


def test_input_file_is_never_replaced(grape):
    Path("ids.jsonl").write_text('{"program": "a"}')
    result = grape("tokenize", "--programs", "ids.jsonl", *PYTHON_OPTIONS, "--force")
    assert result.code == 1 and read_rows() == [{"program": "a"}]


def test_parallel_imap_reads_a_bounded_number_of_items_ahead(two_workers):
    items = count()
    assert list(islice(parallel.parallel_imap(str, items), 50)) == list(map(str, range(50)))
    assert next(items) < 70


def test_parallel_imap_recovers_from_a_killed_worker(two_workers):
    parent_id = os.getpid()

    def exit_in_worker(item):
        return os._exit(1) if item == 20 and os.getpid() != parent_id else item

    assert list(parallel.parallel_imap(exit_in_worker, range(60))) == list(range(60))

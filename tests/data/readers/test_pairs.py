import csv
import datetime
import gzip
import io
import json
import random

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.core.errors import GrapeError
from grape_cli.data.readers.pairs import read_pairs, read_parallel_files

PAIRS = [("agent 007", "007"), ("NA", "NA"), ("grüße 世界", "f(1)")]


@pytest.fixture(scope="module")
def parse_pairs(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pairs")

    def write_and_read(name, text):
        data = text.encode()
        (directory / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)
        return [(example.text, example.program) for example in read_pairs(directory / name)]

    return write_and_read


def format_pairs(pattern):
    return "".join(pattern.format(*pair) + "\n" for pair in PAIRS)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.tsv", format_pairs("{}\t{}")),
        ("a.tsv.gz", format_pairs("{}\t{}\textra")),
        ("a.tsv", "\ufeff" + ("Text\tProgram\n" + format_pairs("{}\t{}\n")).replace("\n", "\r\n")),
        ("a.csv", format_pairs("{},{}")),
        ("a.csv", "My pairs;;\n\nid;PROGRAM;text\n" + format_pairs("1;{1};{0}") + ";;\n"),
        ("a.csv", '"text","program"\n' + format_pairs('"{}","{}"')),
        ("a.jsonl", "\ufeff" + format_pairs('{{"program": "{1}", "text": "{0}", "id": 1}}\r\n')),
        ("a.json", json.dumps([{"Text": x, "program": y} for x, y in PAIRS], indent=2)),
        ("a.json", json.dumps(PAIRS)),
        ("a.txt", json.dumps([{"text": x, "program": y} for x, y in PAIRS])),
        ("a.csv", "text,program\nagent 007,007\n\ufeffprogram,text\nNA,NA\nf(1),grüße 世界"),
    ],
)
def test_equivalent_formats_give_same_pairs(parse_pairs, name, text):
    assert parse_pairs(name, text) == PAIRS


def test_unbalanced_quotes_do_not_merge_tsv_rows(parse_pairs):
    rows = [("a", '"'), ("b", "x"), ("c", 'y"'), ('"d', '"z"')]
    assert parse_pairs("a.tsv", "".join(f"{text}\t{program}\n" for text, program in rows)) == rows


def test_tsv_preserves_quotes_in_program(parse_pairs):
    assert parse_pairs("a.tsv", 'say hi\t"hi"\nsay x\tx\n') == [("say hi", '"hi"'), ("say x", "x")]


@given(st.lists(st.text("a\"',;\t\n\\ é", min_size=1).map("f{}x".format), min_size=1, max_size=4))
def test_programs_round_trip_through_csv_and_json_lines(parse_pairs, programs):
    rows, table = [("say it", program) for program in programs], io.StringIO()
    csv.writer(table).writerows([("text", "program"), *rows])
    assert parse_pairs("a.csv", table.getvalue()) == rows
    records = "".join(
        json.dumps({"text": text, "program": program}) + "\n" for text, program in rows
    )
    assert parse_pairs("a.jsonl", records) == rows


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.tsv", "a\tb\nc\n", "a.tsv:2: expected a text and a program"),
        ("a.tsv", "question\tsql\na\tb\n", "a.tsv:1: this looks like a header"),
        ("a.csv", "text,program\na,f(1,2)\n", "a.csv:2: 3 columns"),
        ("a.csv", 'text,program\na,"b\nc,d\n', "a.csv:2: a quoted value is not closed"),
        ("a.jsonl", '{"text": "a", "program": "b"}\n{"text": "a"}', "a.jsonl:2: no field"),
        ("a.jsonl", "\n", "contains no examples"),
        ("a.tsv", "instruction\tresponse\nset x\tx = 1\n", "a.tsv:1: .* --text-column"),
        ("a.csv", "question,cypher\nthe total,sum(price)\n", "a.csv:1: this looks like a header"),
        ("a.tsv", "Anfrage\tLösung\nset x\tx = 1\n", "a.tsv:1: this looks like a header"),
        ("a.csv", "get 3, please,buy 3\nget 4, thanks,buy 4\n", "a.csv:1: 3 columns"),
        ("a.csv", "text,program,note\na,f(),\nb, c,f(),\n", "a.csv:3: 4 columns"),
        ("a.json", '[{"text": "a", "program": "b"},\n{"text": "a"}]', "a.json:item 2: no field"),
        ("a.json", '[{"text": "a", "program": "b"},\n{"text"}]', "a.json:2: column 8: not JSON"),
        ("a.json", '[{"text": "a", "program": NaN}]', "'program' must be a string"),
        ("a.xlsx", "text\tprogram\n", "a.xlsx: not a readable workbook"),
        ("a.parquet", "text\tprogram\n", "a.parquet: not a readable Parquet file"),
    ],
)
def test_errors_report_line_number(parse_pairs, name, text, message):
    with pytest.raises(GrapeError, match=message):
        parse_pairs(name, text)


@pytest.mark.parametrize("name", ["a.tsv", "a.csv", "a.jsonl"])
def test_random_input_gives_pairs_or_error_with_file_name(parse_pairs, name):
    rng, outcomes = random.Random(0), set()
    fragments = [
        *'\t\t,,;""\n\n\r\0 {}[:\\',
        "text",
        "program",
        "a",
        '{"text": "a", "program": "b"}',
    ]
    for _ in range(500):
        try:
            outcomes.add(
                bool(parse_pairs(name, "".join(rng.choices(fragments, k=rng.randint(0, 12)))))
            )
        except GrapeError as error:
            outcomes.add(name in str(error))
    assert outcomes == {True}


def test_parallel_files_require_equal_line_counts(tmp_path):
    (text_path := tmp_path / "t").write_text("a\nb\n")
    (programs_path := tmp_path / "p").write_text("1\n2")
    examples = read_parallel_files(text_path, programs_path)
    assert [example.program for example in examples] == ["1", "2"]
    programs_path.write_text("1\n")
    with pytest.raises(GrapeError, match="has 2 lines but"):
        read_parallel_files(text_path, programs_path)


@pytest.mark.parametrize("first_row", ["start again\trestart\nend\tquit", "list all\tlist"])
def test_first_row_of_keywords_is_data(parse_pairs, first_row):
    assert parse_pairs("a.tsv", f"{first_row}\nadd x\tadd(x)\n")[0][0] == first_row.split("\t")[0]


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


def test_workbook_is_read_from_sheet_with_header(tmp_path):
    rows = [["My pairs"], [], [None, "Query", "Question", "Added"], [None, 7, "seven"]]
    rows += [[None, "f(\n1)", "call", datetime.date(2020, 1, 2)], [None, "007", 0.1]]
    path = write_workbook(tmp_path / "a.xlsx", notes=[["Read", "me"]], pairs=rows)
    assert [example[:3] for example in read_pairs(path, ("question", "query"))] == [
        ("seven", "7", f"{path}:4"),
        ("call", "f(\n1)", f"{path}:5"),
        ("0.1", "007", f"{path}:6"),
    ]


def test_ambiguous_workbooks_are_rejected(tmp_path):
    rows = [["text", "program"], ["half", datetime.date(2020, 1, 2)]]
    with pytest.raises(GrapeError, match=r"a.xlsx:2: the cell 2020-01-02 is stored as a date"):
        read_pairs(write_workbook(tmp_path / "a.xlsx", train=rows))
    with pytest.raises(GrapeError, match="the sheets 'train', 'test' all have data"):
        read_pairs(write_workbook(tmp_path / "a.xlsx", train=rows, test=rows))


def test_parquet_columns_are_selected_by_name(tmp_path):
    rows = [{"id": 1, "SQL": program, "question": text} for text, program in PAIRS]
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(rows), path := tmp_path / "a.parquet")
    assert [example[:2] for example in read_pairs(path, ("question", "sql"))] == PAIRS
    with pytest.raises(GrapeError, match=r"no field 'text'\. Its fields are: id, SQL, question"):
        read_pairs(path)


def test_unicode_text_from_excel_is_read(tmp_path):
    (path := tmp_path / "a.txt").write_text(format_pairs("{}\t{}"), "utf-16")
    assert [example[:2] for example in read_pairs(path)] == PAIRS

import json
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import networkx
import pytest

from grape_cli.reports import graph_files

CALCULATOR_GRAMMAR = """start: expr
expr: expr "+" term | term
term: term "*" atom | atom
atom: NUMBER | "(" expr ")"
NUMBER: /[0-9]+/
"""
SPECIAL_CHARACTER_GRAMMAR = (
    r'start: "</script>" | "[/bold]" | "\\N&lt;\"" | "\x1b[31m" | "{{data}}" | "日本" start'
)


@pytest.fixture
def build_graph(grape):
    def run_command(text, *options):
        Path("g.lark").write_text(text + "\n", "utf-8")
        return grape("build-graph", "g.lark", *options)

    return run_command


def test_json_contains_rules_and_edge_count(build_graph):
    graph = build_graph(CALCULATOR_GRAMMAR, "--json").json
    assert (graph["start"], graph["defined"]) == ("start", ["start", "expr", "term", "atom"])
    label = 'expr -> expr "+" term'
    assert graph["rules"][1] == {
        "id": 1,
        "lhs": "expr",
        "rhs": ["expr", '"+"', "term"],
        "label": label,
    }
    assert graph["edges"] == 2 + 4 + 2 + 4 + 2 + 0 + 2
    merged = build_graph(CALCULATOR_GRAMMAR, "--tokens", "--json").json
    assert [node["label"] for node in merged["rules"]] == graph["defined"]
    assert merged["edges"] == 6


def test_problems_are_listed_with_line_numbers(build_graph):
    text = 'start: a | facter\na: "x" a\nb: "y"+\nfactor: "z"'
    graph = build_graph(text, "--json").json
    problems = graph["undefined"], graph["unreachable"], graph["unproductive"]
    assert problems == (["facter"], ["b", "factor"], ["a"])
    result = build_graph(text)
    assert result.code == 0
    for line in ("g.lark:1: facter (did you mean 'factor'?)", "g.lark:3: b", "g.lark:2: a"):
        assert f"{line}\n" in result.out


def test_templates_are_reported_by_source_name(build_graph):
    text = 'start: pair{"a"} pair{"b"} | loop{"c"}\npair{x}: x x\nloop{x}: x loop{x}\nidle{x}: x'
    graph = build_graph(text, "--json", "--symbol", "pair").json
    assert (graph["unreachable"], graph["unproductive"]) == (["idle"], ["loop"])
    assert len(graph["focus"]) == 2
    assert "g.lark:3: loop\n" in build_graph(text).out


def test_neighbourhood_of_symbol_rule_or_terminal(build_graph):
    def query_neighbourhood(*options):
        graph = build_graph(CALCULATOR_GRAMMAR, "--json", *options).json
        return graph["focus"], graph["parents"], graph["children"]

    assert query_neighbourhood("--symbol", "atom") == ([5, 6], [[3, 4]], [[1, 2]])
    assert query_neighbourhood("--symbol", "start", "--depth", 2) == ([0], [], [[1, 2], [3, 4]])
    assert (
        query_neighbourhood("--rule", "NUMBER")
        == query_neighbourhood("--rule", 5)
        == ([5], [[3, 4]], [])
    )
    assert query_neighbourhood("--symbol", "+") == ([], [[1]], [])
    assert (
        "Parents (2)\n      3  term ->" in build_graph(CALCULATOR_GRAMMAR, "--symbol", "atom").out
    )


def test_paths_and_recursive_groups(build_graph):
    graph = build_graph(
        CALCULATOR_GRAMMAR, "--path", "start", "NUMBER", "--recursive", "--json"
    ).json
    assert (graph["path"], graph["recursive"]) == ([0, 1, 3, 5], [["expr", "term", "atom"]])
    assert "No path" in build_graph(CALCULATOR_GRAMMAR, "--path", "atom", "start").out
    assert build_graph('start: "a"*', "--recursive").out == "0 recursive groups\n"


def test_long_lists_are_truncated_without_all_flag(build_graph):
    text = "start: " + " | ".join(f'"k{n}"' for n in range(50))
    assert "20 more" in build_graph(text, "--symbol", "start").out
    assert '"k49"' in build_graph(text, "--symbol", "start", "--all").out


@pytest.mark.parametrize("options", [(), ("--tokens",), ("--symbol", "start")])
def test_output_formats_contain_same_graph(build_graph, options):
    for name in ("g.json", "g.graphml", "g.dot"):
        printed = build_graph(CALCULATOR_GRAMMAR, "-o", name, "--json", *options).json
    labels = {rule["id"]: rule["label"] for rule in printed["rules"]}
    edges = sorted(map(tuple, json.loads(Path("g.json").read_text())["edge_list"]))
    assert len(edges) == printed["edges"] > 0
    graph = networkx.read_graphml("g.graphml", node_type=int)
    assert (dict(graph.nodes(data="label")), sorted(graph.edges)) == (labels, edges)
    assert all(f"  {parent} -> {child};" in Path("g.dot").read_text() for parent, child in edges)


def test_special_characters_in_terminals_are_escaped(build_graph):
    labels = [
        rule["label"]
        for rule in build_graph(SPECIAL_CHARACTER_GRAMMAR, "--json", "-o", "g.graphml").json[
            "rules"
        ]
    ]
    assert [label for _, label in networkx.read_graphml("g.graphml").nodes(data="label")] == labels
    output = build_graph(SPECIAL_CHARACTER_GRAMMAR, "--symbol", "start", "-o", "g.html").out
    assert all(label in output for label in labels) and "\x1b" not in output
    data = Path("g.html").read_text("utf-8").split('type="application/json">')[1].split("<")[0]
    assert [f"start -> {rule[2]}" for rule in json.loads(data)["rules"]] == labels


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_graphviz_renders_labels_verbatim(build_graph):
    labels = [
        rule["label"]
        for rule in build_graph(SPECIAL_CHARACTER_GRAMMAR, "--json", "-o", "g.dot").json["rules"]
    ]
    svg = ElementTree.fromstring(subprocess.check_output(["dot", "-Tsvg", "g.dot"]))
    assert sorted(text.text for text in svg.iterfind(".//{*}text")) == sorted(labels)


@pytest.mark.parametrize("name", ["g.json", "g.dot", "g.graphml", "g.html"])
def test_only_previous_output_is_overwritten_without_force(build_graph, name):
    Path(name).write_text("notes")
    assert "--force" in build_graph(CALCULATOR_GRAMMAR, "-o", name).err
    assert Path(name).read_text() == "notes"
    assert build_graph(CALCULATOR_GRAMMAR, "-o", name, "--force").code == 0
    assert build_graph(SPECIAL_CHARACTER_GRAMMAR, "-o", name).code == 0


def test_edge_limit_applies_only_to_formats_that_list_edges(build_graph, monkeypatch):
    monkeypatch.setattr(graph_files, "MAX_EDGE_COUNT", 10)
    assert "16 edges are more than the limit" in build_graph(CALCULATOR_GRAMMAR, "-o", "g.dot").err
    assert not Path("g.dot").exists()
    assert build_graph(CALCULATOR_GRAMMAR, "-o", "g.html").code == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--symbol", "trem"), "Did you mean 'term'?"),
        (("--path", "start", "atm"), "Did you mean 'atom'?"),
        (("--rule", "99"), "from 0 to 6"),
        (("--depth", "2"), "--depth needs"),
        (("--run", "runs"), "not both"),
        (("-o", "g.pdf"), ".graphml"),
        (("-o", "missing/g.dot"), "does not exist"),
    ],
)
def test_invalid_options_exit_with_error_message(build_graph, options, message):
    result = build_graph(CALCULATOR_GRAMMAR, *options)
    assert (result.code, result.out) == (1, "")
    assert message in result.err

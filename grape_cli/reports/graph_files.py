"""A graph as JSON, DOT, GraphML or an HTML page."""

import html
import json
import textwrap
from collections.abc import Callable, Iterator

from grape_cli.core.errors import GrapeError
from grape_cli.core.formatting import escape_unprintable
from grape_cli.reports.graph_report import PROBLEM_TITLES, GraphReport
from grape_cli.reports.page import render_page

GENERATOR = "grape build-graph"
# Edges can grow with the square of the rules, and three of the formats list each one.
MAX_EDGE_COUNT = 5_000_000


def is_graph_file(head: bytes) -> bool:
    return f'"{GENERATOR}"'.encode() in head[:200]


def _iterate_limited_edges(report: GraphReport) -> Iterator[tuple[int, int]]:
    if report.edge_count > MAX_EDGE_COUNT:
        raise GrapeError(
            f"{report.edge_count:,} edges are more than the limit of {MAX_EDGE_COUNT:,} for this "
            "file format. Narrow the graph with --symbol or --tokens, or write an .html page."
        )
    return report.iterate_edges()


def render_json(report: GraphReport) -> str:
    content = {
        "generator": GENERATOR,
        **report.serialize(),
        "edge_list": list(_iterate_limited_edges(report)),
    }
    return json.dumps(content) + "\n"


def _quote_dot_string(text: str) -> str:
    # Graphviz also expands entities such as "&lt;", and older versions cap a string's length.
    chunks = textwrap.wrap(escape_unprintable(text), 2000, drop_whitespace=False)
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return " + ".join(f'"{chunk.translate(escapes)}"' for chunk in chunks)


def render_dot(report: GraphReport) -> str:
    edges, labels = _iterate_limited_edges(report), report.graph.labels
    focus = set(report.neighbourhood.focus if report.neighbourhood else ())
    lines = ["digraph grammar {", f'  comment="{GENERATOR}";', "  rankdir=LR;"]
    lines.append('  node [shape=box, fontname="Helvetica"];')
    for node in report.nodes:
        style = ', style=filled, fillcolor="#ebe2fb"' if node in focus else ""
        lines.append(f"  {node} [label={_quote_dot_string(labels[node])}{style}];")
    lines += (f"  {parent} -> {child};" for parent, child in edges)
    return "\n".join([*lines, "}\n"])


def render_graphml(report: GraphReport) -> str:
    edges, graph = _iterate_limited_edges(report), report.graph
    fields = {"label": graph.labels, "lhs": graph.heads}
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        f'<!-- generator="{GENERATOR}" -->',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns">',
        *(f'<key id="{key}" for="node" attr.name="{key}" attr.type="string"/>' for key in fields),
        '<graph edgedefault="directed">',
    ]
    for node in report.nodes:
        values = {
            key: html.escape(escape_unprintable(texts[node]), False)
            for key, texts in fields.items()
        }
        data = "".join(f'<data key="{key}">{value}</data>' for key, value in values.items())
        lines.append(f'<node id="{node}">{data}</node>')
    lines += (f'<edge source="{parent}" target="{child}"/>' for parent, child in edges)
    return "\n".join([*lines, "</graph>", "</graphml>\n"])


def render_html(report: GraphReport) -> str:
    graph, grammar, neighbourhood = report.graph, report.graph.grammar, report.neighbourhood
    roots = neighbourhood.symbols if neighbourhood else [grammar.start]
    symbol_ids = {symbol: index for index, symbol in enumerate(roots)}
    drawn_symbols = {*roots, *grammar.rule_ids_by_lhs, *grammar.undefined}
    rules = []
    for rule_id in (rule_id for node in report.nodes for rule_id in graph.rule_ids_by_node[node]):
        lhs, rhs = grammar.rules[rule_id]
        used_symbols = [symbol for symbol in dict.fromkeys(rhs) if symbol in drawn_symbols]
        lhs_id, *used_ids = (
            symbol_ids.setdefault(symbol, len(symbol_ids)) for symbol in (lhs, *used_symbols)
        )
        rules.append([rule_id, lhs_id, " ".join(rhs) or "ε", used_ids])
    problems = {
        name: PROBLEM_TITLES[kind] for kind, names in report.problems.items() for name in names
    }
    symbols = [
        {
            "name": symbol,
            "location": str(grammar.source_locations.get(symbol, "")),
            "problem": problems.get(grammar.written_as.get(symbol, symbol)),
        }
        for symbol in symbol_ids
    ]
    data = {"tokens": graph.tokens, "symbols": symbols, "rules": rules}
    return render_page("graph.html", "pyvis", GENERATOR, report.title, data)


RENDERERS: dict[str, Callable[[GraphReport], str]] = {
    ".json": render_json,
    ".dot": render_dot,
    ".gv": render_dot,
    ".graphml": render_graphml,
    ".html": render_html,
}

"""`grape build-graph`."""

__lazy_modules__ = [
    "grape_cli.embeddings.table",
    "grape_cli.reports.graph_files",
    "grape_cli.reports.graph_report",
    "grape_cli.storage.output_paths",
]

from pathlib import Path
from typing import Annotated

import typer

from grape_cli.cli.options import Force, Format, Json, ShowAll, Start, open_run
from grape_cli.cli.output import print_json, print_message, print_text
from grape_cli.core.errors import GrapeError
from grape_cli.core.files import write_atomic
from grape_cli.embeddings.table import load_run_embeddings
from grape_cli.grammar import analysis
from grape_cli.grammar.graph import RelationGraph
from grape_cli.languages import load_language
from grape_cli.reports.graph_files import RENDERERS, is_graph_file
from grape_cli.reports.graph_report import GraphReport
from grape_cli.storage.output_paths import check_destination, require_suffix

_MAX_SHOWN_MATCHES = 8


def build_graph(
    grammar: Annotated[
        str | None,
        typer.Argument(
            metavar="[GRAMMAR]", help="A grammar file or built-in name. Default: the newest run's."
        ),
    ] = None,
    run: Annotated[
        Path | None, typer.Option(help="Show this run's graph, whose ids are its export's rows.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write .json, .dot, .graphml or .html.")
    ] = None,
    symbol: Annotated[
        str | None, typer.Option(help="Show only this symbol's rules, parents and children.")
    ] = None,
    rule: Annotated[
        str | None, typer.Option(help="The same for one rule, by id or part of its label.")
    ] = None,
    depth: Annotated[
        int | None, typer.Option(min=0, help="The distance from --symbol or --rule. Default: 1.")
    ] = None,
    path: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="FROM TO", help="Show the fewest rules from one symbol to another."),
    ] = None,
    recursive: Annotated[
        bool, typer.Option("--recursive", help="List the groups of mutually recursive symbols.")
    ] = False,
    tokens: Annotated[
        bool, typer.Option("--tokens", help="Merge each symbol's rules: the AST-token graph.")
    ] = False,
    show_all: ShowAll = False,
    start: Start = None,
    format: Format = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Build a grammar's relation graph, and inspect it.

    \b
    Example:
      grape build-graph demo
      grape build-graph python --symbol stmt --depth 2 -o stmt.html
      grape build-graph python --path stmt keyword
    """
    if symbol is not None and rule is not None:
        raise GrapeError("give --symbol or --rule, not both")
    if depth is not None and symbol is None and rule is None:
        raise GrapeError("--depth needs --symbol or --rule")
    if output:
        render_file = RENDERERS[require_suffix(output, RENDERERS)]
        check_destination(output, force, is_graph_file, [Path(grammar)] if grammar else [])

    name, graph = _load_graph(grammar, run, start, format, tokens)
    neighbourhood, depth = None, 1 if depth is None else depth
    if symbol is not None:
        neighbourhood = analysis.Neighbourhood.from_symbol(graph, symbol, depth)
    elif rule is not None:
        neighbourhood = analysis.Neighbourhood.from_node(graph, choose_node(graph, rule), depth)
    report = GraphReport(name, graph, neighbourhood, show_all)
    query_results: dict[str, object] = {}
    sections = [report.format_neighbourhood()] if neighbourhood else []
    if path:
        query_results["path"] = rule_ids = analysis.find_shortest_path(graph.grammar, *path)
        sections.append(report.format_path(*path, rule_ids))
    if recursive:
        query_results["recursive"] = groups = analysis.find_recursive_groups(graph.grammar)
        sections.append(report.format_groups(groups))

    if output:
        write_atomic(output, render_file(report))
    if as_json:
        print_json(report.serialize() | query_results)
    else:
        print_text("\n\n".join(map("\n".join, sections or [report.format_summary()])))
    if output:
        print_message(f"Wrote {output}")


def choose_node(graph: RelationGraph, query: str) -> int:
    """Return the closest match to `query`, and list any other matches on standard error."""
    nodes = analysis.find_nodes(graph, query)
    if len(nodes) > 1:
        print_message(f"{len(nodes):,} labels match; using the shortest. Give an id for another:")
        for node in nodes[:_MAX_SHOWN_MATCHES]:
            print_message(f"  {node:5}  {graph.labels[node]}")
    return nodes[0]


def _load_graph(
    grammar: str | None,
    run_directory: Path | None,
    start: str | None,
    format: str | None,
    tokens: bool,
) -> tuple[str, RelationGraph]:
    """Return the graph with its title."""
    if grammar is not None:
        if run_directory:
            raise GrapeError("give a grammar or --run, not both")
        language = load_language(grammar, start, format)
        return Path(grammar).name, RelationGraph(language.grammar, tokens)
    if start or format:
        raise GrapeError("--start and --format need a grammar; a run's grammar is fixed")
    run = open_run(run_directory)
    embeddings = load_run_embeddings(run)
    return str(run.path), RelationGraph(embeddings.grammar, tokens or embeddings.tokens)

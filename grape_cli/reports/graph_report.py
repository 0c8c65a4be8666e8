"""The output of `grape build-graph`, as JSON and as text."""

import difflib
import itertools
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from grape_cli.core.formatting import format_count
from grape_cli.grammar import analysis
from grape_cli.grammar.analysis import Neighbourhood
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import is_literal

PROBLEM_TITLES = {
    "undefined": "Undefined, and treated as tokens",
    "unreachable": "Unreachable from the start symbol",
    "unproductive": "Never ending",
}
_MAX_CONNECTED_SYMBOLS = 8
_MAX_LIST_ITEMS = 30


@dataclass(frozen=True)
class GraphReport:
    """A graph, or the subgraph in `neighbourhood`."""

    name: str
    graph: RelationGraph
    neighbourhood: Neighbourhood | None = None
    # Whether long lists are printed in full.
    show_all: bool = False

    @property
    def nodes(self) -> Sequence[int]:
        return self.neighbourhood.nodes if self.neighbourhood else range(len(self.graph))

    @property
    def noun(self) -> str:
        return "symbol" if self.graph.tokens else "rule"

    @cached_property
    def edge_count(self) -> int:
        head_counts = Counter(self.graph.heads[node] for node in self.nodes)
        return sum(
            head_counts[symbol] for node in self.nodes for symbol in self.graph.used_symbols[node]
        )

    def iterate_edges(self) -> Iterator[tuple[int, int]]:
        nodes_by_head: dict[str, list[int]] = {}
        for node in self.nodes:
            nodes_by_head.setdefault(self.graph.heads[node], []).append(node)
        for node in self.nodes:
            for symbol in self.graph.used_symbols[node]:
                yield from ((node, child) for child in nodes_by_head.get(symbol, ()))

    @cached_property
    def problems(self) -> dict[str, list[str]]:
        grammar = self.graph.grammar
        return {
            "undefined": list(grammar.undefined),
            "unreachable": analysis.find_unreachable_names(grammar),
            "unproductive": analysis.find_unproductive_names(grammar),
        }

    @property
    def title(self) -> str:
        sizes = (
            f"{format_count(len(self.nodes), self.noun)}, {format_count(self.edge_count, 'edge')}"
        )
        suffix = f" around {', '.join(self.neighbourhood.symbols)}" if self.neighbourhood else ""
        return f"{self.name}{suffix}: {sizes}"

    def serialize(self) -> dict[str, Any]:
        graph, grammar = self.graph, self.graph.grammar
        content = {
            "start": grammar.start,
            "format": grammar.format,
            "notes": grammar.notes,
            "tokens": graph.tokens,
            "defined": grammar.defined,
            **self.problems,
            "places": {
                name: {"file": location.file, "line": location.line}
                for name, location in analysis.get_source_locations(grammar).items()
            },
            "rules": [
                {
                    "id": node,
                    "lhs": graph.heads[node],
                    "rhs": graph.used_symbols[node] if graph.tokens else grammar.rules[node].rhs,
                    "label": graph.labels[node],
                }
                for node in self.nodes
            ],
            "edges": self.edge_count,
        }
        if neighbourhood := self.neighbourhood:
            content |= {
                "focus": neighbourhood.focus,
                "parents": neighbourhood.parents,
                "children": neighbourhood.children,
            }
        return content

    def format_summary(self) -> Iterator[str]:
        grammar = self.graph.grammar
        helpers = set(grammar.helpers)
        generated_counts = Counter(
            "for groups, optionals and repeats" if rule.lhs in helpers else "for values"
            for rule in grammar.rules
            if rule.lhs in helpers or rule.lhs in grammar.terminals
        )
        details = "; ".join(f"{count:,} {kind}" for kind, count in generated_counts.items())
        terminals = {symbol for rule in grammar.without_values().rules for symbol in rule.rhs}
        terminals -= grammar.rule_ids_by_lhs.keys() - grammar.terminals.keys()
        literal_count = sum(map(is_literal, terminals))
        yield self.title
        yield f"  format     {grammar.format or 'built in'}"
        yield f"  start      {grammar.start}"
        yield f"  names      {len(grammar.defined):,} defined"
        yield f"  rules      {len(grammar.rules):,}{f' ({details})' if details else ''}"
        yield f"  terminals  {literal_count:,} literal, {len(terminals) - literal_count:,} open"
        yield from self._format_section("Notes", list(grammar.notes))
        if rows := analysis.find_most_connected(grammar, _MAX_CONNECTED_SYMBOLS):
            width = max(len("Most connected") - 2, *(len(name) for name, _, _ in rows))
            yield f"\n{'Most connected':{width + 2}}  used by  uses"
            for name, in_degree, out_degree in rows:
                yield f"  {name:{width}}  {in_degree:7}  {out_degree:4}"
        for kind, heading in PROBLEM_TITLES.items():
            yield from self._format_section(
                heading, self.problems[kind], self._format_problem_lines(kind)
            )
        if not any(self.problems.values()):
            yield "\nNo undefined, unreachable or never-ending symbols."

    def _format_problem_lines(self, kind: str) -> Iterator[str]:
        grammar = self.graph.grammar
        locations = analysis.get_source_locations(grammar)
        known_names = list({*grammar.defined, *grammar.terminals} - set(grammar.undefined))
        for name in self.problems[kind]:
            line = f"{locations[name]}: {name}" if name in locations else name
            if kind == "undefined" and (
                matches := difflib.get_close_matches(name, known_names, 1, 0.75)
            ):
                line += f" (did you mean {matches[0]!r}?)"
            yield line

    def format_neighbourhood(self) -> Iterator[str]:
        assert self.neighbourhood
        grammar = self.graph.grammar
        yield self.title
        if location := grammar.source_locations.get(self.neighbourhood.symbols[0]):
            yield f"  at {location}"
        yield from self._format_node_section(f"{self.noun.title()}s", self.neighbourhood.focus)
        for kind, levels in (
            ("Parents", self.neighbourhood.parents),
            ("Children", self.neighbourhood.children),
        ):
            for distance, nodes in enumerate(levels, 1):
                heading = kind if distance == 1 else f"{kind} at distance {distance}"
                yield from self._format_node_section(heading, nodes)

    def format_path(self, source: str, target: str, rule_ids: list[int] | None) -> Iterator[str]:
        if rule_ids is None:
            yield f"No path leads from {source} to {target}."
            return
        yield f"Shortest path from {source} to {target} ({format_count(len(rule_ids), 'rule')})"
        yield from (f"  {index:5}  {self.graph.grammar.rules[index].label}" for index in rule_ids)

    def format_groups(self, groups: list[list[str]]) -> Iterator[str]:
        yield format_count(len(groups), "recursive group")
        for group in groups:
            yield textwrap.fill(
                ", ".join(group),
                width=100,
                initial_indent=f"  {len(group):5}  ",
                subsequent_indent=" " * 9,
                break_long_words=False,
                break_on_hyphens=False,
            )

    def _format_node_section(self, heading: str, nodes: list[int]) -> Iterator[str]:
        lines = (f"{node:5}  {self.graph.labels[node]}" for node in nodes)
        return self._format_section(heading, nodes, lines)

    def _format_section(
        self, heading: str, items: list, lines: Iterable[str] = ()
    ) -> Iterator[str]:
        """`lines` has one line for each item, and only the displayed lines are consumed."""
        if not items:
            return
        shown_count = len(items) if self.show_all else _MAX_LIST_ITEMS
        yield f"\n{heading} ({len(items):,})"
        yield from (f"  {line}" for line in itertools.islice(lines or items, shown_count))
        if len(items) > shown_count:
            yield f"  ... and {len(items) - shown_count:,} more (--all lists them)"

import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.core.errors import GrapeError
from grape_cli.grammar import analysis
from grape_cli.grammar.analysis import Neighbourhood
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar, Rule, Terminal
from grape_cli.reports.graph_report import GraphReport


@st.composite
def generate_grammars(draw):
    heads = "abcde"[: draw(st.integers(1, 5))]
    bodies = st.lists(st.sampled_from([*heads, "N", "M", '"a"', '"+"']), max_size=3).map(tuple)
    rules = [
        Rule(head, body)
        for head in heads
        for body in draw(st.lists(bodies, min_size=1, max_size=3, unique=True))
    ]
    terminals = {"N": Terminal(r"\d+"), "M": Terminal(r"\w+")}
    grammar = Grammar("a", tuple(draw(st.permutations(rules))), terminals, defined=tuple(heads))
    return grammar.with_values(("N", value) for value in draw(st.sampled_from(["", "12"])))


def compute_expected_edges(grammar):
    """As in the paper, (r1, r2) is an edge if r2's left side occurs in r1's right side."""
    rules = list(enumerate(grammar.rules))
    return {(i, j) for i, first in rules for j, second in rules if second.lhs in first.rhs}


def compute_distances(edges, sources):
    """Return the length of the shortest nonempty path from `sources` to each node."""
    distances, frontier, distance = {}, set(sources), 0
    while frontier := {target for source, target in edges if source in frontier} - distances.keys():
        distance += 1
        distances |= dict.fromkeys(frontier, distance)
    return distances


def list_references(grammar):
    return {(rule.lhs, symbol) for rule in grammar.rules for symbol in rule.rhs}


@given(generate_grammars())
def test_edges_match_paper_definition(grammar):
    graph, expected = RelationGraph(grammar), compute_expected_edges(grammar)
    assert sorted(graph.edges()) == sorted(expected)
    assert graph.edge_count == len(expected)
    assert {(a, b) for b in range(len(graph)) for a in graph.parents(b)} == expected


@given(generate_grammars())
def test_token_graph_merges_nodes_by_lhs(grammar):
    graph, rules = RelationGraph(grammar, tokens=True), grammar.rules
    expected = {(rules[a].lhs, rules[b].lhs) for a, b in compute_expected_edges(grammar)}
    assert sorted(graph.labels) == sorted({rule.lhs for rule in rules})
    assert sorted((graph.labels[a], graph.labels[b]) for a, b in graph.edges()) == sorted(expected)
    assert graph.edge_count == len(expected)


@given(generate_grammars(), st.sampled_from([(), ("N",), ("M", "N")]))
def test_min_step_counts_equal_fixed_point_iteration(grammar, excluded_terminals):
    steps = {name: 1 for name in "NM" if name not in excluded_terminals}
    for _ in grammar.rules:
        for rule, slots in zip(grammar.without_values().rules, grammar.slots, strict=False):
            cost = 1 + sum(steps.get(symbol, math.inf) for symbol in slots)
            if cost < steps.get(rule.lhs, math.inf):
                steps[rule.lhs] = cost
    used_symbols = grammar.rule_ids_by_lhs.keys() | {
        symbol for _, symbol in list_references(grammar)
    }
    expected = {symbol: cost for symbol, cost in steps.items() if symbol in used_symbols}
    assert analysis.compute_min_step_counts(grammar, excluded_terminals) == expected
    if not excluded_terminals:
        assert set(analysis.find_unproductive_names(grammar)) == set(grammar.defined) - steps.keys()


@given(generate_grammars())
def test_reachability_paths_and_recursion_match_edges(grammar):
    descendants = {
        name: compute_distances(list_references(grammar), [name]) for name in grammar.defined
    }
    assert set(analysis.find_unreachable_names(grammar)) == set(grammar.defined) - {
        "a",
        *descendants["a"],
    }
    groups = {
        frozenset(b for b in descendants if b in descendants[a] and a in descendants[b])
        for a in descendants
    }
    assert set(map(frozenset, analysis.find_recursive_groups(grammar))) == groups - {frozenset()}
    for target in grammar.defined:
        path = analysis.find_shortest_path(grammar, "a", target)
        assert (path and len(path)) == descendants["a"].get(target)
        if path:
            assert grammar.rules[path[0]].lhs == "a" and target in grammar.rules[path[-1]].rhs
            assert set(itertools.pairwise(path)) <= compute_expected_edges(grammar)


@given(generate_grammars(), st.integers(0, 4), st.booleans())
def test_neighbourhood_contains_nodes_within_depth(grammar, depth, tokens):
    graph = RelationGraph(grammar, tokens)
    edges = set(graph.edges())
    for neighbourhood in (
        Neighbourhood.from_symbol(graph, "a", depth),
        Neighbourhood.from_node(graph, 0, depth),
    ):
        for levels, directed_edges in (
            (neighbourhood.children, edges),
            (neighbourhood.parents, {edge[::-1] for edge in edges}),
        ):
            expected = {
                node: distance
                for node, distance in compute_distances(directed_edges, neighbourhood.focus).items()
                if distance <= depth
            }
            assert {
                node: distance for distance, level in enumerate(levels, 1) for node in level
            } == expected
        report = GraphReport("g", graph, neighbourhood)
        induced_edges = sorted(edge for edge in edges if set(edge) <= set(neighbourhood.nodes))
        assert sorted(report.iterate_edges()) == induced_edges and report.edge_count == len(
            induced_edges
        )


def test_long_chain_does_not_exceed_recursion_limit():
    depth = 5000
    rules = [Rule(f"s{index}", (f"s{index + 1}",)) for index in range(depth)]
    rules.append(Rule(f"s{depth}", ()))
    grammar = Grammar("s0", tuple(rules), defined=tuple(rule.lhs for rule in rules))
    assert analysis.compute_min_step_counts(grammar)["s0"] == depth + 1
    assert analysis.find_shortest_path(grammar, "s0", f"s{depth}") == list(range(depth))
    assert analysis.find_unreachable_names(grammar) == analysis.find_recursive_groups(grammar) == []


def test_query_matches_id_label_or_substring():
    rules = (Rule("e", ("e", '"+"', "t")), Rule("e", ("t",)), Rule("t", ('"7"',)))
    graph = RelationGraph(Grammar("e", rules))
    queries = {"2": [2], "e -> t": [1], "e ->": [1, 0], '"7"': [2], 'E->e"+"': [0]}
    assert {query: analysis.find_nodes(graph, query) for query in queries} == queries
    for query in ("7", "", "missing", "9" * 5000):
        with pytest.raises(GrapeError):
            analysis.find_nodes(graph, query)

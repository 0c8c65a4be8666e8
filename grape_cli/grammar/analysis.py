"""Analyses of a grammar's symbols. Each runs in time roughly linear in the grammar's size."""

__lazy_modules__ = ["networkx"]

import heapq
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable

import networkx

from grape_cli.core.errors import GrapeError, build_unknown_name_error
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar, SourceLocation, quote_literal


def compute_min_step_counts(
    grammar: Grammar, excluded_terminals: Collection[str] = ()
) -> dict[str, int]:
    """Return the minimum step count that derives each symbol, omitting unproductive symbols.

    A rule costs one step, an open terminal's value costs one, and a literal costs none. The open
    terminals in `excluded_terminals` are treated as unproductive, even if they have lexical rules.
    """
    rule_ids_by_slot: dict[str, list[int]] = {}
    for rule_id, slots in enumerate(grammar.slots):
        for symbol in slots:
            rule_ids_by_slot.setdefault(symbol, []).append(rule_id)
    unresolved_counts = [len(slots) for slots in grammar.slots]
    costs = [1] * len(unresolved_counts)
    # Knuth's generalization of Dijkstra's algorithm: a rule is queued once its slots are resolved.
    queue = [(1, symbol) for symbol in rule_ids_by_slot if symbol not in grammar.rule_ids_by_lhs]
    queue += [
        (1, rule.lhs) for rule, slots in zip(grammar.rules, grammar.slots, strict=True) if not slots
    ]
    heapq.heapify(queue)
    step_counts: dict[str, int] = {}
    while queue:
        cost, symbol = heapq.heappop(queue)
        if symbol in step_counts or symbol in excluded_terminals:
            continue
        step_counts[symbol] = cost
        for rule_id in rule_ids_by_slot.get(symbol, ()):
            costs[rule_id] += cost
            unresolved_counts[rule_id] -= 1
            if not unresolved_counts[rule_id]:
                heapq.heappush(queue, (costs[rule_id], grammar.rules[rule_id].lhs))
    return step_counts


def find_reachable_symbols(grammar: Grammar, roots: Iterable[str]) -> dict[str, int]:
    """Map each descendant of `roots`, in breadth-first order, to the first rule that reaches it.

    A root is included only if it is recursive or is a descendant of another root.
    """
    parent_rule_ids: dict[str, int] = {}
    queue = deque(roots)
    while queue:
        for rule_id in grammar.rule_ids_by_lhs.get(queue.popleft(), ()):
            for symbol in grammar.rules[rule_id].rhs:
                if symbol not in parent_rule_ids:
                    parent_rule_ids[symbol] = rule_id
                    queue.append(symbol)
    return parent_rule_ids


def find_unreachable_names(grammar: Grammar) -> list[str]:
    """Return the source names that no derivation from the start symbol can use."""
    descendants = find_reachable_symbols(grammar, [grammar.start])
    reachable = _get_source_names(grammar, [grammar.start, *grammar.inlined, *descendants])
    return [name for name in grammar.defined if name not in reachable]


def find_unproductive_names(grammar: Grammar) -> list[str]:
    """Return the source names with no finite derivation; a template, if no instance has one."""
    productive = _get_source_names(grammar, compute_min_step_counts(grammar))
    unproductive = _get_source_names(grammar, grammar.rule_ids_by_lhs) - productive
    return [name for name in grammar.defined if name in unproductive]


def _get_source_names(grammar: Grammar, symbols: Iterable[str]) -> set[str]:
    return {grammar.written_as.get(symbol, symbol) for symbol in symbols}


def get_source_locations(grammar: Grammar) -> dict[str, SourceLocation]:
    """Return `grammar.source_locations`, keyed by source name as well as by symbol."""
    by_source_name = {
        grammar.written_as.get(symbol, symbol): location
        for symbol, location in grammar.source_locations.items()
    }
    return by_source_name | dict(grammar.source_locations)


def find_name_references(grammar: Grammar) -> dict[str, list[str]]:
    """Map each source rule to the names that it references, directly or through helpers."""
    helpers = set(grammar.helpers)
    references: dict[str, dict[str, None]] = {}
    for lhs in grammar.rule_ids_by_lhs:
        if lhs in helpers or lhs in grammar.terminals:
            continue
        names = references.setdefault(grammar.written_as.get(lhs, lhs), {})
        stack, visited = [lhs], set()
        while stack:
            rule_ids = grammar.rule_ids_by_lhs[stack.pop()]
            for symbol in (slot for rule_id in rule_ids for slot in grammar.slots[rule_id]):
                if symbol not in helpers:
                    names[grammar.written_as.get(symbol, symbol)] = None
                elif symbol not in visited:
                    visited.add(symbol)
                    stack.append(symbol)
    return {name: list(names) for name, names in references.items()}


def find_most_connected(grammar: Grammar, count: int) -> list[tuple[str, int, int]]:
    """Return (name, in-degree, out-degree) for the `count` source rules of highest degree."""
    references = find_name_references(grammar)
    in_degrees = Counter(name for names in references.values() for name in names)
    rows = [(name, in_degrees[name], len(names)) for name, names in references.items()]
    return heapq.nlargest(count, rows, key=lambda row: row[1] + row[2])


def find_recursive_groups(grammar: Grammar) -> list[list[str]]:
    """Return the groups of mutually recursive source names, largest first.

    A repeat does not count as recursion, although it is lowered to a recursive helper.
    """
    references = find_name_references(grammar)
    indices = {name: index for index, name in enumerate(references)}
    groups = [
        sorted(group, key=indices.__getitem__)
        for group in networkx.strongly_connected_components(networkx.DiGraph(references))
        if len(group) > 1 or any(name in references.get(name, ()) for name in group)
    ]
    return sorted(groups, key=lambda group: (-len(group), indices[group[0]]))


def find_symbols(grammar: Grammar, name: str) -> list[str]:
    """Resolve a user-supplied `name` to a symbol, a template's instances, or a literal."""
    symbols = dict.fromkeys(symbol for rule in grammar.rules for symbol in (rule.lhs, *rule.rhs))
    if matches := [
        symbol for symbol in symbols if name in (symbol, grammar.written_as.get(symbol))
    ]:
        return matches
    if quote_literal(name) in symbols:
        return [quote_literal(name)]
    if name in grammar.inlined:
        raise GrapeError(f"{name!r} has no rules: it is inlined into the tokens that reference it")
    if name in grammar.defined:
        raise GrapeError(f"{name!r} is defined, but it has no rules and no rule references it")
    helpers = set(grammar.helpers)
    raise build_unknown_name_error(
        "symbol", name, (symbol for symbol in symbols if symbol not in helpers)
    )


def find_shortest_path(grammar: Grammar, source: str, target: str) -> list[int] | None:
    """Return the rule ids of a shortest nonempty path from `source` to `target`, or None."""
    roots, targets = find_symbols(grammar, source), set(find_symbols(grammar, target))
    parent_rule_ids = find_reachable_symbols(grammar, roots)
    nearest_target = next((symbol for symbol in parent_rule_ids if symbol in targets), None)
    if nearest_target is None:
        return None
    path = [parent_rule_ids[nearest_target]]
    while (lhs := grammar.rules[path[-1]].lhs) not in roots:
        path.append(parent_rule_ids[lhs])
    return path[::-1]


def find_nodes(graph: RelationGraph, query: str) -> list[int]:
    """Return the nodes that match `query` (an id, label or label substring), best match first."""
    kind = "symbol" if graph.tokens else "rule"
    if query.isascii() and query.isdigit() and len(query) < 20:
        if int(query) >= len(graph):
            raise GrapeError(f"there is no {kind} {query}: ids range from 0 to {len(graph) - 1}")
        return [int(query)]
    if not query.strip():
        raise GrapeError(f"the query is empty: specify a {kind}'s id or a substring of its label")
    if query in graph.labels:
        return [graph.labels.index(query)]
    for normalize_text in (str, lambda text: "".join(text.casefold().split())):
        substring = normalize_text(query)
        if matches := [
            node for node, label in enumerate(graph.labels) if substring in normalize_text(label)
        ]:
            return sorted(matches, key=lambda node: len(graph.labels[node]))
    raise build_unknown_name_error(
        kind, query, graph.labels if "->" in query else graph.nodes_by_head
    )


class Neighbourhood:
    """The `focus` nodes, with their ancestors and descendants grouped into levels by distance."""

    def __init__(
        self, graph: RelationGraph, focus: list[int], symbols: list[str], depth: int
    ) -> None:
        self.focus, self.symbols = focus, symbols
        targets = set(symbols)
        # `graph.nodes_by_used_symbol` omits terminals, which also have parents.
        parent_nodes = [
            node
            for node, rule_ids in enumerate(graph.rule_ids_by_node)
            if any(not targets.isdisjoint(graph.grammar.rules[index].rhs) for index in rule_ids)
        ]
        child_symbols = dict.fromkeys(
            symbol for node in focus for symbol in graph.used_symbols[node]
        )
        child_nodes = sorted(
            node for symbol in child_symbols for node in graph.nodes_by_head[symbol]
        )
        self.parents = _expand_levels(
            parent_nodes, lambda node: [graph.heads[node]], graph.nodes_by_used_symbol, depth
        )
        self.children = _expand_levels(
            child_nodes, graph.used_symbols.__getitem__, graph.nodes_by_head, depth
        )
        self.nodes = sorted(set(focus).union(*self.parents, *self.children))

    @classmethod
    def from_symbol(cls, graph: RelationGraph, name: str, depth: int) -> "Neighbourhood":
        symbols = find_symbols(graph.grammar, name)
        focus = [node for symbol in symbols for node in graph.nodes_by_head.get(symbol, ())]
        return cls(graph, focus, symbols, depth)

    @classmethod
    def from_node(cls, graph: RelationGraph, node: int, depth: int) -> "Neighbourhood":
        return cls(graph, [node], [graph.heads[node]], depth)


def _expand_levels(
    frontier: list[int],
    get_symbols: Callable[[int], Iterable[str]],
    nodes_by_symbol: dict[str, list[int]],
    depth: int,
) -> list[list[int]]:
    """Search breadth-first through symbols, because the edge count can be quadratic."""
    levels: list[list[int]] = []
    visited_nodes: set[int] = set()
    visited_symbols: set[str] = set()
    while frontier and len(levels) < depth:
        levels.append(frontier)
        visited_nodes.update(frontier)
        symbols = {symbol for node in frontier for symbol in get_symbols(node)} - visited_symbols
        visited_symbols |= symbols
        adjacent_nodes = {node for symbol in symbols for node in nodes_by_symbol[symbol]}
        frontier = sorted(adjacent_nodes - visited_nodes)
    return levels

"""The grammar relation graph (section 2.1 of the paper) and the AST-token graph (section 3.2)."""

from collections.abc import Iterator
from functools import cached_property

from grape_cli.grammar.rules import Grammar


class RelationGraph:
    """One node per rule, and an edge from a rule to each rule that expands one of its symbols.

    Edges are not stored. Each node has a head symbol and a set of symbols that it uses, and (a, b)
    is an edge when a uses the head of b. Memory is linear in the grammar's size.

    If `tokens` is true, the rules of each head are merged into one node.
    """

    def __init__(self, grammar: Grammar, tokens: bool = False) -> None:
        self.grammar = grammar
        self.tokens = tokens
        rules = grammar.rules
        # The ids of the rules that each node represents.
        self.rule_ids_by_node = (
            list(grammar.rule_ids_by_lhs.values())
            if tokens
            else [[index] for index in range(len(rules))]
        )
        self.heads = [rules[rule_ids[0]].lhs for rule_ids in self.rule_ids_by_node]
        self.labels = self.heads if tokens else grammar.labels
        self.used_symbols = [
            tuple(
                dict.fromkeys(
                    symbol
                    for index in rule_ids
                    for symbol in rules[index].rhs
                    if symbol in grammar.rule_ids_by_lhs
                )
            )
            for rule_ids in self.rule_ids_by_node
        ]

    def __len__(self) -> int:
        return len(self.heads)

    @cached_property
    def nodes_by_head(self) -> dict[str, list[int]]:
        nodes: dict[str, list[int]] = {}
        for node, head in enumerate(self.heads):
            nodes.setdefault(head, []).append(node)
        return nodes

    @cached_property
    def nodes_by_used_symbol(self) -> dict[str, list[int]]:
        """Map each head symbol to the nodes that use it."""
        nodes: dict[str, list[int]] = {head: [] for head in self.nodes_by_head}
        for node, symbols in enumerate(self.used_symbols):
            for symbol in symbols:
                nodes[symbol].append(node)
        return nodes

    def children(self, node: int) -> list[int]:
        return [child for symbol in self.used_symbols[node] for child in self.nodes_by_head[symbol]]

    def parents(self, node: int) -> list[int]:
        return self.nodes_by_used_symbol[self.heads[node]]

    def edges(self) -> Iterator[tuple[int, int]]:
        return ((node, child) for node in range(len(self)) for child in self.children(node))

    @property
    def edge_count(self) -> int:
        return sum(
            len(nodes) * len(self.nodes_by_used_symbol[head])
            for head, nodes in self.nodes_by_head.items()
        )

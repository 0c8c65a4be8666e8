"""A derivation as an indented text tree, and a parse tree as JSON."""

import json
from collections.abc import Iterator

from grape_cli.grammar.derivation import Derivation, Tree, walk_derivation
from grape_cli.grammar.rules import Grammar, quote_literal

# A deeper line prints its depth instead of indenting, or the output would grow quadratically.
_MAX_INDENT_DEPTH = 40


def format_tree_json(tree: Tree) -> str:
    """Return `json.dumps(tree)`, for any depth of nesting."""
    parts: list[str] = []
    # None closes the innermost list.
    pending: list[str | Tree | None] = [tree]
    while pending:
        if (item := pending.pop()) is None:
            parts.append("]")
        elif isinstance(item, str):
            parts.append(f", {json.dumps(item)}")
        else:
            parts.append(f", [{json.dumps(item[0])}")
            pending += [None, *item[:0:-1]]
    return "".join(parts).removeprefix(", ")


def format_tree_lines(grammar: Grammar, derivation: Derivation) -> Iterator[str]:
    """Yield one line for each step. A list's tail has the same depth as its first item."""
    parents: list[int] = []
    labels: list[str] = []
    symbols: list[str] = []
    for step, symbol, parent in walk_derivation(grammar, derivation):
        is_list_tail = symbol.endswith("*") and parent > 0 and symbols[parent][:-1] == symbol[:-1]
        parents.append(parents[parent] if is_list_tail else parent)
        symbols.append(symbol)
        if isinstance(step, int):
            labels.append(f"[{step}] {grammar.rules[step].label}")
        else:
            labels.append(f"{symbol} = {quote_literal(step)}")
    last_children = {parent: index for index, parent in enumerate(parents)}
    indents = {0: ("", 0)}
    yield labels[0]
    for index, parent in enumerate(parents[1:], 1):
        indent, depth = indents[parent]
        branch, child_indent = ("└─ ", "   ") if last_children[parent] == index else ("├─ ", "│  ")
        if depth >= _MAX_INDENT_DEPTH:
            branch, child_indent = f"(depth {depth + 1}) ", ""
        indents[index] = indent + child_indent, depth + 1
        yield indent + branch + labels[index]

"""The expression tree that is common to all grammar notations."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from grape_cli.grammar.rules import SourceLocation, Terminal

Ranges = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class Literal:
    text: str
    ignore_case: bool = False
    priority: int = 0


@dataclass(frozen=True)
class Pattern:
    """An anonymous open terminal, as a Python regular expression."""

    regex: str
    # For a character class, the first and last code point of each range.
    ranges: Ranges = ()
    priority: int = 0


@dataclass(frozen=True)
class Ref:
    name: str
    location: SourceLocation | None = field(default=None, compare=False)


@dataclass(frozen=True)
class Sequence:
    items: tuple["Expr", ...]


@dataclass(frozen=True)
class Choice:
    alternatives: tuple["Expr", ...]


@dataclass(frozen=True)
class Repeat:
    item: "Expr"
    min_count: int = 0
    max_count: int | None = None
    # Whether the repeat is non-greedy inside a token.
    lazy: bool = False


@dataclass(frozen=True)
class Except:
    """The strings that match `item` but not `excluded`. Only a token's pattern can enforce it."""

    item: "Expr"
    excluded: "Expr"


Expr = Literal | Pattern | Ref | Sequence | Choice | Repeat | Except
EMPTY = Sequence(())


def build_sequence(items: Iterable[Expr]) -> Expr:
    flattened: list[Expr] = []
    for item in items:
        flattened += get_items(item)
    return flattened[0] if len(flattened) == 1 else Sequence(tuple(flattened))


def build_choice(alternatives: Iterable[Expr]) -> Expr:
    flattened: list[Expr] = []
    for alternative in alternatives:
        flattened += get_alternatives(alternative)
    return flattened[0] if len(flattened) == 1 else Choice(tuple(flattened))


def get_items(expr: Expr) -> tuple[Expr, ...]:
    return expr.items if isinstance(expr, Sequence) else (expr,)


def get_alternatives(expr: Expr) -> tuple[Expr, ...]:
    return expr.alternatives if isinstance(expr, Choice) else (expr,)


def get_children(expr: Expr) -> tuple[Expr, ...]:
    if isinstance(expr, Sequence):
        return expr.items
    if isinstance(expr, Choice):
        return expr.alternatives
    if isinstance(expr, Except):
        return expr.item, expr.excluded
    return (expr.item,) if isinstance(expr, Repeat) else ()


def replace_children(expr: Expr, children: list[Expr]) -> Expr:
    if isinstance(expr, Sequence):
        return build_sequence(children)
    if isinstance(expr, Choice):
        return build_choice(children)
    if isinstance(expr, Except):
        return Except(*children)
    return replace(expr, item=children[0]) if isinstance(expr, Repeat) else expr


def walk_expr(expr: Expr) -> Iterator[Expr]:
    stack = [expr]
    while stack:
        yield (node := stack.pop())
        stack += reversed(get_children(node))


def list_references(expr: Expr) -> list[str]:
    return [node.name for node in walk_expr(expr) if isinstance(node, Ref)]


def rewrite_expr(expr: Expr, transform_node: Callable[[Expr], Expr]) -> Expr:
    """Apply `transform_node` to every node, children first."""
    results: list[Expr] = []
    for node in reversed(list(walk_expr(expr))):
        children = [results.pop() for _ in get_children(node)]
        results.append(transform_node(replace_children(node, children)))
    return results[0]


def compute_nesting_depth(expr: Expr) -> int:
    """Return the bracket depth of `expr`. One level holds a repeat, a choice and a sequence."""
    ranks = {Repeat: 0, Choice: 1, Sequence: 2}
    max_depth, stack = 0, [(expr, 0, 0)]
    while stack:
        node, depth, parent_rank = stack.pop()
        if children := get_children(node):
            rank = ranks.get(type(node), 0)
            depth += rank <= parent_rank
            max_depth = max(max_depth, depth)
            stack += [(child, depth, rank) for child in children]
    return max_depth


@dataclass
class GrammarSource:
    """A reader's output: the contents of a grammar file before lowering."""

    format: str
    definitions: dict[str, Expr]
    # Named tokens. A token that is a single literal is replaced by that literal in the rules.
    terminals: dict[str, Terminal | Literal] = field(default_factory=dict)
    ignore: list[str] = field(default_factory=list)
    source_locations: dict[str, SourceLocation] = field(default_factory=dict)
    written_as: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    hints: dict[str, Any] = field(default_factory=dict)
    # The source names, if they differ from the keys of `definitions`.
    defined: list[str] | None = None
    inlined: list[str] = field(default_factory=list)

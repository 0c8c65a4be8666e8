"""Derivations: programs as step sequences in depth-first, left-to-right order."""

from collections.abc import Callable, Iterable, Iterator

from grape_cli.grammar.rules import Grammar, Rule, decode_literal, is_literal, quote_literal

# A rule's id, or the complete value of an open terminal. Literals take no step.
Step = int | str
Derivation = tuple[Step, ...]
# A rule's source name, followed by its subtrees and tokens.
type Tree = list[str | Tree]


def walk_derivation(grammar: Grammar, derivation: Derivation) -> Iterator[tuple[Step, str, int]]:
    """Yield each step, the symbol that it expands and its parent's index (-1 for the root)."""
    stack = [(grammar.start, -1)]
    for index, step in enumerate(derivation):
        symbol, parent_index = stack.pop()
        yield step, symbol, parent_index
        if isinstance(step, int):
            stack += [(slot, index) for slot in reversed(grammar.slots[step])]


def fold_derivation[T](
    grammar: Grammar, derivation: Derivation, build_node: Callable[[int, list], T]
) -> T:
    """Fold bottom-up without recursion. `build_node` receives a rule id and one item per slot."""
    stack: list = []
    for step in reversed(derivation):
        if isinstance(step, str):
            stack.append(step)
        else:
            stack.append(build_node(step, [stack.pop() for _ in grammar.slots[step]]))
    return stack.pop()


def build_tree(
    grammar: Grammar, derivation: Derivation, token_texts: Iterable[str] | None = None
) -> Tree:
    """Return the tree of `derivation`, without helper nodes and empty tokens.

    `token_texts` has the source text of each literal and value in order, if it can differ from
    the grammar's spelling.
    """
    helpers, steps = set(grammar.helpers), iter(derivation)
    texts = None if token_texts is None else iter(token_texts)
    roots: list = []
    pending = [(grammar.start, roots)]
    while pending:
        symbol, parent = pending.pop()
        step = decode_literal(symbol) if is_literal(symbol) else next(steps)
        if isinstance(step, str):
            if text := step if texts is None else next(texts):
                parent.append(text)
            continue
        node = parent
        if symbol not in helpers:
            parent.append(node := [grammar.written_as.get(symbol, symbol)])
        pending += [(child, node) for child in reversed(grammar.rules[step].rhs)]
    return roots[0]


def flatten_tree(tree: Tree) -> Iterator[str | int]:
    """Yield each node's item count, then its items, in preorder. Unlike `==`, it never recurses."""
    pending: list[str | Tree] = [tree]
    while pending:
        if isinstance(item := pending.pop(), str):
            yield item
        else:
            yield len(item)
            pending += reversed(item)


def get_rule_ids(grammar: Grammar, derivation: Derivation) -> list[int]:
    """Return the rule ids of `derivation`, including the lexical rules that match its values."""
    rule_ids = (
        step
        if isinstance(step, int)
        else grammar.rule_ids.get(Rule(symbol, (quote_literal(step),)))
        for step, symbol, _ in walk_derivation(grammar, derivation)
    )
    return [rule_id for rule_id in rule_ids if rule_id is not None]

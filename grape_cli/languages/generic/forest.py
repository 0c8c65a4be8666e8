"""Selecting one derivation from the Earley parser's shared packed parse forest."""

from collections.abc import Iterator
from typing import Any

from grape_cli.languages.generic.productions import (
    NO_SYMBOL,
    ItemTable,
    ParseBudgetError,
    ParseResult,
    build_parse_result,
)

# The packed nodes or steps that ambiguity may add beyond a count that is linear in the program's
# length. This many take a few seconds.
AMBIGUITY_BUDGET = 2_000_000

# A forest node is a list of packed nodes. Each has a dotted item, the node of that item's earlier
# symbols, and the node or token of its last symbol. Either child can be None.
Node = list[tuple[int, Any, Any]]


def extract_parse(items: ItemTable, root: Node) -> ParseResult:
    """Follow each node's first packed node. In order of creation, these never form a cycle."""
    leaves: list = []
    token_count, is_ambiguous = 0, False
    pending: list = [root]
    while pending:
        if type(node := pending.pop()) is not list:
            leaves.append(node)
            token_count += type(node) is tuple
            if len(leaves) > AMBIGUITY_BUDGET + 1000 * token_count:
                raise ParseBudgetError
            continue
        is_ambiguous |= len(node) > 1
        for step in reversed(items.productions[node[0][0]].layout):
            if step is None:
                is_ambiguous |= len(node) > 1
                _, node, step = node[0]
            pending.append(step)
    return build_parse_result(leaves[::-1], is_ambiguous)


def apply_lark_order(items: ItemTable, token_priorities: list[int], root: Node) -> None:
    """Move to the front of each node the packed node that Lark selects.

    That is a nonempty one, then the one with the largest sum of priorities, then the one of the
    first production, then the one created first. A packed node that closes a cycle is skipped.
    """
    has_priorities = any(token_priorities) or any(x.priority for x in items.productions)
    # The sum of priorities of each node, by its id. It is None while the node is on the stack.
    scores: dict[int, int | None] = {}

    def resolve_node(node: Node) -> Iterator[Node]:
        """Yield each child that must be resolved first."""
        scores[id(node)] = None
        candidates: list[tuple[bool, int, int, int]] = []
        for index in sorted(range(len(node)), key=lambda x: (node[x][2] is None, node[x][0])):
            item, left, right = node[index]
            score = items.productions[item].priority if items.next_symbols[item] == NO_SYMBOL else 0
            for child in (left, right):
                if type(child) is list:
                    if id(child) not in scores:
                        yield child
                    if (child_score := scores.get(id(child))) is None:
                        break
                    score += child_score
                elif child:
                    score += token_priorities[child[0]]
            else:
                candidates.append((right is None, -score, len(candidates), index))
                if not has_priorities:
                    break
        if candidates:
            _, negated_score, _, index = min(candidates)
            scores[id(node)] = -negated_score
            node.insert(0, node.pop(index))
        else:
            del scores[id(node)]

    stack, call_count = [resolve_node(root)], 0
    while stack:
        if (child := next(stack[-1], None)) is None:
            stack.pop()
            continue
        stack.append(resolve_node(child))
        # Only a node in a cycle is visited more than once.
        if (call_count := call_count + 1) > AMBIGUITY_BUDGET + len(scores):
            raise ParseBudgetError

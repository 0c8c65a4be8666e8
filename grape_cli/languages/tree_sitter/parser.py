"""A GLR parser that orders, merges and selects its stack versions as tree-sitter does."""

from collections.abc import Callable
from operator import attrgetter

from grape_cli.languages.tree_sitter.automaton import Automaton, State
from grape_cli.languages.tree_sitter.productions import Production

# The work limit is linear in the number of tokens. A reduction costs at least 1.
BASE_BUDGET = 200_000
BUDGET_PER_TOKEN = 200

# (token id, None, 0, start offset, end offset, the state in which it was scanned), or
# (left side, production, total dynamic precedence, children). Tuples are the fastest to create.
type Subtree = tuple
# Takes a state and a cursor. Returns the next token and the cursor after it, or None.
type Scan = Callable[[State, int], tuple[Subtree, int] | None]


class BudgetExceededError(Exception):
    def __init__(self, cursor: int) -> None:
        self.cursor = cursor


class StackNode:
    """`links` has a predecessor and the subtree after it, for each version merged here."""

    __slots__ = ("cursor", "dynamic_precedence", "links", "state")

    def __init__(self, state: State, cursor: int, previous: "StackNode | None", tree: Subtree):
        self.state, self.cursor = state, cursor
        self.links = [(previous, tree)] if previous else []
        self.dynamic_precedence: int = previous.dynamic_precedence + tree[2] if previous else 0

    def list_subtrees(self) -> list[Subtree]:
        """Return the subtrees on the stack of the first version, from the bottom."""
        trees, node = [], self
        while node.links:
            node, tree = node.links[0]
            trees.append(tree)
        return trees[::-1]


class GlrParser:
    """Parses one token sequence. A cursor is an opaque position that increases with each token."""

    def __init__(self, automaton: Automaton, scan: Scan) -> None:
        self.automaton, self.scan = automaton, scan
        self.budget = BASE_BUDGET
        self.heads: list[StackNode | None] = []
        self.root: Subtree | None = None
        self.end_cursor = 0
        # The versions that failed at the largest cursor.
        self.failed_heads: list[StackNode] = []

    def parse(self, state: State, cursor: int) -> Subtree | None:
        heads = [StackNode(state, cursor, None, ())]
        while heads:
            self.budget += BUDGET_PER_TOKEN
            cursor = heads[0].cursor if len(heads) == 1 else min(head.cursor for head in heads)
            self.heads = [*heads]
            heads = []
            for index, head in enumerate(self.heads):
                if head and head.cursor == cursor:
                    self.heads[index] = None
                    head = self._advance(head)
                if head and not (heads and self._merge_head(head, heads)):
                    heads.append(head)
            if len(heads) > 1:
                heads.sort(key=attrgetter("dynamic_precedence"), reverse=True)
        return self.root

    def _advance(self, head: StackNode) -> StackNode | None:
        """Reduce until the next token is shifted. Other versions are appended to `heads`."""
        automaton, cursor, initial_head = self.automaton, head.cursor, head
        if (scanned := self.scan(head.state, cursor)) is None:
            self._record_failure(head)
            return None
        token, next_cursor = scanned
        while True:
            state = head.state
            actions = state.actions.get(token[0]) or automaton.compute_actions(state, token[0])
            reductions, target = actions
            if not reductions:
                if target is None:
                    self._record_failure(initial_head)
                    return None
                return StackNode(target, next_cursor, head, token)
            self._spend_budget(1, cursor)
            is_deterministic = target is None and len(reductions) == len(self.heads) == 1
            if is_deterministic and (reduced := self._reduce_unmerged(head, reductions[0])):
                head = reduced
                continue
            continued_index = None
            for production in reductions:
                first_index = len(self.heads)
                self._reduce(head, production, next_cursor)
                if len(self.heads) > first_index:
                    continued_index = first_index
            if target:
                return StackNode(target, next_cursor, head, token)
            if continued_index is None or not (reduced := self.heads.pop(continued_index)):
                return None
            head = reduced

    def _reduce_unmerged(self, head: StackNode, production: Production) -> StackNode | None:
        """A faster `_reduce` for a stack without merged versions. Returns None for others."""
        if production.lhs < 0:
            return None
        node, children, dynamic_precedence = head, [], production.dynamic_precedence
        for _ in production.steps:
            if len(node.links) > 1:
                return None
            node, child = node.links[0]
            children.append(child)
            dynamic_precedence += child[2]
        children.reverse()
        lhs = production.lhs
        state = node.state.gotos.get(lhs) or self.automaton.compute_goto(node.state, lhs)
        return StackNode(state, head.cursor, node, (lhs, production, dynamic_precedence, children))

    def _reduce(self, head: StackNode, production: Production, next_cursor: int) -> None:
        paths: list[tuple[StackNode, tuple]] = [(head, ())]
        for _ in production.steps:
            paths = [(x, (child, *children)) for node, children in paths for x, child in node.links]
            self._spend_budget(len(paths), head.cursor)
        trees: dict[StackNode, Subtree] = {}
        lhs = production.lhs
        for node, children in paths:
            dynamic_precedence = production.dynamic_precedence + sum(x[2] for x in children)
            tree = lhs, production, dynamic_precedence, children
            trees[node] = self._select_tree(trees.get(node), tree)
        for node, tree in trees.items():
            if lhs < 0:
                self.root, self.end_cursor = self._select_tree(self.root, tree), next_cursor
                continue
            state = node.state.gotos.get(lhs) or self.automaton.compute_goto(node.state, lhs)
            if not self._merge_head(
                reduced := StackNode(state, head.cursor, node, tree), self.heads
            ):
                self.heads.append(reduced)

    def _merge_head(self, head: StackNode, heads: list[StackNode] | list[StackNode | None]) -> bool:
        self._spend_budget(len(heads) // 8, head.cursor)
        for other in heads:
            if other and other.state is head.state and other.cursor == head.cursor:
                self._merge_nodes(other, head)
                return True
        return False

    def _merge_nodes(self, target: StackNode, source: StackNode) -> None:
        pending = [(target, link) for link in source.links]
        for node, (previous, tree) in pending:
            self._spend_budget(1 + len(node.links), node.cursor)
            node.dynamic_precedence = max(
                node.dynamic_precedence, previous.dynamic_precedence + tree[2]
            )
            for index, (other, other_tree) in enumerate(node.links):
                if (
                    other.state is previous.state
                    and other.cursor == previous.cursor
                    and _get_signature(other_tree) == _get_signature(tree)
                ):
                    if tree[2] > other_tree[2]:
                        node.links[index] = other, tree
                    if other is not previous:
                        pending += [(other, link) for link in previous.links]
                    break
            else:
                node.links.append((previous, tree))

    def _select_tree(self, first: Subtree | None, second: Subtree) -> Subtree:
        """Prefer the higher dynamic precedence, then the smaller signatures in preorder."""
        if first is None or first[2] != second[2]:
            return first if first and first[2] > second[2] else second
        pending = [(first, second)]
        while pending:
            left, right = pending.pop()
            self.budget -= 1
            if _get_signature(left) != _get_signature(right):
                return first if _get_signature(left) < _get_signature(right) else second
            if left is not right and left[1]:
                pending += zip(reversed(left[3]), reversed(right[3]), strict=True)
        return first

    def _spend_budget(self, amount: int, cursor: int) -> None:
        self.budget -= amount
        if self.budget < 0:
            raise BudgetExceededError(cursor)

    def _record_failure(self, head: StackNode) -> None:
        if not self.failed_heads or head.cursor > self.failed_heads[0].cursor:
            self.failed_heads = [head]
        elif head.cursor == self.failed_heads[0].cursor:
            self.failed_heads.append(head)


def _get_signature(tree: Subtree) -> tuple[int, int]:
    """Return the symbol and the number of children."""
    return tree[0], len(tree[3]) if tree[1] else 0


def list_tokens(*trees: Subtree) -> list[Subtree]:
    tokens, pending = [], list(reversed(trees))
    while pending:
        if (tree := pending.pop())[1] is None:
            tokens.append(tree)
        else:
            pending += reversed(tree[3])
    return tokens

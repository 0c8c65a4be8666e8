"""A lazily built DFA that matches lexer rules as ANTLR's lexer does.

An expression is a JSON value:

    "a"                  that character
    "[a-z]"              any longer string is a regular expression that matches one character
    ""                   the end of the input
    ["call", name]       another rule, which may be recursive
    ["sequence", ...], ["choice", ...]
    [operator, item]     the operator is ?, * or +, followed by ? if it is non-greedy
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import regex

END_OF_INPUT = ""
# The kinds of NFA nodes. A node is a list of its kind and two operands.
_CHARACTER, _BRANCH, _CALL, _RETURN = range(4)
_RETURN_NODE = 0
# A rule's index, an NFA node, the id of a call stack, and whether it passed a non-greedy branch.
type Configuration = tuple[int, int, int, bool]


class StackTable:
    """Immutable stacks with constant-time operations and comparison. The empty stack has id 0."""

    def __init__(self) -> None:
        # The top item of each stack, and the id of the remainder.
        self.entries: list[tuple[Any, int]] = [(None, 0)]
        self._ids: dict[tuple[Any, int], int] = {}

    def push_item(self, item: Any, stack_id: int) -> int:
        new_id = self._ids.setdefault((item, stack_id), len(self.entries))
        if new_id == len(self.entries):
            self.entries.append((item, stack_id))
        return new_id


class State(dict[str, "State | None"]):
    """A DFA state. It maps a character to the next state, or to None if no rule can continue."""

    __slots__ = ("automaton", "configurations", "rule_index")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, automaton: "Automaton", configurations: tuple[Configuration, ...]) -> None:
        self.automaton, self.configurations = automaton, configurations
        # The first rule that matches the text so far, or -1.
        self.rule_index = next((x[0] for x in configurations if x[1] == _RETURN_NODE), -1)

    def __missing__(self, character: str) -> "State | None":
        self[character] = state = self.automaton.compute_next_state(self, character)
        return state


class BudgetError(Exception):
    """Building DFA states has used up `Automaton.budget`."""


class Automaton:
    def __init__(self, rules: Mapping[str, Any]) -> None:
        self.nodes: list[list[Any]] = [[_RETURN, None, None]]
        self.entry_nodes = {name: self._add_nodes(x, _RETURN_NODE) for name, x in rules.items()}
        self.stacks = StackTable()
        self.states: dict[tuple[Configuration, ...], State] = {}
        # The number of configurations that may still be visited.
        self.budget = 0
        self._compile_pattern = cache(regex.compile)

    def _add_node(self, *node: Any) -> int:
        self.nodes.append(list(node))
        return len(self.nodes) - 1

    def _add_nodes(self, expr: Any, next_node: int) -> int:
        """Return the first node of `expr`, which continues at `next_node`."""
        if isinstance(expr, str):
            return self._add_node(_CHARACTER, expr, next_node)
        kind, *items = expr
        if kind == "call":
            return self._add_node(_CALL, items[0], next_node)
        if kind == "sequence":
            for item in reversed(items):
                next_node = self._add_nodes(item, next_node)
            return next_node
        if kind == "choice":
            return self._add_node(_BRANCH, [self._add_nodes(x, next_node) for x in items], False)
        is_nongreedy = len(kind) == 2
        branch = self._add_node(_BRANCH, None, is_nongreedy)
        body = self._add_nodes(items[0], next_node if kind[0] == "?" else branch)
        self.nodes[branch][1] = [next_node, body] if is_nongreedy else [body, next_node]
        return body if kind[0] == "+" else branch

    def build_start_state(self, indexed_names: Iterable[tuple[int, str]]) -> State | None:
        return self._close([(i, self.entry_nodes[name], 0, False) for i, name in indexed_names])

    def compute_next_state(self, state: State, character: str) -> State | None:
        moved = []
        for rule_index, node, stack_id, is_nongreedy in state.configurations:
            kind, pattern, next_node = self.nodes[node]
            if kind == _CHARACTER and (
                self._compile_pattern(pattern).match(character)
                if len(pattern) > 1
                else pattern == character
            ):
                moved.append((rule_index, next_node, stack_id, is_nongreedy))
        return self._close(moved)

    def _close(self, configurations: list[Configuration]) -> State | None:
        """Follow the empty transitions in order of priority.

        Once a rule has matched, its remaining configurations with a non-greedy branch are dropped.
        """
        closure: list[Configuration] = []
        visited: set[Configuration] = set()
        matched_index = -1
        pending = configurations[::-1]
        while pending:
            rule_index, node, stack_id, is_nongreedy = configuration = pending.pop()
            if configuration in visited or (is_nongreedy and rule_index == matched_index):
                continue
            visited.add(configuration)
            self.budget -= 1
            if self.budget < 0:
                raise BudgetError
            kind, first, second = self.nodes[node]
            if kind == _CHARACTER:
                closure.append(configuration)
            elif kind == _BRANCH:
                pending += [(rule_index, x, stack_id, is_nongreedy or second) for x in first[::-1]]
            elif kind == _CALL:
                if second != _RETURN_NODE:
                    stack_id = self.stacks.push_item(second, stack_id)
                pending.append((rule_index, self.entry_nodes[first], stack_id, is_nongreedy))
            elif stack_id:
                node, stack_id = self.stacks.entries[stack_id]
                pending.append((rule_index, node, stack_id, is_nongreedy))
            else:
                closure.append(configuration)
                matched_index = rule_index
        if not (key := tuple(closure)):
            return None
        if key not in self.states:
            self.states[key] = State(self, key)
        return self.states[key]

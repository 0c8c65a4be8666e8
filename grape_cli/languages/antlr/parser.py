"""A parser that builds the trees of ANTLR's ALL(*) algorithm.

At each decision, ALL(*) takes the first alternative with which the remaining input parses. That is
also the first parse of a depth-first search, which needs no lookahead automata. The search has one
token of lookahead, and it records where each call ends, so that backtracking repeats no call.
"""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from grape_cli.grammar.derivation import Step
from grape_cli.languages.antlr.tables import (
    CALL,
    END,
    EOF_TYPE_ID,
    LITERAL,
    LOOP,
    PROBE_TYPE_ID,
    RETURN,
    VALUE,
    Instruction,
)

# The paths that the search may abandon or merge: a few seconds of work, and some per token.
BASE_BUDGET = 3_000_000
BUDGET_PER_TOKEN = 200
# This bounds the memory to a few gigabytes.
MAX_BUDGET = 20_000_000
# Steps are kept as a binary tree of pairs, so that paths share them and concatenation is constant.
type Rope = Step | tuple[Rope, Rope] | None


class SearchResult(NamedTuple):
    # None if the tokens do not parse.
    steps: Rope
    # The index of the first token that no path matches.
    error_index: int = 0
    # The token types that paths expected at a `PROBE_TYPE_ID`, as a bit mask.
    expected_types: int = 0


class SearchBudgetError(Exception):
    """The search has too many paths."""


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """The search allocates many long-lived tuples and no cycles, so collection only costs time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@_pause_garbage_collection()
def search_parse(
    start: Instruction, types: list[int], texts: list[str], merges: list[Rope] | None = None
) -> SearchResult:
    """Return the first parse of `types`, which ends with `EOF_TYPE_ID` or `PROBE_TYPE_ID`.

    If `merges` is given, search all paths, and append the steps of each path that another joins.
    """
    instruction, index = start, 0
    steps: Any = None
    # A frame has the steps by end index, the minimum precedence, and the state of its caller.
    frame: Any = ({}, 0, None, None, None)
    root_ends = frame[0]
    # For each call: its ends, and the size and top of `choices` when it started.
    calls: dict[tuple[Any, int, int], tuple[dict[int, Rope], int, Any]] = {}
    # Holding every `ends` keeps its id unique.
    replaced_ends = []
    visited: dict[tuple[int, int, int], Rope] = {}
    # The instruction, index, frame and steps of each path that is still to be tried, above None.
    choices: list[Any] = [None]
    # Paths can only join at an index that an abandoned path has reached.
    error_index = -1
    max_recorded_index = -1 if merges is None else sys.maxsize
    expected_types = 0
    budget = min(BASE_BUDGET + BUDGET_PER_TOKEN * len(types), MAX_BUDGET)
    while True:
        opcode, operand, precedence, following = instruction
        if opcode >= CALL:
            key = None
            if opcode == END:
                if types[index] == EOF_TYPE_ID:
                    # This consumes nothing, so a loop could repeat it without end.
                    instruction, max_recorded_index = following, sys.maxsize
                    continue
            elif (
                index <= max_recorded_index
                and (first := visited.get(key := (id(frame[0]), id(instruction), index), 0)) != 0
            ):
                if merges is not None:
                    merges.append(first)
            else:
                if key:
                    visited[key] = steps
                    budget -= 1
                type_id = types[index]
                if type_id == PROBE_TYPE_ID:
                    expected_types |= operand.first
                if opcode == LOOP:
                    alternatives = operand.select_alternatives(type_id, frame[1], precedence)
                elif (alternatives := operand[type_id]) and opcode == CALL:
                    record = calls.get(call := (operand, precedence, index))
                    if record and index in record[0] and _is_in_progress(record, choices):
                        replaced_ends.append(record[0])
                        if len(replaced_ends) > budget:
                            raise SearchBudgetError
                        record = None
                    if record is None:
                        frame, steps = ({}, precedence, following, frame, steps), None
                        calls[call] = frame[0], len(choices), choices[-1]
                    else:
                        for end, result in reversed(record[0].items()):
                            choices.append((following, end, frame, (steps, result)))
                        alternatives = ()
                if alternatives:
                    previous_steps, remaining_count = steps, len(alternatives)
                    for rule_id, instruction, _ in alternatives:
                        # An operator's rule is the parent of the steps so far.
                        steps = (
                            (rule_id, previous_steps)
                            if opcode == LOOP
                            else (previous_steps, rule_id)
                        )
                        if remaining_count := remaining_count - 1:
                            choices.append((instruction, index, frame, steps))
                    continue
        elif opcode == RETURN:
            ends = frame[0]
            if index not in ends:
                ends[index] = steps
                if ends is not root_ends:
                    _, _, instruction, frame, caller_steps = frame
                    steps = (caller_steps, steps)
                    continue
                if merges is None:
                    break
            elif merges is not None:
                merges.append(ends[index])
        elif types[index] == operand:
            if opcode == VALUE:
                steps = (steps, texts[index])
            instruction = following
            index += 1
            continue
        if index >= error_index:
            error_index = index
            max_recorded_index = max(max_recorded_index, index)
            if types[index] == PROBE_TYPE_ID and opcode in (LITERAL, VALUE, END):
                expected_types |= 1 << operand
        if choices[-1] is None:
            break
        if (budget := budget - 1) < 0:
            raise SearchBudgetError
        instruction, index, frame, steps = choices.pop()
    return SearchResult(next(iter(root_ends.values()), None), error_index, expected_types)


def _is_in_progress(record: tuple[Any, int, Any], choices: list[Any]) -> bool:
    """Return whether the search has yet to backtrack out of a call, which may have more ends.

    Such a call is repeated only after it has matched the empty string.
    """
    _, choice_count, last_choice = record
    return len(choices) >= choice_count and choices[choice_count - 1] is last_choice


def flatten_steps(rope: Rope) -> list[Step]:
    steps = []
    stack: list[Any] = [rope]
    while stack:
        node = stack.pop()
        while type(node) is tuple:
            stack.append(node[0])
            node = node[1]
        if node is not None:
            steps.append(node)
            # Shared empty subtrees can make a derivation exponential in the grammar's size.
            if len(steps) > MAX_BUDGET:
                raise SearchBudgetError
    return steps[::-1]


def contains_any(rope: Rope, parts: list[Rope]) -> bool:
    """Return whether one of `parts` is a node of `rope`."""
    part_ids = set(map(id, parts))
    stack = [rope]
    while stack:
        if isinstance(node := stack.pop(), tuple):
            if id(node) in part_ids:
                return True
            stack += node
    return False

"""A backtracking parser over an LALR automaton.

At a conflict, or where several tokens match, the alternatives are saved and tried if the first
fails. This resolves local conflicts, such as a list's trailing comma, in linear time.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from grape_cli.languages.generic.automaton import Automaton, Reduction, State
from grape_cli.languages.generic.lexer import EOF_TYPE_ID, Token
from grape_cli.languages.generic.productions import (
    ParseBudgetError,
    ParseResult,
    Scanner,
    UnexpectedTokenError,
    build_parse_result,
)

# The budget of parser actions: a constant, plus an amount for each character consumed. Beyond it,
# the Earley parser is faster.
BASE_ACTION_BUDGET = 10_000
ACTION_BUDGET_PER_CHARACTER = 60

# A linked stack: a state, the tree on which it was entered, and the rest of the stack. A tree is a
# token, or a list of its steps and children in reverse order.
Stack = tuple[State, Any, Any]


def parse_lalr(automaton: Automaton, scanner: Scanner, detect_ambiguity: bool) -> ParseResult:
    parses = list(islice(_iterate_trees(automaton.start_state, scanner), 1 + detect_ambiguity))
    tree, has_conflicts = parses[0]
    return build_parse_result([tree], len(parses) > 1)._replace(has_conflicts=has_conflicts)


def _iterate_trees(start_state: State, scanner: Scanner) -> Iterator[tuple[Any, bool]]:
    """Yield each parse tree, by depth-first search, and whether untried reductions remain."""
    stack: Any = (start_state, None, None)
    token: Any = None
    alternatives: list[tuple[Stack, Token, Any]] = []
    offset = max_offset = action_count = 0
    stacks_at_max_offset: list[Stack] = []
    has_parse = False
    while True:
        if token and token[0] == EOF_TYPE_ID:
            has_parse = True
            yield stack[2][1], any(alternative[2] for alternative in alternatives)
        else:
            if offset > max_offset:
                max_offset, stacks_at_max_offset = offset, [stack]
            elif offset == max_offset:
                stacks_at_max_offset.append(stack)
            for token in reversed(scanner(offset, stack[0].accepted_types)):
                alternatives.append((stack, token, None))
        action_budget = BASE_ACTION_BUDGET + ACTION_BUDGET_PER_CHARACTER * max_offset
        action: Any = None
        while type(action) is not State:
            if (action_count := action_count + 1) > action_budget:
                raise ParseBudgetError
            if action is None:
                if not alternatives:
                    if has_parse:
                        return
                    expected_type_ids = _find_expected_type_ids(stacks_at_max_offset)
                    raise UnexpectedTokenError(max_offset, expected_type_ids)
                stack, token, action = alternatives.pop()
            if action is not None:
                stack = _apply_reduction(stack, action)
            actions = stack[0].actions.get(token[0])
            action = actions[0] if actions else None
            if actions and len(actions) > 1:
                alternatives += [(stack, token, reduction) for reduction in actions[:0:-1]]
        stack, offset = (action, token, stack), token[2]


def _apply_reduction(stack: Stack, reduction: Reduction) -> Stack:
    lhs, reversed_layout = reduction
    tree = []
    for item in reversed_layout:
        if item is None:
            _, item, stack = stack
        tree.append(item)
    return stack[0].transitions[lhs], tree, stack


def _find_expected_type_ids(stacks: list[Stack]) -> set[int]:
    """Return the token types that lead to a shift. LALR lookahead sets are supersets of these."""
    expected_type_ids = set()
    for type_id in {type_id for stack in stacks for type_id in stack[0].actions}:
        queue = list(stacks)
        for stack in queue:
            actions = stack[0].actions.get(type_id, [])
            can_shift = any(isinstance(action, State) for action in actions)
            if can_shift or len(queue) > BASE_ACTION_BUDGET:
                expected_type_ids.add(type_id)
                break
            queue += [
                _apply_reduction(stack, action) for action in actions if isinstance(action, tuple)
            ]
    return expected_type_ids

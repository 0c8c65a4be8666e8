"""An LALR(1) automaton that keeps its conflicts. Lookaheads follow DeRemer and Pennello (1982)."""

from collections import defaultdict
from functools import cached_property
from itertools import combinations

from grape_cli.languages.generic.analysis import (
    compute_max_depth,
    find_reachable_nodes,
    iterate_set_bits,
    propagate_masks,
)
from grape_cli.languages.generic.lexer import Lexer, TokenTypeIndex
from grape_cli.languages.generic.productions import NO_SYMBOL, ItemTable, Layout, ParseBudgetError

# The number of states can be exponential. Visiting this many items takes a few seconds.
MAX_CONSTRUCTION_STEPS = 3_000_000
# The construction takes time up to cubic in the depth of a chain of leftmost symbols.
MAX_LEFT_CORNER_DEPTH = 100

# A production's left-hand side, and its layout in reverse order.
Reduction = tuple[int, Layout]


class State:
    def __init__(self, lexer: Lexer) -> None:
        self.lexer = lexer
        self.transitions: dict[int, State] = {}
        # The set of token types, as a bit mask, on which each reduction applies.
        self.reductions: list[tuple[int, Reduction]] = []

    @cached_property
    def actions(self) -> dict[int, list["State | Reduction"]]:
        """For each token type id: the shift's target state, then the reductions by priority."""
        actions: dict[int, list[State | Reduction]] = {
            symbol: [target]
            for symbol, target in self.transitions.items()
            if symbol < len(self.lexer.token_types)
        }
        for mask, reduction in self.reductions:
            for type_id in iterate_set_bits(mask):
                actions.setdefault(type_id, []).append(reduction)
        return actions

    @cached_property
    def accepted_types(self) -> TokenTypeIndex:
        return self.lexer.build_index(self.actions)


class Automaton:
    """The constructor raises `ParseBudgetError` if the automaton would be too large."""

    def __init__(self, items: ItemTable, lexer: Lexer) -> None:
        self.items, self.step_count = items, 0
        states = self._build_states(lexer)
        self.start_state = states[0]
        # Whether some state has two reductions for one token, of equal and of unequal priority.
        self.has_collisions = self.uses_priorities = False
        for state, masks in self._compute_lookaheads(states).items():
            ordered = sorted(masks, key=lambda item: (-items.productions[item].priority, item))
            reductions = [(masks[item], items.productions[item]) for item in ordered]
            state.reductions = [(mask, (x.lhs, x.layout[::-1])) for mask, x in reductions]
            self._count_steps(len(reductions) ** 2)
            for (mask, first), (other_mask, second) in combinations(reductions, 2):
                if mask & other_mask:
                    self.has_collisions |= first.priority == second.priority
                    self.uses_priorities |= first.priority != second.priority

    def _count_steps(self, step_count: int) -> None:
        self.step_count += step_count
        if self.step_count > MAX_CONSTRUCTION_STEPS:
            raise ParseBudgetError

    def _build_states(self, lexer: Lexer) -> list[State]:
        next_symbols, initial_items = self.items.next_symbols, self.items.initial_items
        left_corners = {
            lhs: list({next_symbols[item] for item in items} & initial_items.keys())
            for lhs, items in initial_items.items()
        }
        if compute_max_depth(left_corners) > MAX_LEFT_CORNER_DEPTH:
            raise ParseBudgetError
        kernels: list[tuple[int, ...]] = [(0,)]
        states = {kernels[0]: State(lexer)}
        for kernel in kernels:
            predicted = find_reachable_nodes(left_corners, (next_symbols[x] for x in kernel))
            closure = [*kernel, *(x for lhs in predicted for x in initial_items.get(lhs, ()))]
            self._count_steps(len(closure))
            targets = defaultdict(list)
            for item in sorted(closure):
                targets[next_symbols[item]].append(item + 1)
            targets.pop(NO_SYMBOL, None)
            transitions = states[kernel].transitions
            for symbol, target_items in targets.items():
                if (target := tuple(target_items)) not in states:
                    states[target] = State(lexer)
                    kernels.append(target)
                transitions[symbol] = states[target]
        return list(states.values())

    def _compute_lookaheads(self, states: list[State]) -> dict[State, dict[int, int]]:
        """Return for each state the lookahead mask of each complete item."""
        next_symbols, initial_items = self.items.next_symbols, self.items.initial_items
        nullable = self.items.nullable_symbols
        state_ids = {state: index for index, state in enumerate(states)}
        # The token types that each state can shift, directly or after nullable symbols.
        read_masks = propagate_masks(
            [sum(1 << x for x in state.transitions if x not in initial_items) for state in states],
            [
                [state_ids[state.transitions[x]] for x in nullable & state.transitions.keys()]
                for state in states
            ],
        )
        gotos = [(state, x) for state in states for x in state.transitions if x in initial_items]
        goto_ids = {goto: index for index, goto in enumerate(gotos)}
        includes: list[list[int]] = [[] for _ in gotos]
        lookbacks = []
        for goto_id, (origin, lhs) in enumerate(gotos):
            for initial_item in initial_items[lhs]:
                item, state = initial_item, origin
                suffix_gotos: list[int] = []
                while (symbol := next_symbols[item]) != NO_SYMBOL:
                    if symbol not in nullable:
                        suffix_gotos = []
                    if symbol in initial_items:
                        suffix_gotos.append(goto_ids[state, symbol])
                    item, state = item + 1, state.transitions[symbol]
                for included_id in suffix_gotos:
                    includes[included_id].append(goto_id)
                lookbacks.append((state, item, goto_id))
                self._count_steps(item - initial_item)
        follow_masks = propagate_masks(
            [read_masks[state_ids[state.transitions[lhs]]] for state, lhs in gotos], includes
        )
        lookaheads = defaultdict[State, dict[int, int]](lambda: defaultdict(int))
        for state, item, goto_id in lookbacks:
            lookaheads[state][item] |= follow_masks[goto_id]
        return lookaheads

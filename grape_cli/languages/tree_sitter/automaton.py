"""A canonical LR(1) automaton that is built on demand, with tree-sitter's conflict resolution.

A set of terminals is an integer in which bit n is the token n. The bits after the end of the text
stand for the end of an extra, then for each set of reserved words that applies to the word token.

As in tree-sitter, items that differ only in their completed symbols are one item, which determines
when stack versions merge. An item's production is therefore a representative of several.
"""

from collections.abc import Mapping
from typing import Any

from grape_cli.languages.tree_sitter.productions import (
    Precedence,
    Production,
    ProductionTable,
    Step,
    Template,
)

# A production, the number of its steps that are complete, and its set of lookahead terminals.
type Item = tuple[Production, int, int]
# The productions to reduce, and the state to shift to.
type Actions = tuple[tuple[Production, ...], State | None]


class State:
    __slots__ = ("actions", "closure", "gotos", "kernel", "terminals")

    def __init__(self, kernel: list[Item], closure: dict[int, int], terminals: int) -> None:
        self.kernel = kernel
        # The lookaheads of each non-terminal whose productions can start here.
        self.closure = closure
        # The terminals that have an action.
        self.terminals = terminals
        self.actions: dict[int, Actions] = {}
        self.gotos: dict[int, State] = {}


class Automaton:
    def __init__(self, hints: Mapping[str, Any], table: ProductionTable, roots: list[str]) -> None:
        """`roots` has the start rule, then the extras that are not tokens."""
        self.table, self.word = table, hints["word"]
        self.end_symbol, self.end_of_extra = table.end_symbol, table.end_symbol + 1
        self.orderings = [
            [name if kind == "STRING" else table.symbols.get(name, -2) for kind, name in ordering]
            for ordering in hints["precedences"]
        ]
        self.states: dict[frozenset[Item], State] = {}
        self.productions: list[Production] = []
        # By a production and a dot, and by the properties that identify such an item.
        self.representatives: dict[tuple, Production] = {}
        # By the representative of a complete item, then by the symbols of its children.
        self.templates: dict[Production, dict[tuple[int, ...], Template]] = {}
        # By first symbol, then by left side.
        self.productions_by_first: dict[int, dict[int, list[Production]]] = {}
        self.first_sets: dict[int, int] = {}
        # For each A and B in `A -> B ...`: the terminals after B, and whether B can end A.
        self.left_corners: dict[int, dict[int, tuple[int, bool]]] = {}
        root_productions = [table.build_root_productions(name) for name in roots]
        self._analyze_productions([x for productions in root_productions for x in productions])
        self.initial_state, *self.extra_states = (
            self._get_state([(x, 0, 1 << self.end_symbol + bool(index)) for x in productions])
            for index, productions in enumerate(root_productions)
        )

    def get_reserved_index(self, state: State) -> int | None:
        """Return the index of the reserved words in `state`, or None if it accepts no word."""
        reserved_bits = state.terminals >> self.end_of_extra + 1
        return reserved_bits.bit_length() - 1 if reserved_bits else None

    def compute_goto(self, state: State, symbol: int) -> State:
        items = [
            (production, dot + 1, lookaheads)
            for production, dot, lookaheads in state.kernel
            if dot < len(production.steps) and production.steps[dot].symbol == symbol
        ]
        for lhs, productions in self.productions_by_first.get(symbol, {}).items():
            if (lookaheads := state.closure.get(lhs)) is not None:
                items += [(production, 1, lookaheads) for production in productions]
        state.gotos[symbol] = self._get_state(items)
        return state.gotos[symbol]

    def compute_actions(self, state: State, terminal: int) -> Actions:
        reductions: list[Production] = []
        shifts: list[tuple[Precedence, int]] = []
        for production, dot, lookaheads in state.kernel:
            if dot < len(production.steps):
                if self._get_first_set(production.steps[dot]) >> terminal & 1:
                    shifts.append((_get_step(production, dot).precedence, production.lhs))
            elif self._restrict_lookaheads(production, lookaheads) >> terminal & 1:
                order = self._compare(_get_step(production).precedence, production.lhs, reductions)
                if order >= 0:
                    reductions = [production] if order else [*reductions, production]
        if shifts and reductions:
            preference = self._resolve_conflict(shifts, reductions)
            shifts, reductions = shifts * (preference >= 0), reductions * (preference <= 0)
        target = self.compute_goto(state, terminal) if shifts else None
        state.actions[terminal] = tuple(reductions), target
        return state.actions[terminal]

    def _resolve_conflict(
        self, shifts: list[tuple[Precedence, int]], reductions: list[Production]
    ) -> int:
        """Return 1 to shift, -1 to reduce and 0 to do both."""
        owners = {lhs for _, lhs in shifts} | {production.lhs for production in reductions}
        if len(owners) == 1 and owners.pop() >= self.table.first_repeat_symbol:
            return -1
        orders = {self._compare(precedence, lhs, reductions) for precedence, lhs in shifts}
        associativities = {_get_step(production).associativity for production in reductions}
        if 1 in orders:
            return int(-1 not in orders)
        if 0 in orders and associativities == {"right"}:
            return 1
        return -1 if -1 in orders or associativities == {"left"} else 0

    def _compare(self, precedence: Precedence, lhs: int, reductions: list[Production]) -> int:
        """Return the sign of `precedence` in the rule `lhs` minus that of `reductions`."""
        if not reductions:
            return 0
        left, right = precedence or 0, _get_step(reductions[-1]).precedence or 0
        if isinstance(left, int) and isinstance(right, int) and (left or right):
            return (left > right) - (left < right)
        left_entries = {left if isinstance(left, str) else None, lhs}
        right_entries = {right if isinstance(right, str) else None, *(x.lhs for x in reductions)}
        for ordering in self.orderings:
            sides = [x in left_entries for x in ordering if x in left_entries or x in right_entries]
            if len(set(sides)) == 2:
                return 1 if sides[0] else -1
        return 0

    def _restrict_lookaheads(self, production: Production, lookaheads: int) -> int:
        return lookaheads & 1 << self.end_symbol if production.requires_end else lookaheads

    def _get_first_set(self, step: Step) -> int:
        if step.symbol > self.end_symbol:
            return self.first_sets[step.symbol]
        reserved_bit = (step.symbol == self.word) << self.end_of_extra + 1 + step.reserved_index
        return 1 << step.symbol | reserved_bit

    def _analyze_productions(self, root_productions: list[Production]) -> None:
        productions = self.productions
        productions += root_productions
        for production in productions:
            for step in production.steps:
                if step.symbol > self.end_symbol and step.symbol not in self.first_sets:
                    self.first_sets[step.symbol], self.left_corners[step.symbol] = 0, {}
                    productions += self.table.get_productions(step.symbol)
        for production in productions:
            representative = self._get_representative(production, len(production.steps))
            symbols = tuple(step.symbol for step in production.steps)
            self.templates.setdefault(representative, {}).setdefault(symbols, production.template)
        productions = productions[len(root_productions) :]
        for production in productions:
            by_lhs = self.productions_by_first.setdefault(production.steps[0].symbol, {})
            by_lhs.setdefault(production.lhs, []).append(production)
            self.first_sets[production.lhs] |= self._get_first_set(production.steps[0])
        pending = list(self.first_sets)
        while pending:
            symbol = pending.pop()
            for lhs in self.productions_by_first.get(symbol, ()):
                if self.first_sets[symbol] & ~self.first_sets[lhs]:
                    self.first_sets[lhs] |= self.first_sets[symbol]
                    pending.append(lhs)
        for production in productions:
            if (symbol := production.steps[0].symbol) > self.end_symbol:
                corners = self.left_corners[production.lhs]
                terminals, is_last = corners.get(symbol, (0, False))
                if len(production.steps) > 1:
                    terminals |= self._get_first_set(production.steps[1])
                corners[symbol] = terminals, is_last or len(production.steps) == 1

    def _get_representative(self, production: Production, dot: int) -> Production:
        if (representative := self.representatives.get((production, dot))) is None:
            last_step = _get_step(production, dot)
            key = (
                (production.lhs, production.dynamic_precedence, production.requires_end),
                tuple((step.alias, step.field) for step in production.steps[:dot]),
                (last_step.precedence, last_step.associativity),
                production.steps[dot:],
            )
            representative = self.representatives.setdefault(key, production)
            self.representatives[production, dot] = representative
        return representative

    def _get_state(self, items: list[Item]) -> State:
        merged: dict[tuple[Production, int], int] = {}
        for production, dot, lookaheads in items:
            core = self._get_representative(production, dot), dot
            merged[core] = merged.get(core, 0) | lookaheads
        kernel = [(*core, lookaheads) for core, lookaheads in merged.items()]
        if (key := frozenset(kernel)) in self.states:
            return self.states[key]
        terminals = 0
        pending: list[tuple[int, int]] = []
        for production, dot, lookaheads in kernel:
            if not (steps := production.steps[dot : dot + 2]):
                terminals |= self._restrict_lookaheads(production, lookaheads)
                continue
            terminals |= self._get_first_set(steps[0])
            if steps[0].symbol > self.end_symbol:
                following = self._get_first_set(steps[1]) if steps[1:] else lookaheads
                pending.append((steps[0].symbol, following))
        closure: dict[int, int] = {}
        for symbol, lookaheads in pending:
            if lookaheads & ~closure.get(symbol, 0):
                lookaheads = closure[symbol] = closure.get(symbol, 0) | lookaheads
                pending += [
                    (corner, following | lookaheads if is_last else following)
                    for corner, (following, is_last) in self.left_corners[symbol].items()
                ]
        kernel.sort(key=lambda item: (item[1], item[0].lhs, item[0].dynamic_precedence))
        self.states[key] = State(kernel, closure, terminals)
        return self.states[key]


def _get_step(production: Production, dot: int | None = None) -> Step:
    """Return the step before `dot`, by default the last, or one without annotations."""
    steps = production.steps[:dot]
    return steps[-1] if steps else Step(0)

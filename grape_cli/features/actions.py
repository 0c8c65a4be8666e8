"""The decoder's actions, and the stack of unexpanded symbols that they operate on.

An action applies one rule, or several with no decision between them: a chain of unit rules, the
only rule of a symbol, a list's next item, an empty list or optional. Every single rule is an action
too, so folding never makes a program underivable.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from grape_cli.grammar.analysis import compute_min_step_counts
from grape_cli.grammar.derivation import Derivation, Step, walk_derivation
from grape_cli.grammar.rules import Grammar, decode_literal

# Rule ids in pre-order, with OPEN for each symbol that a later step expands.
Fragment = tuple[int, ...]
OPEN = -1
# A child index is 4 * the slot in the enclosing rule + the slot in a helper rule, each capped.
CHILD_INDEX_COUNT, ITEM_INDEX_COUNT, DEPTH_COUNT, PATH_LENGTH = 16 * 4, 12, 40, 10
_MAX_FRAGMENT_LENGTH = 64


class Frontier(NamedTuple):
    """The symbol to expand next, as the top of a linked stack that hypotheses share.

    Helper rules are transparent: an item of a list is a child of the rule that contains the list.
    """

    symbol: int
    # The nearest ancestor that is not a helper rule, or -1 at the root.
    enclosing_rule: int
    child_index: int
    item_index: int
    depth: int
    # The steps that applied the parent and grandparent, counted from 1; 0 if there is none.
    parent_step: int
    grandparent_step: int
    # Its symbol and then its ancestors', padded with the id after the last symbol's.
    path: tuple[int, ...]
    rest: "Frontier | None"


class _OpenSlot(NamedTuple):
    symbol: int
    # OPEN if only helper rules lie between the slot and the symbol that the action expanded.
    enclosing_rule: int
    child_index: int
    is_list_tail: bool


class _SlotFolding(NamedTuple):
    has_single_rule: bool
    continues_chain: bool
    is_list_tail: bool


class Actions:
    """Action ids are the grammar's rule ids, followed by those of the folded fragments."""

    def __init__(
        self, grammar: Grammar, folded_fragments: Sequence[Fragment] = (), fold_leaves: bool = True
    ) -> None:
        """Without `fold_leaves`, a choice of a rule that has only literals is its own action."""
        self.grammar, self.fold_leaves = grammar, fold_leaves
        self.symbols = list(dict.fromkeys([*grammar.rule_ids_by_lhs, *grammar.terminals]))
        self.symbol_ids = {symbol: index for index, symbol in enumerate(self.symbols)}
        single_rules = [(rule, *[OPEN] * len(slots)) for rule, slots in enumerate(grammar.slots)]
        self.fragments = [*single_rules, *folded_fragments]
        self._action_ids = {fragment: index for index, fragment in enumerate(self.fragments)}
        self.sizes = [len(fragment) - fragment.count(OPEN) for fragment in self.fragments]
        self._helper_symbols = frozenset(grammar.helpers)
        self._open_slots: dict[int, list[_OpenSlot]] = {}
        self.values = {
            index: decode_literal(rule.rhs[0])
            for index, rule in enumerate(grammar.rules)
            if rule.lhs in grammar.terminals
        }
        self.value_ids = {
            (self.symbol_ids[grammar.rules[index].lhs], value): index
            for index, value in self.values.items()
        }
        self.is_terminal = [symbol in grammar.terminals for symbol in self.symbols]

    def __len__(self) -> int:
        return len(self.fragments)

    @cached_property
    def root(self) -> Frontier:
        start = self.symbol_ids[self.grammar.start]
        path = (start, *[len(self.symbols)] * (PATH_LENGTH - 1))
        return Frontier(start, -1, 0, 0, 0, 0, 0, path, None)

    def advance_frontier(self, frontier: Frontier, action: int, step_index: int) -> Frontier | None:
        """Return the frontier after `action`, or None if the derivation is complete."""
        if action not in self._open_slots:
            self._open_slots[action] = self._find_open_slots(action)[::-1]
        _, rule, child_index, item_index, depth, parent, grandparent, path, stack = frontier
        new_depth, new_parent = min(depth + 1, DEPTH_COUNT - 1), step_index + 1
        ancestors = path[:-1]
        for symbol, slot_rule, slot_index, is_list_tail in self._open_slots[action]:
            if slot_rule != OPEN:
                new_path = (symbol, *ancestors)
                stack = Frontier(
                    symbol, slot_rule, slot_index, 0, new_depth, new_parent, parent, new_path, stack
                )
            else:
                new_item = min(item_index + is_list_tail, ITEM_INDEX_COUNT - 1)
                new_child, new_path = child_index // 4 * 4 + slot_index, (symbol, *path[1:])
                stack = Frontier(
                    symbol, rule, new_child, new_item, depth, parent, grandparent, new_path, stack
                )
        return stack

    def _find_open_slots(self, action: int) -> list[_OpenSlot]:
        open_slots = []
        stack = [_OpenSlot(0, OPEN, 0, False)]
        for rule in self.fragments[action]:
            slot = stack.pop()
            if rule == OPEN:
                open_slots.append(slot)
                continue
            is_helper = self.grammar.rules[rule].lhs in self._helper_symbols
            enclosing_rule = slot.enclosing_rule if is_helper else rule
            for index, symbol in reversed(list(enumerate(self.grammar.slots[rule]))):
                child_index = (
                    slot.child_index // 4 * 4 + min(index, 3) if is_helper else 4 * min(index, 15)
                )
                is_tail = self._is_list_tail(rule, index)
                stack.append(
                    _OpenSlot(self.symbol_ids[symbol], enclosing_rule, child_index, is_tail)
                )
        return open_slots

    def _is_list_tail(self, rule: int, slot_index: int) -> bool:
        """Whether a slot is the remainder of the list that a helper rule adds an item to."""
        lhs, slots = self.grammar.rules[rule].lhs, self.grammar.slots[rule]
        tail_symbol = lhs.removesuffix("+").removesuffix("*") + "*"
        return lhs in self._helper_symbols and lhs[-1] in "*+" and slots[slot_index] == tail_symbol

    @cached_property
    def heads(self) -> list[int]:
        """The symbol that each action expands; -1 if the action has an unproductive slot."""
        step_counts, slots = self._min_step_counts, self.grammar.slots
        return [
            self.symbol_ids[self.grammar.rules[fragment[0]].lhs]
            if all(slot in step_counts for rule in fragment if rule != OPEN for slot in slots[rule])
            else -1
            for fragment in self.fragments
        ]

    @cached_property
    def shortest_completions(self) -> dict[int, int]:
        """For each symbol, the first action of its shortest derivation."""
        step_counts, slots = self._min_step_counts, self.grammar.slots
        return {
            self.symbol_ids[symbol]: min(
                (rule for rule in rules if self.heads[rule] >= 0),
                key=lambda rule: sum(step_counts[slot] for slot in slots[rule]),
            )
            for symbol, rules in self.grammar.rule_ids_by_lhs.items()
            if symbol in step_counts
        }

    @cached_property
    def _min_step_counts(self) -> dict[str, int]:
        empty_terminals = {
            x for x in self.grammar.terminals if x not in self.grammar.rule_ids_by_lhs
        }
        return compute_min_step_counts(self.grammar.without_values(), empty_terminals)

    def fold_derivation(self, derivation: Derivation) -> list[Step]:
        """Convert a derivation's rules and values to actions and values."""
        return [
            step if isinstance(step, str) else self._action_ids[step]
            for step in self._split_derivation(derivation)
        ]

    def unfold_steps(self, steps: Iterable[Step]) -> Derivation:
        derivation: list[Step] = []
        pending_rules: list[int] = []
        for step in steps:
            if isinstance(step, str):
                derivation.append(step)
            else:
                pending_rules += reversed(self.fragments[step])
            while pending_rules and (rule := pending_rules.pop()) != OPEN:
                derivation.append(rule)
        return tuple(derivation)

    def count_new_fragments(self, derivations: Iterable[Derivation]) -> Counter[Fragment]:
        """Count the occurrences in `derivations` of each fragment that has no action yet."""
        return Counter(
            step
            for derivation in derivations
            for step in self._split_derivation(derivation, allow_new_fragments=True)
            if isinstance(step, tuple) and step not in self._action_ids
        )

    def _split_derivation(
        self, derivation: Derivation, allow_new_fragments: bool = False
    ) -> list[Fragment | str]:
        children: list[list[int]] = [[] for _ in derivation]
        for index, (_, _, parent) in enumerate(walk_derivation(self.grammar, derivation)):
            if index:
                children[parent].append(index)
        segments: list[Fragment | str] = []
        stack = [0]
        while stack:
            node = stack.pop()
            if isinstance(step := derivation[node], str):
                segments.append(step)
                continue
            fragment, open_nodes = self._extract_fragment(derivation, children, node)
            if not allow_new_fragments and fragment not in self._action_ids:
                fragment, open_nodes = self.fragments[step], children[node]
            segments.append(fragment)
            stack += reversed(open_nodes)
        return segments

    def _extract_fragment(
        self, derivation: Derivation, children: list[list[int]], root: int
    ) -> tuple[Fragment, list[int]]:
        """Return the maximal fragment at `root`, and the nodes at its OPEN entries."""
        fragment: list[int] = []
        open_nodes = []
        # A node, whether the fragment includes it, and whether it is on the chain from `root`.
        stack = [(root, True, True)]
        while stack:
            node, is_folded, is_on_chain = stack.pop()
            rule = derivation[node]
            if not is_folded or isinstance(rule, str) or len(fragment) > _MAX_FRAGMENT_LENGTH:
                fragment.append(OPEN)
                open_nodes.append(node)
                continue
            fragment.append(rule)
            for (has_single_rule, continues_chain, is_list_tail), child in zip(
                self._slot_foldings[rule], reversed(children[node]), strict=True
            ):
                child_step = derivation[child]
                is_empty = isinstance(child_step, int) and not self.grammar.rules[child_step].rhs
                extends_chain = is_on_chain and continues_chain
                if not self.fold_leaves and isinstance(child_step, int) and not is_empty:
                    extends_chain &= bool(children[child])
                should_fold = extends_chain or has_single_rule or (is_empty and not is_list_tail)
                stack.append((child, should_fold, extends_chain))
        return tuple(fragment), open_nodes

    @cached_property
    def _slot_foldings(self) -> list[list[_SlotFolding]]:
        """One entry for each slot of each rule, last slot first."""
        grammar = self.grammar
        return [
            [
                _SlotFolding(
                    has_single_rule=len(grammar.rule_ids_by_lhs.get(symbol, ())) == 1,
                    continues_chain=index == 0
                    and not self._is_list_tail(rule, index)
                    and (len(rhs) == 1 or lhs in self._helper_symbols),
                    is_list_tail=self._is_list_tail(rule, index),
                )
                for index, symbol in reversed(list(enumerate(grammar.slots[rule])))
            ]
            for rule, (lhs, rhs) in enumerate(grammar.rules)
        ]

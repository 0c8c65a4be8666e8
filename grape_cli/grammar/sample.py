"""Random derivations of a grammar, sampled without any data."""

import heapq
import random
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress

import regex

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.analysis import compute_min_step_counts
from grape_cli.grammar.derivation import Derivation, Step
from grape_cli.grammar.patterns import sample_pattern
from grape_cli.grammar.rules import Grammar, Terminal

# Takes a terminal and a value, and returns whether the lexer accepts the value.
ValueValidator = Callable[[str, str], bool]
# A derivation has at most this many steps more than the minimum that reaches its target rule.
MAX_EXTRA_STEPS = 60
MAX_DERIVATION_STEPS = 100_000
# Covering every rule of a chain takes a number of steps quadratic in the chain's depth.
MAX_TOTAL_STEPS = 10_000_000
VALUES_PER_TERMINAL = 8


def sample_derivations(
    grammar: Grammar, count: int, seed: int, accepts_value: ValueValidator
) -> list[Derivation]:
    """Return `count` derivations, or more if that is needed to cover every usable rule."""
    sampler = _Sampler(grammar.without_values(), accepts_value, random.Random(seed))
    if (step_count := sampler.estimate_total_steps(count)) > MAX_TOTAL_STEPS:
        raise sampler.build_error(
            f"sampling {count:,} derivations that cover every rule needs about {step_count:,} "
            f"steps, which exceeds the limit of {MAX_TOTAL_STEPS:,}"
        )
    derivations = [
        sampler.sample_derivation(sampler.find_path(rule_id))
        for rule_id in sampler.iterate_target_rules()
        if rule_id not in sampler.used_rule_ids
    ]
    derivations += [sampler.sample_derivation([]) for _ in range(count - len(derivations))]
    sampler.rng.shuffle(derivations)
    return derivations


def sample_terminal_value(
    grammar: Grammar, terminal: str, accepts_value: ValueValidator, rng: random.Random
) -> str | None:
    """Sample a value from the pattern of `terminal`, preferring a nonempty non-keyword."""
    pattern = grammar.terminals.get(terminal, Terminal()).pattern
    if pattern is None:
        return None
    fallback = None
    with suppress(regex.error, RecursionError):
        for _ in range(100):
            if accepts_value(terminal, value := sample_pattern(pattern, rng)):
                if value and value.lower() not in grammar.lowercase_literals:
                    return value
                fallback = value or fallback or ""
    return fallback


def find_usable_rules(grammar: Grammar) -> list[int]:
    """Return the ids of the rules that occur in at least one complete derivation."""
    productive = compute_min_step_counts(grammar)
    rule_ids = []
    stack, visited = [grammar.start], {grammar.start}
    while stack:
        for rule_id in grammar.rule_ids_by_lhs.get(stack.pop(), ()):
            if all(slot in productive for slot in grammar.slots[rule_id]):
                rule_ids.append(rule_id)
                stack += (unvisited := set(grammar.slots[rule_id]) - visited)
                visited |= unvisited
    return sorted(rule_ids)


class _Sampler:
    def __init__(self, grammar: Grammar, accepts_value: ValueValidator, rng: random.Random) -> None:
        self.grammar, self.accepts_value, self.rng = grammar, accepts_value, rng
        self.used_rule_ids: set[int] = set()
        self.terminal_values: dict[str, list[str]] = {}
        min_steps = compute_min_step_counts(grammar)
        if grammar.start not in min_steps:
            raise self.build_error(f"the start symbol {grammar.start!r} has no finite derivation")
        # The ids of each symbol's productive rules, in ascending order.
        self.productive_rules: dict[str, list[int]] = {}
        # For each productive rule, the steps that it needs beyond the minimum of its left side.
        self.extra_steps: dict[int, int] = {}
        # For each symbol, the length of the shortest derivation that contains it, and the rule id
        # and slot index of its parent in that derivation.
        self.min_lengths: dict[str, int] = {}
        self.parents: dict[str, tuple[int, int]] = {}
        # By symbol and step budget: the ids of the rules within the budget, and of the unused ones.
        self.candidates: dict[str, dict[int, tuple[list[int], list[int]]]] = {}
        queue = [(min_steps[grammar.start], grammar.start, (-1, -1))]
        while queue:
            length, symbol, parent = heapq.heappop(queue)
            if symbol in self.parents:
                continue
            self.min_lengths[symbol], self.parents[symbol] = length, parent
            for rule_id in grammar.rule_ids_by_lhs.get(symbol, ()):
                slots = grammar.slots[rule_id]
                if all(slot in min_steps for slot in slots):
                    extra_steps = 1 + sum(min_steps[slot] for slot in slots) - min_steps[symbol]
                    if length + extra_steps > MAX_DERIVATION_STEPS:
                        raise self.build_error(
                            f"a derivation that uses {symbol!r} exceeds the limit of "
                            f"{MAX_DERIVATION_STEPS:,} steps"
                        )
                    self.productive_rules.setdefault(symbol, []).append(rule_id)
                    self.extra_steps[rule_id] = extra_steps
                    for slot_index, slot in enumerate(slots):
                        heapq.heappush(queue, (length + extra_steps, slot, (rule_id, slot_index)))

    def build_error(self, reason: str) -> GrapeError:
        location = self.grammar.source_locations.get(self.grammar.start)
        prefix = f"{location.file}: " if location else ""
        return GrapeError(f"{prefix}cannot sample programs: {reason}")

    def iterate_target_rules(self) -> Iterator[int]:
        """Yield the most distant rules first, since their paths cover the nearer ones."""
        for symbol in reversed(self.parents):
            yield from self.productive_rules.get(symbol, ())

    def estimate_total_steps(self, count: int) -> int:
        """Sum the minimum lengths of one derivation per rule that is on no other rule's path.

        If there are fewer than `count` such rules, shortest derivations make up the difference.
        """
        path_rule_ids = {
            rule_id
            for symbol, (rule_id, _) in self.parents.items()
            if symbol in self.productive_rules
        }
        lengths = [
            self.min_lengths[self.grammar.rules[rule_id].lhs] + extra_steps
            for rule_id, extra_steps in self.extra_steps.items()
            if rule_id not in path_rule_ids
        ]
        return sum(lengths) + max(0, count - len(lengths)) * self.min_lengths[self.grammar.start]

    def find_path(self, rule_id: int) -> list[tuple[int, int]]:
        """Return the (rule id, slot index) pairs from `rule_id` up to the start symbol."""
        path = [(rule_id, -1)]
        while (parent := self.parents[self.grammar.rules[path[-1][0]].lhs])[0] >= 0:
            path.append(parent)
        return path

    def sample_derivation(self, path: list[tuple[int, int]]) -> Derivation:
        """The step budget is split randomly among slots; any remainder goes to the next symbol."""
        steps: list[Step] = []
        budget = 0
        stack = [(self.grammar.start, self.rng.randint(2, MAX_EXTRA_STEPS), bool(path))]
        while stack:
            symbol, allocated_steps, is_on_path = stack.pop()
            budget += allocated_steps
            if symbol not in self.productive_rules:
                steps.append(self.sample_value(symbol))
                continue
            if is_on_path:
                rule_id, path_slot_index = path.pop()
            else:
                rule_id, path_slot_index = self.sample_rule(symbol, budget), -1
                budget -= self.extra_steps[rule_id]
            steps.append(rule_id)
            if rule_id not in self.used_rule_ids:
                self.mark_rule_used(symbol, rule_id)
            if slots := self.grammar.slots[rule_id]:
                bounds = [0, *sorted(self.rng.randint(0, budget) for _ in slots[1:]), budget]
                for index in reversed(range(len(slots))):
                    allocated_steps = bounds[index + 1] - bounds[index]
                    stack.append((slots[index], allocated_steps, index == path_slot_index))
                budget = 0
        return tuple(steps)

    def sample_rule(self, symbol: str, budget: int) -> int:
        """Choose a rule of `symbol` with at most `budget` extra steps, preferring unused rules."""
        candidates = self.candidates.setdefault(symbol, {})
        if budget not in candidates:
            rule_ids = [
                rule_id
                for rule_id in self.productive_rules[symbol]
                if self.extra_steps[rule_id] <= budget
            ]
            unused_ids = [rule_id for rule_id in rule_ids if rule_id not in self.used_rule_ids]
            candidates[budget] = rule_ids, unused_ids
        rule_ids, unused_ids = candidates[budget]
        return self.rng.choice(unused_ids or rule_ids)

    def mark_rule_used(self, symbol: str, rule_id: int) -> None:
        self.used_rule_ids.add(rule_id)
        for budget, (_, unused_ids) in self.candidates.get(symbol, {}).items():
            if self.extra_steps[rule_id] <= budget:
                del unused_ids[bisect_left(unused_ids, rule_id)]

    def sample_value(self, terminal: str) -> str:
        """Reuse a small pool of values: a model cannot learn an unbounded set of random ones."""
        values = self.terminal_values.setdefault(terminal, [])
        if len(values) == VALUES_PER_TERMINAL:
            return self.rng.choice(values)
        value = sample_terminal_value(self.grammar, terminal, self.accepts_value, self.rng)
        values.append(terminal if value is None else value)
        return values[-1]

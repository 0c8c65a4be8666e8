"""Selectional preferences: which kinds of operand occur together in the training programs.

Grammars are rarely typed, so a candidate can compare a name with a number. Each program is reduced
to events, each a context and an outcome. An outcome is suspect if training shows its context often,
with few distinct outcomes, and never with this one.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import permutations

from grape_cli.features.rule_text import Phrase, get_namespace_words
from grape_cli.grammar.derivation import Derivation, walk_derivation
from grape_cli.grammar.rules import Grammar

# An operand's type given another's; a rule's operand count given one's type; its operands' rules;
# and the program's first rule that has several operands.
EVENT_KINDS = ("operand_types", "operand_count", "operand_rules", "root_rule")
# By kind and context: the number of training programs with each outcome.
EventCounts = dict[str, dict[str, int]]
_MAX_OPERANDS = 6


def _get_stems(operand_type: str) -> set[str]:
    """The numbers in a type are rule ids."""
    return {word.removesuffix("s") for word in operand_type.split() if word.isalpha()}


class OperandTypes:
    def __init__(
        self, grammar: Grammar, phrases: Sequence[Sequence[Phrase]], rule_keys: Sequence[int]
    ) -> None:
        """`rule_keys` has each rule's id in the grammar that the counts were made with."""
        self.grammar, self.rule_keys, self._helpers = grammar, rule_keys, set(grammar.helpers)
        # A leaf's type is its qualifier if its siblings have others, and otherwise its name.
        self._leaf_types = [str(key) for key in rule_keys]
        for rule_ids in grammar.rule_ids_by_lhs.values():
            namespaces = {x: get_namespace_words(grammar.rules[x]) for x in rule_ids}
            is_qualified = len(set(namespaces.values())) > 1
            for rule_id in filter(phrases.__getitem__, rule_ids):
                words = namespaces[rule_id] if is_qualified else ()
                self._leaf_types[rule_id] = " ".join(words or phrases[rule_id][0])

    def count_events(self, derivations: Iterable[Derivation]) -> EventCounts:
        counts = defaultdict[str, Counter[str]](Counter)
        for derivation in derivations:
            for kind, context, outcome in dict.fromkeys(self._iterate_events(derivation)):
                counts[f"{kind} {context}"][outcome] += 1
        return {context: dict(outcomes) for context, outcomes in counts.items()}

    def compute_penalties(self, derivation: Derivation, counts: EventCounts) -> list[float]:
        """Return a sum for each of `EVENT_KINDS`, and then the number of operand pairs whose types
        have a stem in common, as `team` and `team.lakers` do."""
        penalties = [0.0] * (len(EVENT_KINDS) + 1)
        for kind, context, outcome in set(self._iterate_events(derivation)):
            if kind == 0:
                first_role, second_role, operand_type = context.split(" ", 2)
                is_same_symbol = first_role[:-1] == second_role[:-1]
                if not is_same_symbol and _get_stems(operand_type) & _get_stems(outcome):
                    penalties[-1] += 0.5
            if (outcomes := counts.get(f"{kind} {context}")) and outcome not in outcomes:
                penalties[kind] += math.log1p(sum(outcomes.values()) / len(outcomes))
        return penalties

    def _iterate_events(self, derivation: Derivation) -> Iterator[tuple[int, str, str]]:
        nodes = list(walk_derivation(self.grammar, derivation))
        # For each node: its operands, last first, with helper rules spliced out; its type; and
        # its rules down to the first that has several operands.
        operands: list[list[int]] = [[] for _ in nodes]
        types, chains, is_list = [""] * len(nodes), [""] * len(nodes), [False] * len(nodes)
        for index, (step, symbol, parent) in reversed(list(enumerate(nodes))):
            children = operands[index][::-1]
            is_spliced = False
            if isinstance(step, str):
                types[index] = symbol
            else:
                key, is_leaf = str(self.rule_keys[step]), not self.grammar.slots[step]
                is_spliced = symbol in self._helpers and not (
                    is_leaf and self.grammar.rules[step].rhs
                )
                recursive = [x for x in children if nodes[x][1] == symbol]
                if len(children) == 1:
                    # A unit rule that wraps its own symbol, such as a negation, changes the type.
                    types[index] = f"{key} " * len(recursive) + types[children[0]]
                    chains[index] = f"{key} {chains[children[0]]}"
                elif children:
                    types[index], chains[index] = types[recursive[0]] if recursive else key, key
                else:
                    types[index] = self._leaf_types[step]
                if 1 < len(children) <= _MAX_OPERANDS and not is_spliced and not is_list[index]:
                    symbols = [nodes[x][1] for x in children]
                    roles = [f"{x}#{symbols[:i].count(x)}" for i, x in enumerate(symbols)]
                    for a, b in permutations(range(len(children)), 2):
                        yield 0, f"{roles[a]} {roles[b]} {types[children[a]]}", types[children[b]]
                    for position, child in enumerate(children):
                        yield 1, f"{key} {position} {types[child]}", str(len(children))
                    yield 2, key, ",".join(chains[x] for x in children)
            if parent >= 0:
                operands[parent] += operands[index][: _MAX_OPERANDS + 1] if is_spliced else [index]
                is_list[parent] |= is_spliced and (symbol[-1] in "*+" or is_list[index])
        yield 3, "", chains[0]

"""Programs for which a user should write a text next: those with the rules that train lacks."""

import random
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from grape_cli.core.errors import ParseError
from grape_cli.grammar.analysis import compute_min_step_counts
from grape_cli.grammar.derivation import Derivation, Step, walk_derivation
from grape_cli.grammar.sample import sample_terminal_value
from grape_cli.grammar.subtrees import find_subtree_ends
from grape_cli.languages import Language

MAX_SUGGESTIONS = 5
_MAX_TEMPLATES, _MAX_ATTEMPTS, _MAX_STEPS = 1000, 100, 500


class PairSuggestion(NamedTuple):
    # The label of a rule that no training program uses, and a program that does.
    rule: str
    program: str


def suggest_programs(
    language: Language, derivations: Iterable[Derivation], unused_rule_ids: Sequence[int]
) -> list[PairSuggestion]:
    """Insert unused rules into the shortest training programs that have their symbols.

    Rules with slots come first: a model can use a keyword from its name alone, but not a structure.
    """
    grammar = language.grammar
    # By symbol: its shortest subtree, and the steps around it in the shortest program with it.
    subtrees: dict[str, Derivation] = {}
    contexts: dict[str, tuple[Derivation, Derivation]] = {}
    for derivation in sorted(derivations, key=len)[:_MAX_TEMPLATES]:
        ends = find_subtree_ends(grammar, derivation)
        for index, (_, symbol, _) in enumerate(walk_derivation(grammar, derivation)):
            subtree = derivation[index : ends[index]]
            subtrees[symbol] = min(subtrees.get(symbol, subtree), subtree, key=len)
            contexts.setdefault(symbol, (derivation[:index], derivation[ends[index] :]))

    step_counts, suggestions, covered_ids = compute_min_step_counts(grammar), [], set[Step]()
    candidates = [x for x in unused_rule_ids if grammar.rules[x].lhs in contexts]
    for rule_id in sorted(candidates, key=lambda x: not grammar.slots[x])[:_MAX_ATTEMPTS]:
        if (
            rule_id in covered_ids
            or sum(step_counts[x] for x in grammar.slots[rule_id]) > _MAX_STEPS
        ):
            continue
        before, after = contexts[grammar.rules[rule_id].lhs]
        derivation = (*before, *_complete_rule(language, rule_id, subtrees, step_counts), *after)
        with suppress(ParseError):
            if rule_id in language.parse(program := language.render(derivation)):
                suggestions.append(PairSuggestion(grammar.rules[rule_id].label, program))
                covered_ids.update(derivation)
        if len(suggestions) == MAX_SUGGESTIONS:
            break
    return suggestions


def _complete_rule(
    language: Language, rule_id: int, subtrees: dict[str, Derivation], step_counts: dict[str, int]
) -> list[Step]:
    """Fill each slot with its subtree from train, or else with its shortest derivation."""
    grammar, rng = language.grammar, random.Random(0)
    steps: list[Step] = [rule_id]
    pending = list(reversed(grammar.slots[rule_id]))
    while pending:
        if (symbol := pending.pop()) in subtrees:
            steps += subtrees[symbol]
        elif symbol not in grammar.rule_ids_by_lhs:
            steps.append(sample_terminal_value(grammar, symbol, language.accepts_value, rng) or "")
        else:
            shortest_id = min(
                grammar.rule_ids_by_lhs[symbol],
                key=lambda x: sum(step_counts.get(slot, _MAX_STEPS) for slot in grammar.slots[x]),
            )
            steps.append(shortest_id)
            pending += reversed(grammar.slots[shortest_id])
    return steps

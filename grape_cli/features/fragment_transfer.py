"""Carrying a run's fragments over to an edited grammar."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from grape_cli.features.actions import OPEN, Fragment
from grape_cli.grammar.matching import GrammarMatch
from grape_cli.grammar.rules import Grammar

_MAX_FORCED_DEPTH = 4


def transfer_fragments(
    fragments: Sequence[Fragment], match: GrammarMatch, old: Grammar, new: Grammar
) -> dict[Fragment, list[int]]:
    """Return the fragments of `new`, each with the indices in `fragments` of those it is made from.

    A new rule gets the fragments of its alternatives. Otherwise only a sequence of single-rule
    actions would reach it, and training, which always folded them, made those improbable.
    """
    sources = defaultdict[Fragment, list[int]](list)
    for index, fragment in enumerate(fragments):
        if adapted := _adapt_fragment(fragment, match, old, new):
            sources[adapted].append(index)
    kept_ids, added_subtrees = set(match.rule_ids.values()), defaultdict[str, list[Fragment]](list)
    for rule_id, rule in enumerate(new.rules):
        if rule_id not in kept_ids and new.slots[rule_id]:
            added_subtrees[rule.lhs].append(_fold_forced_rules(new, rule_id, _MAX_FORCED_DEPTH))
    for fragment, indices in list(sources.items()):
        for start, stop in _iterate_subtrees(new, fragment):
            for subtree in added_subtrees.get(new.rules[fragment[start]].lhs, ()):
                variant = fragment[:start] + subtree + fragment[stop:]
                if len(variant) - variant.count(OPEN) > 1:
                    sources[variant] += indices
    return sources


def _iterate_subtrees(grammar: Grammar, fragment: Fragment) -> Iterator[tuple[int, int]]:
    for start, rule_id in enumerate(fragment):
        if rule_id != OPEN:
            stop, pending_count = start, 1
            while pending_count:
                pending_count += len(grammar.slots[x]) - 1 if (x := fragment[stop]) != OPEN else -1
                stop += 1
            yield start, stop


def _fold_forced_rules(grammar: Grammar, rule_id: int, depth: int) -> Fragment:
    """Return `rule_id` with each symbol that has a single rule expanded."""
    fragment: Fragment = (rule_id,)
    for symbol in grammar.slots[rule_id]:
        rule_ids = grammar.rule_ids_by_lhs.get(symbol, [])
        is_forced = depth and len(rule_ids) == 1 and symbol not in grammar.terminals
        fragment += _fold_forced_rules(grammar, rule_ids[0], depth - 1) if is_forced else (OPEN,)
    return fragment


def _adapt_fragment(
    fragment: Fragment, match: GrammarMatch, old: Grammar, new: Grammar
) -> Fragment | None:
    """Leave a rule's new slots open and drop its removed ones. Return None if a rule is gone."""
    # The adapted subtrees that follow the current entry, first on top.
    subtrees: list[Fragment] = []
    for rule_id in reversed(fragment):
        if rule_id == OPEN:
            subtrees.append((OPEN,))
            continue
        if rule_id not in match.rule_ids:
            return None
        children = [(match.symbols.get(symbol), subtrees.pop()) for symbol in old.slots[rule_id]]
        subtree: Fragment = (match.rule_ids[rule_id],)
        for symbol in new.slots[subtree[0]]:
            index = next((i for i, child in enumerate(children) if child[0] == symbol), None)
            subtree += (OPEN,) if index is None else children.pop(index)[1]
        subtrees.append(subtree)
    return subtrees.pop()

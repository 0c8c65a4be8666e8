"""Matching the rules and symbols of a grammar with those of an edited version of it."""

from collections.abc import Iterable
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import islice, product
from typing import NamedTuple

from grape_cli.grammar.rules import Grammar, Rule

# An edited rule or group keeps at least this fraction of its symbols or alternatives.
_MIN_SIMILARITY = 0.5
_MAX_INLINED_COUNT = 200


class GrammarMatch(NamedTuple):
    """From old names and rule ids to new ones. What was removed has no entry."""

    symbols: dict[str, str]
    rule_ids: dict[int, int]


def match_grammars(old: Grammar, new: Grammar) -> GrammarMatch:
    """A helper symbol is named after its content, so editing a group renames it and changes the
    rule that contains it. Rules are therefore matched from the named symbols down to the helpers.
    """
    symbols = {
        x: x
        for x in (*old.rule_ids_by_lhs, *old.terminals)
        if x in new.rule_ids_by_lhs or x in new.terminals
    }
    old_helpers, new_helpers = set(old.helpers) - symbols.keys(), set(new.helpers) - symbols.keys()

    def mask_helpers(rule: Rule, helpers: set[str]) -> list[str]:
        return ["" if symbol in helpers else symbol for symbol in rule.rhs]

    rule_ids: dict[int, int] = {}
    pending = list(symbols)
    while pending:
        lhs = pending.pop()
        old_ids, new_ids = (
            old.rule_ids_by_lhs.get(lhs, []),
            new.rule_ids_by_lhs.get(symbols[lhs], []),
        )
        new_ids_by_rhs = {new.rules[rule_id].rhs: rule_id for rule_id in new_ids}
        matches = {
            x: new_ids_by_rhs[old.rules[x].rhs]
            for x in old_ids
            if old.rules[x].rhs in new_ids_by_rhs
        }
        added_ids = sorted(set(new_ids) - set(matches.values()))
        # A rule without slots that changes its literals is another rule, not an edited one.
        matchers = {
            (x, y): SequenceMatcher(
                None,
                mask_helpers(old.rules[x], old_helpers),
                mask_helpers(new.rules[y], new_helpers),
            )
            for x in old_ids
            if x not in matches and old.slots[x]
            for y in added_ids
            if new.slots[y]
        }
        for x, y in _match_greedily((matcher.ratio(), *key) for key, matcher in matchers.items()):
            matches[x] = y
            for old_start, new_start, length in matchers[x, y].get_matching_blocks():
                for symbol, new_symbol in zip(
                    old.rules[x].rhs[old_start:],
                    new.rules[y].rhs[new_start : new_start + length],
                    strict=False,
                ):
                    if symbol not in symbols and symbol in old_helpers:
                        symbols[symbol] = new_symbol
                        pending.append(symbol)
        rule_ids |= matches
    return GrammarMatch(symbols, rule_ids)


def inline_new_groups(old: Grammar, new: Grammar) -> Grammar:
    """Expand each group of literals that replaces a literal of `old`. The language is the same.

    `"in" room` edited to `("in" | "near") room` becomes the old rule and a sibling of it, and so
    needs no step that the network was not trained on.
    """
    old_bodies = {rule.rhs for rule in old.rules}
    groups = {
        helper: [new.rules[x].rhs for x in new.rule_ids_by_lhs[helper]]
        for helper in set(new.helpers) - set(old.helpers)
        if all(new.rules[x].rhs and not new.slots[x] for x in new.rule_ids_by_lhs[helper])
    }
    rules: list[Rule] = []
    for rule in new.rules:
        choices = [groups.get(symbol, [(symbol,)]) for symbol in rule.rhs]
        bodies = [sum(parts, ()) for parts in islice(product(*choices), _MAX_INLINED_COUNT + 1)]
        is_inlined = len(bodies) <= _MAX_INLINED_COUNT and not old_bodies.isdisjoint(bodies)
        rules += [Rule(rule.lhs, body) for body in bodies] if is_inlined else [rule]
    unused = groups.keys() - {symbol for rule in rules for symbol in rule.rhs}
    return replace(
        new,
        rules=tuple(rule for rule in dict.fromkeys(rules) if rule.lhs not in unused),
        helpers=tuple(helper for helper in new.helpers if helper not in unused),
    )


def _match_greedily(similarities: Iterable[tuple[float, int, int]]) -> list[tuple[int, int]]:
    matches: dict[int, int] = {}
    for similarity, old_id, new_id in sorted(similarities, key=lambda entry: -entry[0]):
        if (
            similarity >= _MIN_SIMILARITY
            and old_id not in matches
            and new_id not in matches.values()
        ):
            matches[old_id] = new_id
    return list(matches.items())

"""Excluding private values from runs and exports.

A value in a single training program may be a password or a person's name. Exports mask its label,
and a run stores it only if the model has a rule for it.
"""

import heapq
import random
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from itertools import chain

from grape_cli.core.errors import ParseError
from grape_cli.core.parallel import map_chunks
from grape_cli.features.copying import Text
from grape_cli.grammar.derivation import Derivation, walk_derivation
from grape_cli.grammar.rules import Grammar, decode_literal
from grape_cli.grammar.sample import sample_terminal_value
from grape_cli.languages import Language

# A terminal and one of its values.
Value = tuple[str, str]
# A value in fewer distinct training programs than this is private.
MIN_PUBLIC_COUNT = 2
_MAX_FALLBACK_ATTEMPTS = 100


def count_value_programs(grammar: Grammar, derivations: Iterable[Derivation]) -> Counter[Value]:
    """Count the distinct programs that contain each value."""
    counts: Counter[Value] = Counter()
    for derivation in dict.fromkeys(derivations):
        steps = walk_derivation(grammar, derivation)
        counts.update({(symbol, step): 1 for step, symbol, _ in steps if isinstance(step, str)})
    return counts


def find_public_values(grammar: Grammar, private_rule_ids: Collection[int] | None) -> set[Value]:
    """Return the public values of a run's lexical rules: none if `private_rule_ids` is unknown."""
    if private_rule_ids is None:
        return set()
    private_rules = {grammar.rules[rule_id] for rule_id in private_rule_ids}
    return {
        (rule.lhs, decode_literal(rule.rhs[0]))
        for rule in grammar.rules
        if rule.lhs in grammar.terminals and rule not in private_rules
    }


def find_unneeded_values(all_values: Iterable[Value], needed_values: Iterable[Value]) -> set[str]:
    """Compare without terminal or case, as the translation table does."""
    needed = {value.lower() for _, value in needed_values}
    return {value for _, value in all_values if value.lower() not in needed}


def find_value_words(values: set[str], pairs: Sequence[tuple[Text, Derivation]]) -> set[str]:
    """Return the lower-cased words that the texts use only to spell one of `values`."""

    def classify_words(chunk: Sequence[tuple[Text, Derivation]]) -> tuple[set[str], set[str]]:
        value_words: set[str] = set()
        other_words: set[str] = set()
        for text, derivation in chunk:
            text_value_words = {
                text.words[index].text.lower()
                for value in values.intersection(derivation)
                for start, extra_word_count in text.find_candidate_spans(value)
                for index in range(start, start + extra_word_count + 1)
            }
            value_words |= text_value_words
            other_words |= set(text.lowercase_words) - text_value_words
        return value_words, other_words

    results = map_chunks(classify_words, pairs)
    value_words = {word for words, _ in results for word in words}
    return value_words.difference(*(other_words for _, other_words in results))


def choose_default_values(
    language: Language, terminals_with_rules: set[str], program_counts: Counter[Value]
) -> list[Value]:
    """Choose a value for each terminal without a rule, so that search can always expand it.

    It is the most frequent training value unless that is private, and otherwise a sample of the
    terminal's pattern. A private value is used only if the pattern yields no sample.
    """
    grammar, rng = language.grammar, random.Random(0)
    most_frequent: dict[str, tuple[str, int]] = {}
    for (terminal, value), count in program_counts.most_common():
        most_frequent.setdefault(terminal, (value, count))
    default_values = []
    for symbol in dict.fromkeys(symbol for slots in grammar.slots for symbol in slots):
        if symbol not in grammar.terminals or symbol in terminals_with_rules:
            continue
        default, count = most_frequent.get(symbol, (None, 0))
        if count < MIN_PUBLIC_COUNT:
            sampled = sample_terminal_value(grammar, symbol, language.accepts_value, rng)
            default = default if sampled is None else sampled
        if default is not None:
            default_values.append((symbol, default))
    return default_values


def build_fallback_program(
    language: Language,
    derivations: Sequence[Derivation],
    rule_values: Sequence[Value],
    public_values: set[Value],
) -> str:
    """Return a short training program, with its private values replaced by values of rules.

    If no such program parses, the shortest training program is used unchanged.
    """
    # For each terminal the last entry wins, so a public value is preferred.
    replacements = dict(sorted(rule_values, key=public_values.__contains__))

    def replace_private_values(derivation: Derivation) -> Derivation:
        return tuple(
            step
            if isinstance(step, int) or (symbol, step) in public_values
            else replacements[symbol]
            for step, symbol, _ in walk_derivation(language.grammar, derivation)
        )

    shortest = heapq.nsmallest(_MAX_FALLBACK_ATTEMPTS, derivations, key=len)
    for derivation in chain(map(replace_private_values, shortest), shortest):
        with suppress(ParseError):
            language.parse(program := language.render(derivation))
            return program
    return language.render(shortest[0])

"""Rules as English phrases, from their literals, aliases, symbol names and the lexicon."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from grape_cli.core.tokenization import split_name, split_words
from grape_cli.grammar.rules import Grammar, Rule, decode_literal, is_literal

# A sequence of lower-case words.
Phrase = tuple[str, ...]


class Synonym(NamedTuple):
    """An entry of a lexicon: a way to say `value`, which is a literal or a terminal's value."""

    text: str
    value: str


# How English reads the operators and abbreviations that many languages share.
_READINGS = {
    ("<", "lt"): "less than|fewer than|smaller than|lower than|under|before|earlier than",
    ("<=", "≤", "lte", "le"): "at most|no more than|up to|or less|maximum of|no later than",
    (">", "gt"): "more than|greater than|larger than|higher than|over|after|later than",
    (">=", "≥", "gte", "ge"): "at least|no less than|or more|minimum of|no earlier than",
    ("=", "==", "eq"): "equal to|exactly|same as",
    ("!=", "<>", "≠", "ne", "neq"): "not|other than|different from|except",
    ("!", "not", "¬"): "not|no|without",
    ("&&", "&", "∧"): "and",
    ("||", "|", "∨", "union", "concat"): "or|either",
    ("1",): "a|an",
    ("+",): "plus|add",
    ("*",): "times|multiplied by",
    ("/",): "divided by",
    ("%",): "percent",
    ("min", "argmin"): "minimum|least|lowest|smallest|fewest|earliest",
    ("max", "argmax"): "maximum|most|highest|largest|greatest|latest",
    ("avg", "mean"): "average|mean",
    ("sum",): "sum|total",
    ("count", "size", "len"): "how many|number of|count",
    ("asc",): "ascending",
    ("desc",): "descending",
    ("limit", "head", "take"): "top|first|only",
    ("order by", "sort", "sort by"): "sorted by|ordered by",
    ("group by",): "per|for each|grouped by",
}
_READINGS_BY_NAME = {
    name: [tuple(reading.split()) for reading in readings.split("|")]
    for names, readings in _READINGS.items()
    for name in names
}
NUMBER_WORDS = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_NAMESPACE_SEPARATOR = re.compile(r"(?<=[^\W\d])(?:\.|::|/)(?=\w)")
_MAX_PHRASE_WORDS = 8


def split_identifier(name: str) -> list[str]:
    """`num_games2` gives num, games, 2."""
    return [
        word
        for part in re.split(r"(\d+)", name)
        for word in ([part] if part.isdecimal() else split_name(part))
    ]


def list_literals(rule: Rule) -> list[str]:
    return [decode_literal(symbol) for symbol in rule.rhs if is_literal(symbol)]


def normalize_literal(text: str) -> str:
    """Return the key by which a lexicon's value matches a literal: `(Size` matches `size`."""
    return (text.strip(" \t\"'()[]{}") or text).casefold()


def get_namespace_words(rule: Rule) -> Phrase:
    """Return the innermost qualifier of a rule's literal: `city` for `geo.city.oslo`."""
    for literal in list_literals(rule):
        if len(segments := _NAMESPACE_SEPARATOR.split(literal)) > 1:
            return tuple(split_identifier(segments[-2]))
    return ()


def verbalize_rules(grammar: Grammar, synonyms: Sequence[Synonym] = ()) -> list[list[Phrase]]:
    """Return each rule's phrases, its name first. A rule without literals or alias has none."""
    synonym_phrases = defaultdict[str, list[Phrase]](list)
    for text, value in synonyms:
        phrase = tuple(word.text.lower() for word in split_words(text))
        synonym_phrases[normalize_literal(value)].append(phrase)
    literals = list(map(list_literals, grammar.rules))
    names = [
        [word for text in texts for word in split_identifier(_NAMESPACE_SEPARATOR.split(text)[-1])]
        for texts in literals
    ]
    phrases: list[list[Phrase]] = [[] for _ in grammar.rules]
    helpers, aliases = set(grammar.helpers), grammar.hints.get("aliases", {})
    for rule_ids in _group_alternatives(grammar):
        word_counts = Counter(word for rule_id in rule_ids for word in set(names[rule_id]))
        # A word that most alternatives share, such as `num` in `num_games`, is not part of a name.
        max_count = max(2, len(rule_ids) // 2)
        for rule_id in rule_ids:
            rule = grammar.rules[rule_id]
            words = [x for x in names[rule_id] if word_counts[x] <= max_count] or names[rule_id]
            candidates = [tuple(words[:_MAX_PHRASE_WORDS])]
            if rule.lhs not in grammar.terminals:
                alias = tuple(split_identifier(aliases.get(rule.label, "")))
                for name in " ".join(words), *map(str.strip, literals[rule_id]), " ".join(alias):
                    candidates += _READINGS_BY_NAME.get(name.lower(), ())
                candidates.append(alias)
                is_only_rule = len(grammar.rule_ids_by_lhs[rule.lhs]) == 1
                if literals[rule_id] and is_only_rule and rule.lhs not in helpers:
                    lhs_words = split_identifier(rule.lhs)
                    candidates.append(tuple(x for x in lhs_words if word_counts[x] <= max_count))
            for text in literals[rule_id]:
                candidates += synonym_phrases.get(normalize_literal(text), ())
            phrases[rule_id] = list(dict.fromkeys(filter(None, candidates)))
    return phrases


def _group_alternatives(grammar: Grammar) -> Iterable[list[int]]:
    """Group rule ids by symbol. With `a: b | c`, the only rules of `b` and `c` are in one group."""
    unit_parents = {rhs[0]: lhs for lhs, rhs in reversed(grammar.rules) if len(rhs) == 1}
    groups = defaultdict[tuple[str, bool], list[int]](list)
    for lhs, rule_ids in grammar.rule_ids_by_lhs.items():
        is_joined = len(rule_ids) == 1 and lhs in unit_parents
        groups[unit_parents[lhs] if is_joined else lhs, is_joined] += rule_ids
    return groups.values()

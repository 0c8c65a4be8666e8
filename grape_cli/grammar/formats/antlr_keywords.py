"""Finding where a case-insensitive keyword is used as a name, so that its case must be kept."""

from collections.abc import Mapping

import regex

from grape_cli.grammar.formats.antlr_lexer import TokenTable
from grape_cli.grammar.formats.start_symbol import find_reachable_names
from grape_cli.grammar.rules import Grammar, Rule

IDENTIFIER_EXAMPLES = ("abc", "ABC", "Abc")
NUMBER_EXAMPLES = ("1",)
# A rule with more keywords than this is a list of keywords, even if it also derives a number.
MAX_CONSTANT_KEYWORDS = 10
# Comparing alternatives symbol by symbol is quadratic in their length.
MAX_COMPARED_LENGTH = 8


def find_name_rules(
    grammar: Grammar, types_by_literal: Mapping[str, str], tokens: TokenTable
) -> set[Rule]:
    """Return the rules in which a case-insensitive keyword is an alternative to an identifier.

    In `name: ID | keyword; keyword: ORDER;`, the case of `ORDER` is part of the program. A rule
    for constants, such as `literal: NUMBER | NULL;`, has no names.
    """
    keyword_types = {name for name, literal in tokens.literals.items() if literal.ignore_case}
    if not keyword_types:
        return set()
    keywords = keyword_types | {x for x, name in types_by_literal.items() if name in keyword_types}
    helpers = set(grammar.helpers)
    optionals = {lhs for lhs, rhs in grammar.rules if not rhs and lhs in helpers}
    # `parents` maps a symbol to the rules that can consist of it alone, and `children` maps a rule
    # to its alternatives that have one symbol.
    parents: dict[str, list[str]] = {x: [] for x in (*tokens.patterns, *grammar.rule_ids_by_lhs)}
    children: dict[str, list[str]] = {name: [] for name in grammar.rule_ids_by_lhs}
    unit_rules = []
    for rule in grammar.rules:
        required = [symbol for symbol in rule.rhs if symbol not in optionals] or rule.rhs[:1]
        if len(required) == 1:
            parents.setdefault(required[0], []).append(rule.lhs)
        is_loop = rule.lhs in helpers and len(rule.rhs) == 2 and rule.rhs[1] in optionals
        if len(rule.rhs) == 1 or is_loop:
            children[rule.lhs].append(rule.rhs[0])
            unit_rules.append(rule)
    identifiers, numbers = (
        find_reachable_names(parents, _find_matching_types(tokens, examples))
        for examples in (IDENTIFIER_EXAMPLES, NUMBER_EXAMPLES)
    )
    for name in numbers - identifiers:
        if len(keywords.intersection(children.get(name, ()))) <= MAX_CONSTANT_KEYWORDS:
            children.pop(name, None)
    roots = identifiers | _find_substitutes(grammar, identifiers)
    names = find_reachable_names(children, roots)
    return {rule for rule in unit_rules if rule.lhs in names and rule.rhs[0] in keywords}


def _find_matching_types(tokens: TokenTable, texts: tuple[str, ...]) -> list[str]:
    return [
        name
        for name, pattern in tokens.patterns.items()
        if name not in tokens.literals and any(map(regex.compile(pattern).fullmatch, texts))
    ]


def _find_substitutes(grammar: Grammar, symbols: set[str]) -> set[str]:
    """Return what can replace one of `symbols`, as `keyword` does in `':' ID | ':' keyword`."""
    groups: dict[tuple[str, tuple[str, ...], tuple[str, ...]], set[str]] = {}
    for lhs, rhs in grammar.rules:
        if 1 < len(rhs) <= MAX_COMPARED_LENGTH:
            for index, symbol in enumerate(rhs):
                groups.setdefault((lhs, rhs[:index], rhs[index + 1 :]), set()).add(symbol)
    return set().union(*(group for group in groups.values() if not group.isdisjoint(symbols)))

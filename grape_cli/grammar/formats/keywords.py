"""Literals that must become open terminals, so that parsing and printing preserve their text."""

from collections import defaultdict
from dataclasses import replace

import regex

from grape_cli.grammar.expr import (
    Expr,
    GrammarSource,
    Literal,
    Pattern,
    Ref,
    rewrite_expr,
    walk_expr,
)
from grape_cli.grammar.formats.characters import escape_regex
from grape_cli.grammar.formats.patterns import scope_flags
from grape_cli.grammar.formats.start_symbol import find_reachable_names
from grape_cli.grammar.rules import Grammar, Rule, Terminal, decode_literal


def separate_literal_variants(source: GrammarSource) -> None:
    """Where literals differ only in flags or priority, make all but the plainest a pattern.

    A literal's symbol is its text, so `"null"` and `"null"i` would otherwise be one token.
    """
    variants = defaultdict[str, set[Literal]](set)
    for body in source.definitions.values():
        for node in walk_expr(body):
            literal = source.terminals.get(node.name) if isinstance(node, Ref) else node
            if isinstance(literal, Literal) and literal.text:
                variants[literal.text].add(literal)
    patterns: dict[Expr, Pattern] = {
        literal: Pattern(scope_flags(escape_regex(text), "i" * literal.ignore_case))
        for text, literals in variants.items()
        for literal in sorted(literals, key=lambda x: (x.ignore_case, x.priority))[1:]
    }
    if not patterns:
        return
    for name, terminal in source.terminals.items():
        if isinstance(terminal, Literal) and terminal in patterns:
            source.terminals[name] = Terminal(patterns[terminal].regex, terminal.priority)
    for name, body in source.definitions.items():
        source.definitions[name] = rewrite_expr(
            body, lambda node: patterns.get(node, node) if isinstance(node, Literal) else node
        )


def preserve_case_of_names(grammar: Grammar) -> Grammar:
    """Make a case-insensitive keyword an open terminal in the rules that use it as a name.

    Such a rule, as in `name: ID | "order"i`, is an alternative to a pattern that matches the
    keyword. Its symbol must also list a keyword that other rules use, which `"null"i` in
    `value: ID | "null"i` is not. Rule ids do not change.
    """
    keywords = {x for x, terminal in grammar.terminals.items() if terminal.ignore_case}
    if not keywords:
        return grammar
    unit_children = defaultdict[str, list[str]](list)
    for lhs, rhs in grammar.rules:
        unit_children[lhs] += rhs if len(rhs) == 1 else ()
    name_rules = set()
    for lhs, children in unit_children.items():
        terminals = [grammar.terminals[x] for x in children if x in grammar.terminals]
        if patterns := [terminal.pattern for terminal in terminals if terminal.pattern]:
            name_rules |= {
                Rule(parent, (keyword,))
                for parent in find_reachable_names(unit_children, [lhs])
                for keyword in keywords.intersection(unit_children[parent])
                if _matches_keyword(patterns, keyword)
            }
    used_elsewhere = {x for rule in grammar.rules if rule not in name_rules for x in rule.rhs}
    name_symbols = {rule.lhs for rule in name_rules if rule.rhs[0] in used_elsewhere}
    rules, new_terminals = list(grammar.rules), {}
    for index, rule in enumerate(rules):
        if rule in name_rules and rule.lhs in name_symbols:
            pattern = scope_flags(escape_regex(decode_literal(rule.rhs[0])), "i")
            rules[index] = Rule(rule.lhs, (f"/{pattern}/",))
            new_terminals[f"/{pattern}/"] = Terminal(
                pattern, grammar.terminals[rule.rhs[0]].priority
            )
    return replace(grammar, rules=tuple(rules), terminals={**grammar.terminals, **new_terminals})


def _matches_keyword(patterns: list[str], keyword: str) -> bool:
    text = decode_literal(keyword)
    return any(regex.fullmatch(pattern, text, regex.IGNORECASE) for pattern in patterns)

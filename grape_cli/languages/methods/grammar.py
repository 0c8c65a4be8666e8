"""The grammar whose AST-token graph has one node for each syntax-tree node type."""

from dataclasses import replace

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar, Rule, decode_literal, is_literal
from grape_cli.languages.base import Language


def build_naming_grammar(language: Language) -> Grammar:
    """Return Java's grammar unchanged, or Python's with a symbol for each constructor.

    For example, `expr -> "Call" ...` becomes `expr -> Call` and `Call -> ...`.
    """
    if language.kind not in ("java", "python"):
        raise GrapeError("method naming needs --grammar java or --grammar python")
    grammar = language.grammar.without_values()
    if language.kind == "java":
        return grammar
    rules: list[Rule] = []
    for rule in grammar.rules:
        constructor = decode_literal(rule.rhs[0]) if rule.rhs and is_literal(rule.rhs[0]) else ""
        if constructor.isidentifier() and constructor not in grammar.rule_ids_by_lhs:
            rules += [Rule(rule.lhs, (constructor,)), Rule(constructor, rule.rhs[1:])]
        else:
            rules.append(rule)
    return replace(grammar, rules=tuple(dict.fromkeys(rules)))


def list_node_types(language: Language) -> list[str]:
    """Return the node labels of the AST-token graph, which `Method.types` indexes."""
    return RelationGraph(build_naming_grammar(language), tokens=True).labels

"""Resolving a lexicon's values to the grammar's literals and open terminals."""

from collections.abc import Iterable

from grape_cli.features.privacy import Value
from grape_cli.features.rule_text import list_literals, normalize_literal
from grape_cli.languages import Language


def resolve_lexicon_values(language: Language, values: Iterable[str]) -> dict[str, list[Value]]:
    """For each value that the grammar can write, return the lexical rules that it needs.

    A literal needs none. Any other value gets one for each terminal that accepts it, as it is or
    else in quotation marks.
    """
    grammar = language.grammar
    literals = {normalize_literal(x) for rule in grammar.rules for x in list_literals(rule)}
    terminals = [
        x
        for x in dict.fromkeys(x for slots in grammar.slots for x in slots)
        if x in grammar.terminals
    ]
    resolved: dict[str, list[Value]] = {}
    for value in dict.fromkeys(values):
        if normalize_literal(value) in literals:
            resolved[value] = []
            continue
        for terminal in terminals:
            spellings = (
                x
                for x in (value, f'"{value}"', f"'{value}'")
                if language.accepts_value(terminal, x)
            )
            if spelling := next(spellings, None):
                resolved.setdefault(value, []).append((terminal, spelling))
    return resolved

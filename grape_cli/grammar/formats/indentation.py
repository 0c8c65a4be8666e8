"""Recognising the indent and dedent tokens that a grammar uses but cannot define."""

import re
from dataclasses import replace

import regex

from grape_cli.grammar.rules import Grammar, Rule, Terminal, quote_literal

# The pattern of a newline token that the grammar does not define. It includes blank lines.
NEWLINE_PATTERN = r"(?:\r?\n[\t ]*)+"
_NEWLINE_NAME = re.compile(r"(?i)new.?line|(^|_)(nl|eol)$")


def add_empty_helpers(grammar: Grammar, names: list[str]) -> Grammar:
    """Turn the terminals `names`, which have no text, into helpers with one empty rule."""
    return replace(
        grammar,
        rules=(*grammar.rules, *(Rule(name, ()) for name in names)),
        terminals={name: x for name, x in grammar.terminals.items() if name not in names},
        undefined=tuple(name for name in grammar.undefined if name not in names),
        helpers=(*names, *grammar.helpers),
    )


def enable_indentation(grammar: Grammar) -> Grammar:
    """Return `grammar` unchanged unless it has an indent, a dedent and a newline token."""
    names = [name for name, terminal in grammar.terminals.items() if terminal.pattern is None]
    indents, dedents = (
        [name for name in names if re.search(f"(?i)(^|_){prefix}dent$", name)]
        for prefix in ("in", "(de|out|un)")
    )
    if not (indents and dedents and (newline := _find_newline_symbol(grammar))):
        return grammar
    if newline in names:
        terminals = {**grammar.terminals, newline: Terminal(NEWLINE_PATTERN)}
        undefined = tuple(name for name in grammar.undefined if name != newline)
        grammar = replace(grammar, terminals=terminals, undefined=undefined)
    note = f"{indents[0]} and {dedents[0]} are generated from the indentation after {newline}."
    return replace(
        add_empty_helpers(grammar, [indents[0], dedents[0]]),
        hints={**grammar.hints, "indentation": [indents[0], dedents[0], newline]},
        notes=(*grammar.notes, note),
    )


def _find_newline_symbol(grammar: Grammar) -> str | None:
    """Prefer a terminal that is named like a newline to one that only matches a newline."""
    patterns = {name: terminal.pattern for name, terminal in grammar.terminals.items()}
    matching = [name for name, x in patterns.items() if x and regex.fullmatch(x, "\n")]
    candidates = [
        name
        for name in patterns
        if _NEWLINE_NAME.search(name) and (name in matching or name in grammar.undefined)
    ]
    if "\n" in grammar.lowercase_literals:
        candidates.append(quote_literal("\n"))
    candidates += [name for name in matching if not regex.match(patterns[name] or "", "a")]
    return next(iter(candidates), None)

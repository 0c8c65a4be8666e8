"""A grammar as BNF rules.

A symbol is a string: a literal is a double-quoted JSON string, and any other symbol is a
name. A name is a non-terminal, or an open terminal that matches many values, such as numbers.
"""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

# These change neither the rules nor the language, and stored runs have hashes without them.
_UNHASHED_HINTS = ("aliases", "lark")


def quote_literal(text: str) -> str:
    """Return the symbol of the literal `text`."""
    return json.dumps(text, ensure_ascii=not text.isprintable())


def is_literal(symbol: str) -> bool:
    return symbol.startswith('"')


def decode_literal(symbol: str) -> str:
    return json.loads(symbol) if "\\" in symbol else symbol[1:-1]


class SourceLocation(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class Terminal(NamedTuple):
    """A token's lexer definition. An open terminal without a pattern cannot be parsed."""

    pattern: str | None = None
    priority: int = 0
    ignore_case: bool = False


class Rule(NamedTuple):
    lhs: str
    rhs: tuple[str, ...]

    @property
    def label(self) -> str:
        return f"{self.lhs} -> {' '.join(self.rhs) or 'ε'}"


@dataclass(frozen=True)
class Grammar:
    """A rule's id is its index in `rules`. Lexical rules, added by training, come last."""

    start: str
    rules: tuple[Rule, ...]
    # Every open terminal, and each literal that has a priority or ignores case.
    terminals: Mapping[str, Terminal] = field(default_factory=dict)
    # Patterns of the text that the lexer skips between tokens.
    ignore: tuple[str, ...] = ()
    # Source names (as written in the file): those defined, and those referenced but undefined.
    defined: tuple[str, ...] = ()
    undefined: tuple[str, ...] = ()
    # The non-terminals generated for groups, optionals and repeats.
    helpers: tuple[str, ...] = ()
    # The source name of each symbol that differs from it, such as a template instance.
    written_as: Mapping[str, str] = field(default_factory=dict)
    # The location of each name's definition or, if it is undefined, of its first reference.
    source_locations: Mapping[str, SourceLocation] = field(default_factory=dict)
    format: str = ""
    # Diagnostics for the user about how the file was interpreted.
    notes: tuple[str, ...] = ()
    # Additional data that a language needs to render derivations, as JSON values.
    hints: Mapping[str, Any] = field(default_factory=dict)
    # Defined names that are referenced but have no rules, because they are inlined into the
    # patterns of tokens or of `ignore` (`letter` in `word = letter {letter}`). Never unreachable.
    inlined: tuple[str, ...] = ()

    @cached_property
    def rule_ids_by_lhs(self) -> dict[str, list[int]]:
        rule_ids: dict[str, list[int]] = {}
        for index, rule in enumerate(self.rules):
            rule_ids.setdefault(rule.lhs, []).append(index)
        return rule_ids

    @cached_property
    def rule_ids(self) -> dict[Rule, int]:
        return {rule: index for index, rule in enumerate(self.rules)}

    @cached_property
    def slots(self) -> list[tuple[str, ...]]:
        """For each rule, the symbols that later steps must expand: all except its literals."""
        return [
            tuple(symbol for symbol in rule.rhs if not is_literal(symbol)) for rule in self.rules
        ]

    @cached_property
    def lowercase_literals(self) -> set[str]:
        symbols = {symbol for rule in self.rules for symbol in rule.rhs}
        return {decode_literal(symbol).lower() for symbol in symbols if is_literal(symbol)}

    @property
    def labels(self) -> list[str]:
        return [rule.label for rule in self.rules]

    @cached_property
    def hash(self) -> str:
        """Depends on the language and its rules, not on file names, comments or layout."""
        hints = {key: value for key, value in self.hints.items() if key not in _UNHASHED_HINTS}
        content = [self.start, self.rules, sorted(self.terminals.items()), self.ignore, hints]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()

    def with_values(self, values: Iterable[tuple[str, str]]) -> "Grammar":
        """Add a lexical rule for each pair of open terminal and value."""
        lexical_rules = (Rule(terminal, (quote_literal(value),)) for terminal, value in values)
        return replace(self, rules=(*self.rules, *lexical_rules))

    def without_values(self) -> "Grammar":
        return replace(
            self, rules=tuple(rule for rule in self.rules if rule.lhs not in self.terminals)
        )

"""A language's valid derivations, as a grammar whose states refine the original symbols."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

from grape_cli.grammar.rules import Grammar

# The states that replace a state, by the id of the rule that expands it.
type Expansions = Mapping[int, tuple[Hashable, ...]]


class ValueState(NamedTuple):
    terminal: str
    # Replaces the terminal's own pattern.
    pattern: str | None = None
    # A value, and the states that replace the next pending states if it is chosen. The
    # replacements must have the same minimum length.
    special_case: tuple[str, tuple[Hashable, ...]] | None = None


class Constraints:
    """Allows every derivation of the grammar. A state is a non-terminal or a `ValueState`."""

    # The rules that start a fragment, which parses but is not a complete program.
    fragment_rule_ids: frozenset[int] = frozenset()

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar

    def get_keywords(self) -> set[str]:
        """Return the lower-case words that a terminal may reject although they match it."""
        return self.grammar.lowercase_literals

    def get_state(self, symbol: str) -> Hashable:
        return ValueState(symbol) if symbol in self.grammar.terminals else symbol

    def expand_state(self, state: Hashable) -> Expansions:
        assert isinstance(state, str)
        return {
            rule_id: tuple(map(self.get_state, self.grammar.slots[rule_id]))
            for rule_id in self.grammar.rule_ids_by_lhs.get(state, ())
        }


class TreeSitterConstraints(Constraints):
    def get_state(self, symbol: str) -> Hashable:
        """An external scanner's token has no pattern, so any text may be valid."""
        terminal = self.grammar.terminals.get(symbol)
        if terminal and terminal.pattern is None:
            return ValueState(symbol, "(?s:.+)")
        return super().get_state(symbol)

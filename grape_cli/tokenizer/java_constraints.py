"""The restrictions that Java's parser has beyond `grammars/java.lark`."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import NamedTuple

from grape_cli.grammar.rules import Rule
from grape_cli.tokenizer.constraints import Constraints, Expansions, ValueState

_IDENTIFIER_PATTERN = r"(?:\p{XID_Start}|\$)(?:\p{XID_Continue}|\$)*"
_CLASS_ONLY_ITEMS = ("constructor_declaration", "static_initializer")
# The alternatives of `statement`, and of its `declaration`, that a class body allows.
_MEMBER_STATEMENTS = ("local_variable_declaration", "block", '";"', "type_declaration")


class _TopLevel(NamedTuple):
    """A symbol of the top-level list, which is parsed either as a file or as a class body."""

    symbol: str
    allows_file: bool = True
    allows_class: bool = True
    # For a statement, the list that continues after it.
    list_symbol: str = ""
    is_first: bool = False


@dataclass(frozen=True)
class _Empty:
    """A list that must have no items."""

    symbol: str


class JavaConstraints(Constraints):
    def get_state(self, symbol: str) -> Hashable:
        if symbol.endswith("IDENTIFIER"):
            return ValueState(symbol, _IDENTIFIER_PATTERN)
        return super().get_state(symbol)

    def expand_state(self, state: Hashable) -> Expansions:
        if isinstance(state, _TopLevel):
            return self._expand_statement(state) if state.list_symbol else self._expand_list(state)
        if isinstance(state, _Empty):
            return {self.grammar.rule_ids[Rule(state.symbol, ())]: ()}
        expansions = super().expand_state(state)
        if state == "program":
            return {x: (_TopLevel(str(y), is_first=True),) for x, (y,) in expansions.items()}
        if state == "receiver_parameter":  # tree-sitter reads an annotated one as a parameter.
            return {x: (_Empty(str(y[0])), *y[1:]) for x, y in expansions.items()}
        return expansions

    def _expand_list(self, state: _TopLevel) -> Expansions:
        expansions: dict[int, tuple[Hashable, ...]] = {}
        rest = state._replace(is_first=False)
        for rule_id in self.grammar.rule_ids_by_lhs[state.symbol]:
            match self.grammar.slots[rule_id]:
                case () if not state.is_first:
                    expansions[rule_id] = ()
                case "statement", _:
                    expansions[rule_id] = (
                        rest._replace(symbol="statement", list_symbol=rest.symbol),
                    )
                case item, _ if item not in _CLASS_ONLY_ITEMS:
                    expansions[rule_id] = item, rest
                case item, _ if state.allows_class:
                    expansions[rule_id] = item, rest._replace(allows_file=False)
        return expansions

    def _expand_statement(self, state: _TopLevel) -> Expansions:
        expansions: dict[int, tuple[Hashable, ...]] = {}
        rest = state._replace(symbol=state.list_symbol, list_symbol="")
        for rule_id, children in super().expand_state(state.symbol).items():
            (item,) = self.grammar.rules[rule_id].rhs
            if item == "declaration":
                expansions[rule_id] = (state._replace(symbol=item),)
            elif item in _MEMBER_STATEMENTS:
                expansions[rule_id] = *children, rest
            elif state.allows_file:
                expansions[rule_id] = *children, rest._replace(allows_class=False)
        return expansions

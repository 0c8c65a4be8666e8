"""A grammar's rules as numbered productions, and the result and error types of both parsers."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count
from typing import NamedTuple

from grape_cli.grammar.derivation import Step
from grape_cli.grammar.rules import Grammar
from grape_cli.languages.generic.analysis import find_nullable_symbols
from grape_cli.languages.generic.lexer import EOF_TYPE_ID, Lexer, Token, TokenTypeIndex

# Returns the tokens of the given types that match at an offset.
Scanner = Callable[[int, TokenTypeIndex], list[Token]]
# A step that marks a production which stands for several derivations.
AMBIGUITY_MARKER = -1
# The next symbol of an item whose dot is at the end.
NO_SYMBOL = -1
# A production's steps in preorder, with None for each symbol of its right-hand side.
Layout = tuple[Step | None, ...]


class Production(NamedTuple):
    """A symbol is a token type's id, or a larger number for a non-terminal."""

    lhs: int
    rhs: tuple[int, ...]
    layout: Layout
    priority: int = 0


class ParseResult(NamedTuple):
    steps: list[Step]
    tokens: list[Token]
    is_ambiguous: bool = False
    # Whether the parser left actions untried that could give `tokens` another derivation.
    has_conflicts: bool = False


class UnexpectedTokenError(Exception):
    """No parse advances beyond `offset`, where only `expected_type_ids` are valid."""

    def __init__(self, offset: int, expected_type_ids: Iterable[int]) -> None:
        self.offset, self.expected_type_ids = offset, sorted(expected_type_ids)


class ParseBudgetError(Exception):
    """A parser exceeded its budget before it accepted or rejected the program."""


def build_parse_result(pending: list, is_ambiguous: bool) -> ParseResult:
    """Flatten `pending`, which has steps, tokens and lists of the same kind, in reverse order."""
    steps: list[Step] = []
    tokens: list[Token] = []
    while pending:
        item = pending.pop()
        if type(item) is list:
            pending += item
        elif type(item) is tuple:
            tokens.append(item)
            if item[1] is not None:
                steps.append(item[1])
        elif item == AMBIGUITY_MARKER:
            is_ambiguous = True
        else:
            steps.append(item)
    return ParseResult(steps, tokens, is_ambiguous)


class SymbolTable(defaultdict[str, int]):
    """Numbers each non-terminal on first use, after the token types."""

    def __init__(self, lexer: Lexer) -> None:
        super().__init__(count(len(lexer.token_types)).__next__, lexer.type_ids)


def build_productions(
    grammar: Grammar, lexer: Lexer, rule_ids: Iterable[int], symbols: SymbolTable
) -> list[Production]:
    """Return the root production, then one for each rule."""
    productions = []
    for name, type_id in lexer.type_ids.items():
        # A value may be empty, but a token may not.
        if lexer.token_types[type_id].consumes_text(""):
            symbols[name] = optional = symbols[f"\0optional {type_id}"]
            productions += [
                Production(optional, (type_id,), (None,)),
                Production(optional, (), ("",)),
            ]
    root = Production(symbols["\0root"], (symbols[grammar.start], EOF_TYPE_ID), (None, None))
    priorities = grammar.hints.get("priorities", {}) if lexer.follows_lark else {}
    for rule_id in rule_ids:
        lhs, names = grammar.rules[rule_id]
        rhs = tuple(symbols[name] for name in names)
        if lhs in lexer.indentation_type_ids:
            rhs = (lexer.indentation_type_ids[lhs],)
        layout = (rule_id, *[None] * len(rhs))
        productions.append(Production(symbols[lhs], rhs, layout, priorities.get(lhs, 0)))
    return [root, *dict.fromkeys(productions)]


class ItemTable:
    """The distinct productions, and their dotted items numbered consecutively from 0."""

    def __init__(self, productions: Iterable[Production]) -> None:
        distinct: dict[tuple[int, tuple[int, ...]], Production] = {}
        for production in productions:
            first = distinct.setdefault(production[:2], production)
            if first is not production:
                distinct[first[:2]] = first._replace(layout=(*first.layout, AMBIGUITY_MARKER))
        self.nullable_symbols = find_nullable_symbols(distinct)
        # For each item: its production, and the symbol after its dot.
        self.productions: list[Production] = []
        self.next_symbols: list[int] = []
        # For each non-terminal, the items whose dot is at the start.
        self.initial_items: dict[int, list[int]] = {}
        for production in distinct.values():
            self.initial_items.setdefault(production.lhs, []).append(len(self.next_symbols))
            self.next_symbols += (*production.rhs, NO_SYMBOL)
            self.productions += [production] * (len(production.rhs) + 1)

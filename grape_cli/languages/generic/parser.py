"""The choice between the LALR and the Earley parser, and among the parses of a program."""

from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from grape_cli.grammar.rules import Grammar
from grape_cli.grammar.sample import find_usable_rules
from grape_cli.languages.generic.analysis import iterate_set_bits
from grape_cli.languages.generic.automaton import Automaton
from grape_cli.languages.generic.earley import (
    EarleyParser,
    compute_lookahead_masks,
    convert_to_left_recursion,
)
from grape_cli.languages.generic.expansion import expand_helpers
from grape_cli.languages.generic.lalr import parse_lalr
from grape_cli.languages.generic.lexer import EOF_TYPE_ID, Lexer, Token, TokenTypeIndex
from grape_cli.languages.generic.productions import (
    ItemTable,
    ParseBudgetError,
    ParseResult,
    Production,
    Scanner,
    SymbolTable,
    UnexpectedTokenError,
    build_productions,
)

# With more rules, building the LALR automaton takes longer than Earley parsing of most datasets.
MAX_LALR_RULE_COUNT = 2500
# A Lark grammar of this size is free of reduce/reduce collisions only if it was written for LALR.
MIN_DESIGNED_LALR_RULE_COUNT = 100


class Parser:
    def __init__(self, grammar: Grammar, lexer: Lexer) -> None:
        self.grammar, self.lexer, self.rule_ids = grammar, lexer, find_usable_rules(grammar)
        self.symbols = SymbolTable(lexer)
        self._followers: dict[int, TokenTypeIndex] = {}

    @cached_property
    def productions(self) -> list[Production]:
        productions = build_productions(self.grammar, self.lexer, self.rule_ids, self.symbols)
        if self.lexer.follows_lark:
            return expand_helpers(self.grammar, productions, self.symbols)
        return productions

    @cached_property
    def mode(self) -> str:
        """How a parse is selected. A Lark file does not say which of Lark's parsers it is for.

        - "lalr": the lexer's first token, a shift before a reduction, and then by priority.
        - "earley": as Lark's Earley parser does, among all tokenizations.
        - "contextual": the tokens of "lalr", and among their derivations the one of "earley".
        """
        if mode := self.grammar.hints["lark"]["parser"] if self.lexer.follows_lark else "lalr":
            return mode
        if self.lexer.indentation_type_ids:
            return "lalr"
        automaton = self._automaton
        if automaton is None or automaton.has_collisions:  # Lark's LALR parser is not an option.
            return "earley"
        has_priorities = any(production.priority for production in self.productions)
        if has_priorities and not automaton.uses_priorities:
            return "earley"
        return "lalr" if len(self.rule_ids) >= MIN_DESIGNED_LALR_RULE_COUNT else "contextual"

    def get_followers(self, type_id: int) -> TokenTypeIndex:
        """Return the token types that can come directly after a token of `type_id`."""
        if type_id not in self._followers:
            type_ids = iterate_set_bits(self._follow_masks[type_id])
            self._followers[type_id] = self.lexer.build_index(type_ids)
        return self._followers[type_id]

    def parse_tokens(self, scanner: Scanner) -> ParseResult:
        if self.mode == "earley":
            return self._parse_exhaustively(scanner)
        result = self._find_first_parse(scanner)
        if self.mode == "contextual" and result.has_conflicts:
            reparsed = self._parse_exhaustively(_replay_tokens(result.tokens))
            return reparsed._replace(tokens=result.tokens, has_conflicts=False)
        return result

    def is_ambiguous(self, result: ParseResult) -> bool:
        if result.is_ambiguous or not result.has_conflicts:
            return result.is_ambiguous
        with suppress(ParseBudgetError):
            return self._find_first_parse(_replay_tokens(result.tokens), True).is_ambiguous
        return True

    def _find_first_parse(self, scanner: Scanner, detect_ambiguity: bool = False) -> ParseResult:
        if self._automaton:
            with suppress(ParseBudgetError):
                return parse_lalr(self._automaton, scanner, detect_ambiguity)
        # The highest-priority tokens usually suffice, and parsing only those is much faster.
        with suppress(UnexpectedTokenError):
            return self._earley_parser.parse(scanner, max_tokens_per_offset=1)
        return self._earley_parser.parse(scanner)

    def _parse_exhaustively(self, scanner: Scanner) -> ParseResult:
        """Only a program with several parses needs the Earley parser's forest."""
        if self._automaton:
            with suppress(ParseBudgetError):
                if not (result := parse_lalr(self._automaton, scanner, True)).is_ambiguous:
                    return result._replace(has_conflicts=False)
        return self._earley_parser.parse(scanner)

    @cached_property
    def _follow_masks(self) -> dict[int, int]:
        items = ItemTable(self.productions)
        lookahead_masks = compute_lookahead_masks(items, len(self.lexer.token_types))
        masks = defaultdict[int, int](int)
        for symbol, mask in zip(items.next_symbols, lookahead_masks[1:], strict=False):
            masks[symbol] |= mask
        return masks

    @cached_property
    def _automaton(self) -> Automaton | None:
        if 0 < len(self.rule_ids) < MAX_LALR_RULE_COUNT:
            with suppress(ParseBudgetError):
                return Automaton(ItemTable(self.productions), self.lexer)
        return None

    @cached_property
    def _earley_parser(self) -> EarleyParser:
        productions = self.productions
        if not self.lexer.follows_lark:
            productions = convert_to_left_recursion(productions, self.symbols)
        return EarleyParser(ItemTable(productions), self.lexer)


def _replay_tokens(tokens: list[Token]) -> Scanner:
    """Return a scanner for which an offset is an index into `tokens`."""

    def scan_tokens(index: int, accepted_types: TokenTypeIndex) -> list[Token]:
        type_id, value, _ = tokens[index] if index < len(tokens) else (EOF_TYPE_ID, None, 0)
        return [(type_id, value, index + 1)] if type_id in accepted_types.by_id else []

    return scan_tokens

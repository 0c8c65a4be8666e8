"""The language of an ANTLR 4 grammar."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from grape_cli.core.errors import ParseError
from grape_cli.grammar.derivation import Derivation, Tree, build_tree
from grape_cli.grammar.formats.antlr_parser import EOF
from grape_cli.grammar.formats.syntax import format_names
from grape_cli.grammar.rules import decode_literal, is_literal, quote_literal
from grape_cli.languages.antlr.lexer import Lexer
from grape_cli.languages.antlr.parser import (
    Rope,
    SearchBudgetError,
    contains_any,
    flatten_steps,
    search_parse,
)
from grape_cli.languages.antlr.printer import Printer
from grape_cli.languages.antlr.tables import (
    EOF_TYPE_ID,
    PROBE_TYPE_ID,
    UNUSED_TYPE_ID,
    ParseTables,
)
from grape_cli.languages.base import Language
from grape_cli.languages.generic.lexer import build_parse_error

MAX_EXPECTED_NAMES = 12


class _ParsedProgram(NamedTuple):
    derivation: Derivation
    type_ids: list[int]
    token_texts: list[str]


class AntlrLanguage(Language):
    kind = "antlr"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.grammar,)

    def parse(self, program: str) -> Derivation:
        return self._parse_program(program).derivation

    def parse_tree(self, program: str) -> Tree:
        derivation, _, token_texts = self._parse_program(program)
        return build_tree(self.grammar, derivation, token_texts)

    def is_ambiguous(self, program: str) -> bool:
        """Return whether the order of alternatives decides the tree, after operator precedence."""
        _, type_ids, token_texts = self._parse_program(program)
        merges: list[Rope] = []
        try:
            result = search_parse(self._tables.start, type_ids, token_texts, merges)
        except SearchBudgetError:
            return True
        return contains_any(result.steps, merges)

    def render(self, derivation: Derivation) -> str:
        return self._printer.join_tokens(list(self._iterate_tokens(derivation)))

    def tokenize(self, program: str) -> list[str]:
        return [text for _, text in self._iterate_tokens(self.parse(program)) if text]

    def accepts_value(self, terminal: str, value: str) -> bool:
        modes = self.grammar.hints["antlr"]["start_modes"]
        return any(self._lexer.matches_token(terminal, value, mode) for mode in modes)

    def _iterate_tokens(self, derivation: Derivation) -> Iterator[tuple[str, str]]:
        """Yield the symbol and text of each token."""
        steps = iter(derivation)
        pending = [self.grammar.start]
        while pending:
            symbol = pending.pop()
            if is_literal(symbol):
                yield symbol, decode_literal(symbol)
            elif (step := next(steps, None)) is None:
                raise ParseError(f"the derivation is incomplete: it has no step for {symbol}")
            elif isinstance(step, str):
                yield symbol, step
            else:
                pending += reversed(self.grammar.rules[step].rhs)

    def _parse_program(self, program: str) -> _ParsedProgram:
        tables = self._tables
        types, texts, offsets = self._lexer.tokenize(program)
        type_ids = [*(tables.type_ids.get(name, UNUSED_TYPE_ID) for name in types), EOF_TYPE_ID]
        try:
            steps, index, _ = search_parse(tables.start, type_ids, texts)
            if steps is not None:
                return _ParsedProgram(tuple(flatten_steps(steps)), type_ids, texts)
            probe = search_parse(tables.start, [*type_ids[:index], PROBE_TYPE_ID], texts)
        except SearchBudgetError:
            raise ParseError(
                f"parse budget exceeded: this program of {len(program):,} characters has too many "
                "partial parses. Make the grammar less ambiguous, or split the program."
            ) from None
        actual = "the end of the program"
        if index < len(types):
            actual = quote_literal(texts[index][:30])
            # The type explains an error where the text looks right, but another rule matched it.
            actual += "" if types[index] in self._symbols_by_type else f" ({types[index]})"
        names = [name for name, x in tables.type_ids.items() if probe.expected_types >> x & 1]
        reason = self._format_syntax_error(names, actual)
        raise build_parse_error(program, [*offsets, len(program)][index], reason)

    def _format_syntax_error(self, expected_types: list[str], actual: str) -> str:
        symbols = self._symbols_by_type | {EOF: "the end of the program"}
        names = [symbols.get(name, name) for name in sorted(expected_types, key=EOF.__eq__)]
        expected = format_names(names, MAX_EXPECTED_NAMES) or "nothing"
        reason = f"expected {'one of ' * (len(names) > 1)}{expected}, found {actual}"
        terminals = self.grammar.terminals
        if missing := [x for x in expected_types if x in terminals and not terminals[x].pattern]:
            locations = self.grammar.source_locations
            labels = (f"{x} ({locations[x]})" if x in locations else x for x in missing)
            reason += f". No lexer rule passes {format_names(labels)} to the parser."
        return reason

    @cached_property
    def _symbols_by_type(self) -> dict[str, str]:
        literals = self.grammar.hints["antlr"]["literals"]
        return {name: symbol for symbol, names in literals.items() for name in names}

    @cached_property
    def _lexer(self) -> Lexer:
        return Lexer(self.grammar.hints["antlr"])

    @cached_property
    def _tables(self) -> ParseTables:
        return ParseTables(self.grammar)

    @cached_property
    def _printer(self) -> Printer:
        return Printer(self._lexer, self.grammar.ignore, self._symbols_by_type)

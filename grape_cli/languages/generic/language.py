"""The parser and printer for a user's grammar, independent of its source format."""

import difflib
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache, partial
from typing import Any

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.grammar.analysis import compute_min_step_counts
from grape_cli.grammar.derivation import Derivation, Tree, build_tree
from grape_cli.grammar.rules import Grammar, decode_literal, is_literal, quote_literal
from grape_cli.languages.base import Language
from grape_cli.languages.generic.analysis import find_reachable_nodes
from grape_cli.languages.generic.indentation import IndentationScanner
from grape_cli.languages.generic.lexer import (
    EOF_TYPE_ID,
    Lexer,
    Token,
    TokenTypeIndex,
    build_parse_error,
)
from grape_cli.languages.generic.parser import Parser
from grape_cli.languages.generic.printer import PrintedToken, Printer
from grape_cli.languages.generic.productions import (
    ParseBudgetError,
    ParseResult,
    Scanner,
    UnexpectedTokenError,
)


class GenericLanguage(Language):
    kind = "generic"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.grammar,)

    @property
    def parser_id(self) -> str:
        return str(self.grammar.hints.get("lark", ""))

    def decode_source(self, data: bytes, origin: str) -> str:
        """Keep the line endings if the grammar spells them, as a network protocol's does."""
        text = super().decode_source(data, origin)
        has_carriage_return = any("\r" in text for text in self.grammar.lowercase_literals)
        is_exact = has_carriage_return or self.grammar.format == "abnf"
        return data.decode("utf-8-sig") if is_exact else text

    def parse(self, program: str) -> Derivation:
        return tuple(self._get_result(program).steps)

    def parse_tree(self, program: str) -> Tree:
        result = self._get_result(program)
        derivation, tokens = tuple(result.steps), iter(result.tokens)
        texts = []
        for token_type, text in self._render_tokens(derivation):
            if token_type.symbols[0] in self._lexer.indentation_type_ids:
                next(tokens)
                continue
            end = next(tokens)[2] if text else 0
            ignores_case = token_type.literal and not token_type.case_sensitive_literal
            texts.append(program[end - len(text) : end] if ignores_case else text)
        return build_tree(self.grammar, derivation, texts)

    def is_ambiguous(self, program: str) -> bool:
        return self._parser.is_ambiguous(self._get_result(program))

    def render(self, derivation: Derivation) -> str:
        return self._printer.join_tokens(list(self._render_tokens(derivation)))

    def tokenize(self, program: str) -> list[str]:
        lexer, texts = self._lexer, []
        for type_id, value, _ in self._get_result(program).tokens:
            token_type = lexer.token_types[type_id]
            is_newline = lexer.newline_symbol in token_type.symbols
            texts.append(
                "\n" if is_newline else value or token_type.literal or token_type.symbols[0]
            )
        return texts

    def accepts_value(self, terminal: str, value: str) -> bool:
        lexer = self._lexer
        if terminal not in lexer.type_ids:
            return False
        token_type = lexer.get_token_type(terminal)
        if token_type.pattern is None:
            return bool(value)
        if not lexer.is_single_token(token_type, value):
            return False
        keyword = lexer.find_keyword(value)
        if keyword is None or lexer.scannerless:
            return True
        if token_type.priority > lexer.get_token_type(keyword).priority:
            return True
        if lexer.follows_lark and self._parser.mode == "earley":
            return True  # The order of the rules decides between a keyword and a pattern.
        if (terminal, keyword) not in self._shadowing_cache:
            is_shadowed = lexer.reserves_keywords or _is_shadowed(self.grammar, terminal, keyword)
            self._shadowing_cache[terminal, keyword] = is_shadowed
        return not self._shadowing_cache[terminal, keyword]

    def _render_tokens(self, derivation: Derivation) -> Iterator[PrintedToken]:
        lexer, steps = self._lexer, iter(derivation)
        pending = [self.grammar.start]
        while pending:
            symbol = pending.pop()
            if is_literal(symbol):
                token_type = lexer.get_token_type(symbol)
                yield token_type, token_type.literal or ""
            elif (step := next(steps, None)) is None:
                raise ParseError(f"the derivation is incomplete: it has no step for {symbol}")
            elif isinstance(step, str):
                yield lexer.get_token_type(symbol), step
            elif symbol in lexer.indentation_type_ids:
                yield lexer.token_types[lexer.indentation_type_ids[symbol]], ""
            elif symbol in lexer.type_ids:  # A lexical rule.
                yield lexer.get_token_type(symbol), decode_literal(self.grammar.rules[step].rhs[0])
            else:
                pending += reversed(self.grammar.rules[step].rhs)

    def _parse_program(self, program: str) -> ParseResult:
        if self._unusable_reason:
            raise GrapeError(f"cannot parse programs with this grammar. {self._unusable_reason}")
        is_dynamic = self._parser.mode == "earley"
        scan_greedy = partial(self._lexer.scan_tokens, program, None, is_dynamic)
        scan_all_lengths = partial(
            self._lexer.scan_tokens, program, self._parser.get_followers, is_dynamic
        )
        scan_calls = []

        def scan_and_record(offset: int, accepted_types: TokenTypeIndex) -> list[Token]:
            scan_calls.append((offset, accepted_types))
            return scan_greedy(offset, accepted_types)

        try:
            try:
                return self._run_parser(program, scan_and_record)
            except UnexpectedTokenError:
                if all(scan_greedy(*call) == scan_all_lengths(*call) for call in scan_calls):
                    raise
            return self._run_parser(program, scan_all_lengths)
        except UnexpectedTokenError as error:
            offset = self._lexer.skip_ignored(program, error.offset)[-1]
            is_final_newline = re.fullmatch(r"(\r?\n)++", program[offset:])
            if EOF_TYPE_ID in error.expected_type_ids and is_final_newline:
                return self._parse_program(program[:offset])
            raise self._build_syntax_error(program, offset, error.expected_type_ids) from None
        except ParseBudgetError:
            raise ParseError(
                f"parse budget exceeded: this program of {len(program):,} characters has too many "
                "partial parses. Make the grammar less ambiguous, or split the program."
            ) from None

    def _run_parser(self, program: str, scanner: Scanner) -> ParseResult:
        if not self._lexer.indentation_type_ids:
            return self._parser.parse_tokens(scanner)
        scanner = IndentationScanner(self._lexer, program, scanner)
        try:
            result = self._parser.parse_tokens(scanner)
        except UnexpectedTokenError as error:
            state = scanner.states[error.offset]
            if state.line_width != state.block_widths[-1] and state.offset < len(program):
                change = "indent" if state.line_width > state.block_widths[-1] else "dedent"
                raise build_parse_error(program, state.offset, f"unexpected {change}") from None
            raise UnexpectedTokenError(state.offset, error.expected_type_ids) from None
        return result._replace(
            tokens=[(*token[:2], scanner.states[token[2]].offset) for token in result.tokens]
        )

    def _build_syntax_error(
        self, program: str, offset: int, expected_type_ids: list[int]
    ) -> ParseError:
        expected_symbols = [
            symbol
            for type_id in sorted(expected_type_ids, key=EOF_TYPE_ID.__eq__)
            for symbol in self._lexer.token_types[type_id].symbols
        ]
        actual = re.match(r"(?s)\w+|.", program[offset : offset + 30])
        reason = f"expected {_join_names(expected_symbols, 'or') or 'nothing'}, found "
        reason += quote_literal(actual[0]) if actual else "the end of the program"
        if undefined := [name for name in expected_symbols if name in self._undefined_terminals]:
            reason += f". {self._describe_undefined_terminals(undefined)}"
        return build_parse_error(program, offset, reason)

    def _describe_undefined_terminals(self, names: list[str]) -> str:
        locations = self.grammar.source_locations
        labels = [f"{name} ({locations[name]})" if name in locations else name for name in names]
        message = f"The grammar does not define {_join_names(labels, 'or')}."
        if matches := difflib.get_close_matches(names[0], self.grammar.defined, n=1, cutoff=0.8):
            message += f" Did you mean {matches[0]!r}?"
        return message

    @cached_property
    def _shadowing_cache(self) -> dict[tuple[str, str], bool]:
        return {}

    @cached_property
    def _get_result(self) -> Callable[[str], ParseResult]:
        """Callers often ask for the derivation, the tree and the tokens of one program."""
        return lru_cache(1)(self._parse_program)

    @cached_property
    def _printer(self) -> Printer:
        return Printer(self._lexer, self._parser.get_followers)

    @cached_property
    def _lexer(self) -> Lexer:
        return Lexer(self.grammar)

    @cached_property
    def _undefined_terminals(self) -> list[str]:
        """The terminals that have no pattern."""
        lexer = self._lexer
        return [name for name in lexer.type_ids if lexer.get_token_type(name).pattern is None]

    @cached_property
    def _unusable_reason(self) -> str:
        """Why no program can be parsed, or "". Printing still works, for sampled derivations."""
        grammar, rule_ids = self._parser.grammar, self._parser.rule_ids
        if not rule_ids:
            return f"The start symbol {grammar.start!r} has no finite derivation."
        used_symbols = {slot for rule_id in rule_ids for slot in grammar.slots[rule_id]}
        undefined = [name for name in self._undefined_terminals if name in used_symbols]
        if indentation := [name for name in undefined if re.search("(?i)(in|de|out)dent$", name)]:
            return (
                f"It needs {_join_names(indentation, 'and')}. Indentation takes an indent token, "
                "a dedent token, and a token that matches a newline."
            )
        if undefined and grammar.start not in compute_min_step_counts(grammar, set(undefined)):
            description = self._describe_undefined_terminals(undefined)
            return f"{description} Parsing needs a pattern for each terminal."
        return ""

    @cached_property
    def _parser(self) -> Parser:
        return Parser(self.grammar.without_values(), self._lexer)


def _is_shadowed(grammar: Grammar, terminal: str, keyword: str) -> bool:
    """Return whether `keyword`, which the parser tries first, is valid wherever `terminal` is."""
    unit_parents = defaultdict(list)
    for lhs, rhs in grammar.rules:
        if len(rhs) == 1:
            unit_parents[rhs[0]].append(lhs)
    keyword_symbols = find_reachable_nodes(unit_parents, [keyword])
    terminal_only_symbols = find_reachable_nodes(unit_parents, [terminal], keyword_symbols)
    return grammar.start not in terminal_only_symbols and all(
        any(
            (lhs, (*rhs[:index], replacement, *rhs[index + 1 :])) in grammar.rule_ids
            for replacement in keyword_symbols
        )
        for lhs, rhs in grammar.rules
        if len(rhs) > 1
        for index, symbol in enumerate(rhs)
        if symbol in terminal_only_symbols
    )


def _join_names(names: list[str], conjunction: str, max_count: int = 12) -> str:
    if len(names) > max_count:
        names = [*names[: max_count - 1], f"{len(names) - max_count + 1} more"]
    if len(names) <= 1:
        return "".join(names)
    return f"{', '.join(names[:-1])} {conjunction} {names[-1]}"

"""GBNF, llama.cpp's notation. Its rules match every character, so nothing is ignored."""

import re

from lark import Token

from grape_cli.grammar.expr import EMPTY, Expr, GrammarSource, Literal
from grape_cli.grammar.formats.characters import (
    ANY_CHARACTER,
    build_character_class,
    decode_escapes,
    parse_ranges,
)
from grape_cli.grammar.formats.lexical import TokenMerger, replace_definitions
from grape_cli.grammar.formats.start_symbol import choose_start_symbol
from grape_cli.grammar.formats.syntax import Reader
from grape_cli.grammar.rules import Terminal

# llama.cpp has no other escape that starts with a letter or a digit.
_ESCAPE = re.compile(r"\\(?:[nrt\W_]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|(.))")
_CLASS_EQUIVALENTS = {"d": "[0-9]", "w": "[a-zA-Z0-9_]", "s": r"[ \t\r\n]"}


class GbnfReader(Reader):
    format = syntax_name = "gbnf"

    def is_plausible_notation(self) -> bool:
        return "root" in self.source.definitions and "#x" not in self.text

    def build_source(self, start: str | None) -> tuple[GrammarSource, str]:
        source = self.source
        start = choose_start_symbol(source, self.file_name, start, default="root")
        definitions = TokenMerger(source, skips_whitespace=False).merge_definitions()
        replace_definitions(source, definitions, start)
        source.hints["lexer"] = "scannerless"
        self.add_note(
            "These terminals depend on a model's vocabulary and have no pattern", source.terminals
        )
        return source, start

    def visit_rule(self, name: Token, body: Expr) -> None:
        self.add_definition(name, body)

    def validate_escapes(self, token: Token) -> None:
        if letter := next(filter(None, _ESCAPE.findall(token)), None):
            advice = _CLASS_EQUIVALENTS.get(letter, r"\n, \r, \t, \xXX, \uXXXX or \UXXXXXXXX")
            raise self.build_error(token, f"GBNF has no escape \\{letter}. Write {advice}.")

    def visit_braced_repeat(self, item: Expr, count: Token) -> Expr:
        """XGrammar writes `{2,}` as `{2, -1}`."""
        return super().visit_braced_repeat(item, count.update(value=count.replace("-1", "")))

    def visit_lookahead(self, token: Token, body: Expr) -> Expr:
        """XGrammar's `(=...)` only speeds up its masks, by stating what follows the rule."""
        self.source.notes.append("XGrammar's lookahead assertions, (=...), are not checked.")
        return EMPTY

    def visit_string(self, token: Token) -> Expr:
        self.validate_escapes(token)
        with self.locate_errors(token):
            return Literal(decode_escapes(token[1:-1]))

    def visit_character_class(self, token: Token) -> Expr:
        self.validate_escapes(token)
        negated = token[1] == "^"
        with self.locate_errors(token):
            return build_character_class(parse_ranges(token[1 + negated : -1]), negated)

    def visit_any_character(self) -> Expr:
        return ANY_CHARACTER

    def visit_model_token(self, token: Token) -> Expr:
        if not token.startswith(("!", "<[")):
            return Literal(str(token))
        self.source.terminals[str(token)] = Terminal()
        return self.visit_reference(token)

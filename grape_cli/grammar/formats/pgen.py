"""CPython's pgen notation. It cannot define tokens, so names such as NAME are Python's."""

import tokenize

from lark import Token

from grape_cli.grammar.expr import Expr, GrammarSource, list_references
from grape_cli.grammar.formats.dialects import EbnfReader
from grape_cli.grammar.formats.indentation import add_empty_helpers
from grape_cli.grammar.formats.start_symbol import choose_start_symbol
from grape_cli.grammar.rules import Grammar, Terminal

_STRING_BODIES = (
    rf"{quote * 3}(?:\\[\s\S]|[^\\])*?{quote * 3}|{quote}(?:\\[\s\S]|[^{quote}\\\n])*{quote}"
    for quote in "'\""
)
PYTHON_TOKEN_PATTERNS = {
    "NAME": r"[^\W\d]\w*",
    "NUMBER": tokenize.Number,
    "STRING": f"(?i:[bft]r?|r[bft]?|u)?(?:{'|'.join(_STRING_BODIES)})",
    "NEWLINE": r"(?:(?:#[^\n]*)?\r?\n[\t ]*)+",
}


class PgenReader(EbnfReader):
    format = syntax_name = "pgen"

    def build_grammar(self, start: str | None) -> Grammar:
        grammar = super().build_grammar(start)
        return add_empty_helpers(grammar, ["ENDMARKER"] * ("ENDMARKER" in grammar.undefined))

    def build_source(self, start: str | None) -> tuple[GrammarSource, str]:
        start = choose_start_symbol(self.source, self.file_name, start)
        source = self.source
        references = {
            name for body in source.definitions.values() for name in list_references(body)
        }
        source.terminals = {
            name: Terminal(pattern)
            for name, pattern in PYTHON_TOKEN_PATTERNS.items()
            if name in references and name not in source.definitions
        }
        self.add_note("These tokens are defined as in Python", source.terminals)
        if source.terminals:
            source.hints["lexer"] = "longest"
        has_newline = "NEWLINE" in source.terminals
        source.ignore = [r"[ \t\f]+|\\\r?\n|#[^\n]*" if has_newline else r"[ \t\r\n]+"]
        source.notes.append("Whitespace is allowed between tokens.")
        return source, start

    def visit_rule(self, name: Token, body: Expr) -> None:
        self.add_definition(name, body)

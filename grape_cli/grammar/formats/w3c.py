"""The EBNF of W3C specifications: `::=`, postfix operators and character classes."""

import re
from pathlib import Path

from lark import Token

from grape_cli.grammar.expr import Expr, Literal
from grape_cli.grammar.formats.characters import ANY_CHARACTER, build_character_class, parse_ranges
from grape_cli.grammar.formats.dialects import EbnfReader

_CODE_POINT = "#x[0-9a-fA-F]+"
_ESCAPES = rf"{_CODE_POINT}|\\(?:x[0-9a-fA-F]{{2}}|u[0-9a-fA-F]{{4}}|[nrtf\\^.-])"
# Bracket content that could be an optional expression instead of a character class.
_OPTIONAL_CONTENT = re.compile(r"""(?:"[^"]+"|'[^']+'|\w[\w-]*+|[\s|(){}\[*+?])++""")


class W3cReader(EbnfReader):
    format = syntax_name = "w3c"

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self.in_terminals_section = False
        self.bracket_contents: list[str] = []

    def is_plausible_notation(self) -> bool:
        """`[else_part]` and `["-"]` are optionals, which indicate Wirth's notation."""
        names = self.get_defined_names()
        for content in filter(_OPTIONAL_CONTENT.fullmatch, self.bracket_contents):
            words = set(re.findall(r"\w[\w-]*", content))
            if words & names or re.search(r"""["']|^ \w\w.* $""", content):
                return False
        return True

    def parse_name(self, token: Token) -> str:
        return token.rpartition("]")[2].strip(" \t<>")

    def visit_rule(self, name: Token, body: Expr) -> None:
        super().visit_rule(name, body)
        if self.in_terminals_section:
            self.token_names.append(self.parse_name(name))

    def visit_terminals_directive(self) -> None:
        self.in_terminals_section = True

    def visit_pass_directive(self, directive: Token, body: Expr) -> None:
        self.ignored_expr = self.validate_nesting(directive, body)

    def visit_code_point(self, token: Token) -> Expr:
        with self.locate_errors(token):
            return Literal(chr(parse_ranges(token, _CODE_POINT)[0][0]))

    def visit_any_character(self) -> Expr:
        return ANY_CHARACTER

    def visit_character_class(self, token: Token) -> Expr:
        self.bracket_contents.append(content := token[1:-1])
        negated = content.startswith("^") and content != "^"
        with self.locate_errors(token):
            ranges = parse_ranges(content[negated:], _ESCAPES if self.has_escapes else _CODE_POINT)
        return build_character_class(ranges, negated)

"""ASDL. It defines trees, not text, so a tree is serialized as `Call(f, [Num(1) Num(2)])`."""

from lark import Token

from grape_cli.grammar.expr import (
    Expr,
    GrammarSource,
    Literal,
    Repeat,
    build_choice,
    build_sequence,
)
from grape_cli.grammar.formats.start_symbol import build_reference_graph, choose_start_symbol
from grape_cli.grammar.formats.syntax import Reader
from grape_cli.grammar.rules import Terminal

STRING_PATTERN = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*\'"""
ANY_VALUE_PATTERN = rf"""{STRING_PATTERN}|[^\s()\[\],"']+"""
BUILTIN_TYPE_PATTERNS = {
    "identifier": r"[^\W\d][\w.]*",
    "int": r"-?[0-9]+",
    "string": STRING_PATTERN,
    **dict.fromkeys(["constant", "object", "singleton", "bytes", "bool"], ANY_VALUE_PATTERN),
}


class AsdlReader(Reader):
    format = syntax_name = "asdl"
    has_fields = False

    def is_plausible_notation(self) -> bool:
        """`a = B | C` and `a = (b c)` are also EBNF, but a constructor with fields is not."""
        return self.has_fields and not any(name[0].isupper() for name in self.source.definitions)

    def build_source(self, start: str | None) -> tuple[GrammarSource, str]:
        source = self.source
        source.terminals |= {
            name: Terminal(pattern) for name, pattern in BUILTIN_TYPE_PATTERNS.items()
        }
        source.ignore = [r"[ \t\r\n]+"]
        source.notes.append("ASDL describes trees. Write one as: Name(field, [item item]).")
        # Types are defined in any order, and the root usually references the most distinct types.
        references = build_reference_graph(source.definitions)
        by_degree = sorted(references, key=lambda name: -len(references.keys() & references[name]))
        return source, choose_start_symbol(source, self.file_name, start, preferred=by_degree[:1])

    def visit_primitives(self, *names: Token) -> None:
        for name in names:
            self.source.terminals[str(name)] = Terminal(ANY_VALUE_PATTERN)

    def visit_definition(
        self, name: Token, body: Expr, attributes: list[Expr] | None = None
    ) -> None:
        # Attributes, such as line numbers, are location metadata and not part of the tree.
        self.add_definition(name, body)

    def visit_product(self, fields: list[Expr]) -> Expr:
        items = [item for field in fields for item in (Literal(","), field)][1:]
        return build_sequence([Literal("("), *items, Literal(")")])

    def visit_constructor(self, name: Token, fields: list[Expr] | None = None) -> Expr:
        self.has_fields |= bool(fields)
        return build_sequence(
            [Literal(str(name)), *([self.visit_product(fields)] if fields else [])]
        )

    def visit_field(
        self, type_name: Token, quantifiers: Token | None, name: Token | None = None
    ) -> Expr:
        item, suffix = self.visit_reference(type_name), str(quantifiers or "")
        if suffix in ("", "?"):
            return Repeat(item, 0, 1) if suffix else item
        if suffix.startswith("?"):
            item = build_choice([item, Literal("None")])
        return build_sequence([Literal("["), Repeat(item, int("+" in suffix)), Literal("]")])

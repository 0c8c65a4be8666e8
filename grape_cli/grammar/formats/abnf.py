"""ABNF: RFC 5234 and RFC 7405. Its rules match every character, so nothing is ignored."""

import re
import sys

from lark import Token

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.expr import (
    Expr,
    GrammarSource,
    Literal,
    Ref,
    Repeat,
    build_choice,
    list_references,
    rewrite_expr,
)
from grape_cli.grammar.formats.characters import build_character_class, build_range
from grape_cli.grammar.formats.dialects import EbnfReader
from grape_cli.grammar.formats.keywords import preserve_case_of_names, separate_literal_variants
from grape_cli.grammar.formats.lexical import TokenMerger, replace_definitions
from grape_cli.grammar.formats.start_symbol import choose_start_symbol
from grape_cli.grammar.rules import Grammar

# The core rules of RFC 5234, appendix B.1. None references another, since a file may redefine any.
CORE_RULES = """
ALPHA = %x41-5A / %x61-7A
BIT = %x30-31
CHAR = %x01-7F
CR = %x0D
CRLF = %x0D.0A
CTL = %x00-1F / %x7F
DIGIT = %x30-39
DQUOTE = %x22
HEXDIG = %x30-39 / %x41-46 / %x61-66
HTAB = %x09
LF = %x0A
LWSP = *([%x0D.0A] (%x20 / %x09))
OCTET = %x00-FF
SP = %x20
VCHAR = %x21-7E
WSP = %x20 / %x09
"""
_BASES = {"b": 2, "d": 10, "x": 16}


class AbnfReader(EbnfReader):
    format = syntax_name = "abnf"

    def build_grammar(self, start: str | None) -> Grammar:
        return preserve_case_of_names(super().build_grammar(start))

    def build_source(self, start: str | None) -> tuple[GrammarSource, str]:
        source = self.source
        names = self._merge_rules()
        own_names = list(source.definitions)
        start = choose_start_symbol(
            source, self.file_name, start and names.get(start.lower(), start)
        )
        self._add_core_rules()
        definitions = TokenMerger(source, skips_whitespace=False).merge_definitions()
        replace_definitions(source, definitions, start)
        separate_literal_variants(source)
        source.defined, source.hints["lexer"] = own_names, "scannerless"
        self.add_note(
            "These terminals are described in prose and have no pattern", self.prose_terminals
        )
        return source, start

    def _merge_rules(self) -> dict[str, str]:
        """Apply `=/`, and return the spelling of each name, keyed by its lower case."""
        names = {name.lower(): name for name in re.findall(r"(\w+) =", CORE_RULES)}
        bodies: dict[str, list[Expr]] = {}
        for token, body in sorted(self.rules, key=lambda rule: rule[0].type == "EXTENDED_NAME"):
            key, location = token.lower(), self.get_location(token)
            if key not in bodies:
                names[key] = str(token)
                self.source.source_locations[str(token)] = location
            elif token.type != "EXTENDED_NAME":
                raise GrapeError(
                    f"{location}: {str(token)!r} is already defined at "
                    f"{self.source.source_locations[names[key]]}. Add alternatives with =/."
                )
            bodies.setdefault(key, []).append(body)

        def resolve_node(node: Expr) -> Expr:
            if isinstance(node, Ref):
                return Ref(names.get(node.name.lower(), node.name), node.location)
            return node

        for key, alternatives in bodies.items():
            body = rewrite_expr(build_choice(alternatives), resolve_node)
            self.source.definitions[names[key]] = body
        return names

    def _add_core_rules(self) -> None:
        source = self.source
        references = {x for body in source.definitions.values() for x in list_references(body)}
        core_reader = AbnfReader(self.path, CORE_RULES)
        core_reader.file_name = "RFC 5234"
        core_reader.parse_text()
        for token, body in core_reader.rules:
            if token in references and token not in source.definitions:
                source.definitions[str(token)] = body
                source.source_locations[str(token)] = core_reader.get_location(token)

    def visit_definition(self, name: Token, operator: Token, body: Expr) -> None:
        self.visit_rule(name.update(type="EXTENDED_NAME") if operator == "=/" else name, body)

    def visit_prefix_repeat(self, repeat: Token, item: Expr) -> Expr:
        count = repeat.update(value=f"{{{repeat.replace('*', ',')}}}")
        expr = self.visit_braced_repeat(item, count)
        # RFC 3986 writes the empty string as `0<pchar>`.
        return Literal("") if isinstance(expr, Repeat) and expr.max_count == 0 else expr

    def visit_string(self, token: Token) -> Expr:
        text = token[token.index('"') + 1 : -1]
        if token[:2].lower() == "%s" or text.lower() == text.upper():
            return Literal(text)
        if len(text) == 1 and text.isascii():  # A letter is not a keyword, so it keeps its case.
            return build_character_class(build_range(x, x) for x in (text, text.swapcase()))
        return Literal(text, ignore_case=True)

    def visit_numeric_value(self, token: Token) -> Expr:
        with self.locate_errors(token):
            codes = [int(x, _BASES[token[1].lower()]) for x in re.split("[-.]", token[2:])]
            if max(codes) > sys.maxunicode:
                raise ValueError(f"{token[:20]} is not a valid code point")
            text = "".join(map(chr, codes))
            return build_character_class([build_range(*text)]) if "-" in token else Literal(text)

"""EBNF with `=`: ISO 14977, Wirth's notation and the Go specification's."""

import re
from functools import cached_property

from lark import Token

from grape_cli.grammar.expr import (
    EMPTY,
    Expr,
    Literal,
    Pattern,
    Ref,
    Repeat,
    build_sequence,
    list_references,
)
from grape_cli.grammar.formats.characters import build_character_class, decode_escapes
from grape_cli.grammar.formats.dialects import EbnfReader

# The productions that the Go specification defines only in prose.
GO_CHARACTER_CLASSES: dict[str, Expr] = {
    "newline": Literal("\n"),
    "unicode_char": build_character_class([(10, 10)], negated=True),
    "unicode_letter": Pattern(r"\p{L}"),
    "unicode_digit": Pattern(r"\p{Nd}"),
}
_PREFIX_STAR = re.compile(r'(?<=\s)\*[\w("]')


class IsoReader(EbnfReader):
    format = syntax_name = "iso"
    has_commas = False

    def is_plausible_notation(self) -> bool:
        """Without commas, `a = b c;` is a sequence, unless a defined name contains a space."""
        if self.has_commas or any(" " in name for name in self.get_defined_names()):
            return True
        references = (name for _, body in self.rules for name in list_references(body))
        has_adjacent_names = any(" " in name and name[0] != "?" for name in references)
        return not has_adjacent_names and not self.text.rstrip().endswith(".")

    def parse_name(self, token: Token) -> str:
        return " ".join(token.split())

    @cached_property
    def names_by_key(self) -> dict[str, str]:
        """The defined names, keyed without their spaces, which the standard ignores."""
        return {name.replace(" ", ""): name for name in sorted(self.get_defined_names())}

    def resolve_undefined(self, ref: Ref) -> Expr:
        if name := self.names_by_key.get(ref.name.replace(" ", "")):
            return Ref(name, ref.location)
        return super().resolve_undefined(ref)

    def visit_comma(self) -> None:
        self.has_commas = True

    def visit_comma_sequence(self, *items: Expr | None) -> Expr:
        return build_sequence(item for item in items if item)

    def visit_exact_repeat(self, count: Token, item: Expr) -> Expr:
        return self.visit_counted_repeat(item, count)

    def visit_nonempty(self, item: Expr) -> Expr:
        """`{a}-` is the standard's notation for one or more."""
        return Repeat(item.item, 1, item.max_count) if isinstance(item, Repeat) else item


class WirthReader(EbnfReader):
    format = syntax_name = "wirth"

    def is_plausible_notation(self) -> bool:
        """In `a = b *c`, the star is ABNF's prefix operator."""
        stars = self.tree.scan_values(lambda token: token == "*")
        return not any(_PREFIX_STAR.match(self.text, star.start_pos or 0) for star in stars)

    def visit_terminated_rule(
        self, name: Token, body: Expr, terminator: Token | None = None
    ) -> None:
        self.visit_rule(name, body)

    def visit_dotted_range(self, first: Token, dots: Token, last: Token) -> Expr:
        return self.visit_range(first, last)


class GoReader(WirthReader):
    """Lowercase names are tokens, and an empty production is one that a comment describes."""

    format = "go"

    def is_plausible_notation(self) -> bool:
        token_bodies = [body for name, body in self.rules if not name[0].isupper()]
        references = (name for body in token_bodies for name in list_references(body))
        tokens_reference_rules = any(name[0].isupper() for name in references)
        has_go_syntax = "…" in self.text or "`" in self.text or EMPTY in token_bodies
        return (
            not tokens_reference_rules and has_go_syntax and 0 < len(token_bodies) < len(self.rules)
        )

    def add_definitions(self, allow_redefinition: bool = False) -> None:
        for index, (name, body) in enumerate(self.rules):
            if body == EMPTY and not name[0].isupper():
                description = Token.new_borrow_pos("SPECIAL", f"?{name}?", name)
                body = GO_CHARACTER_CLASSES.get(name) or self.visit_special_sequence(description)
                self.rules[index] = name, body
        self.token_names = [str(name) for name, _ in self.rules if not name[0].isupper()]
        super().add_definitions()

    def parse_string(self, token: Token) -> str:
        if token[0] != '"' or token in ('""""', '"\\"'):
            return super().parse_string(token)
        with self.locate_errors(token):
            return decode_escapes(token[1:-1])

"""BNF with names in angle brackets: unquoted or quoted terminals, and extended operators."""

from dataclasses import dataclass, replace
from functools import cached_property

from lark import Token

from grape_cli.grammar.expr import (
    EMPTY,
    Choice,
    Expr,
    Literal,
    Ref,
    Repeat,
    Sequence,
    build_sequence,
    get_items,
)
from grape_cli.grammar.formats.characters import build_character_class, parse_ranges
from grape_cli.grammar.formats.dialects import EbnfReader


@dataclass(frozen=True)
class UnquotedWord(Ref):
    """A reference if that name is defined, and otherwise a terminal."""


@dataclass(frozen=True)
class Parenthesised(Sequence):
    """`( <expr> )` in a file without quotes: literal parentheses, unless an operator follows."""


class BnfReader(EbnfReader):
    format = syntax_name = "bnf"

    @cached_property
    def has_quoted_terminals(self) -> bool:
        return any(token.type == "STRING" for token in self.tree.scan_values(bool))

    def parse_name(self, token: Token) -> str:
        return " ".join(token.strip(" \t<>").split())

    def resolve_undefined(self, ref: Ref) -> Expr:
        if not isinstance(ref, UnquotedWord):
            return super().resolve_undefined(ref)
        if ref.name in ("ε", "ϵ", "λ"):
            return EMPTY
        # If terminals are quoted, an unquoted uppercase word is a token name.
        is_token = self.has_quoted_terminals and ref.name.isupper()
        return Ref(ref.name, ref.location) if is_token else Literal(ref.name)

    def visit_rule(self, name: Token, body: Expr) -> None:
        # Some files end each rule with `;` or `.`, which is then not a terminal.
        super().visit_rule(name, _strip_terminator(body) if self.has_quoted_terminals else body)

    def visit_unquoted_word(self, token: Token) -> Expr:
        # Without quotes, the body of `<if>` can start with the literal `if`.
        if self.has_quoted_terminals or token in ("ε", "ϵ", "λ"):
            return UnquotedWord(str(token), self.get_location(token))
        return Literal(str(token))

    def visit_unquoted_symbol(self, token: Token) -> Expr:
        if token.type == "ELLIPSIS":
            return self.visit_ellipsis(token)
        return UnquotedWord(str(token)) if self.has_quoted_terminals else Literal(str(token))

    def visit_group(self, content: Expr) -> Expr:
        if self.has_quoted_terminals or isinstance(content, Choice):
            return content
        return Parenthesised((Literal("("), content, Literal(")")))

    def visit_postfix(self, item: Expr, operator: Token) -> Expr:
        repeat = super().visit_postfix(_strip_parentheses(item), operator)
        # `{a}+` is one or more: its braces only group.
        if isinstance(item, Repeat) and isinstance(repeat, Repeat) and item.max_count is None:
            return replace(repeat, item=item.item)
        return repeat

    def visit_one_or_more(self, item: Expr, dots: Token) -> Expr:
        return self.visit_postfix(item, dots.update(value="+"))

    def visit_braced_repeat(self, item: Expr, count: Token) -> Expr:
        return super().visit_braced_repeat(_strip_parentheses(item), count)

    def visit_character_class(self, token: Token) -> Expr:
        negated = token[1] == "^"
        with self.locate_errors(token):
            return build_character_class(parse_ranges(token[1 + negated : -1]), negated)


def _strip_terminator(body: Expr) -> Expr:
    if isinstance(body, Choice):
        return Choice((*body.alternatives[:-1], _strip_terminator(body.alternatives[-1])))
    items = get_items(body)
    has_terminator = items[-1:] in ((UnquotedWord(";"),), (UnquotedWord("."),))
    return build_sequence(items[:-1]) if has_terminator else body


def _strip_parentheses(item: Expr) -> Expr:
    return item.items[1] if isinstance(item, Parenthesised) else item

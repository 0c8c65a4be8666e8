"""The base reader of the EBNF dialects, whose quoting varies and whose whitespace is implicit."""

import re
from functools import cached_property
from pathlib import Path

from lark import Token

from grape_cli.grammar.expr import (
    EMPTY,
    Choice,
    Except,
    Expr,
    GrammarSource,
    Literal,
    Pattern,
    Ref,
    build_choice,
    get_children,
    list_references,
    rewrite_expr,
)
from grape_cli.grammar.formats.characters import build_character_class, build_range, decode_escapes
from grape_cli.grammar.formats.indentation import enable_indentation
from grape_cli.grammar.formats.lexical import (
    TokenMerger,
    find_rules_with_exceptions,
    replace_definitions,
)
from grape_cli.grammar.formats.start_symbol import (
    build_reference_graph,
    choose_start_symbol,
    find_reachable_names,
)
from grape_cli.grammar.formats.syntax import Reader
from grape_cli.grammar.rules import Grammar, Terminal

# `\n` is a newline, but `\neq` is a LaTeX command.
_ESCAPE = re.compile(r"""\\(?:[\\"']|[nrtf](?![A-Za-z])|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})""")
_EPSILON_NAMES = {"ε", "ϵ", "λ", "empty", "epsilon"}
ELLIPSIS = Ref("…")


class EbnfReader(Reader):
    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self.rules: list[tuple[Token, Expr]] = []
        # The names that the notation marks as tokens, and the text to skip between tokens.
        self.token_names: list[str] = []
        self.ignored_expr: Expr | None = None
        # The terminals that have a prose description instead of a definition.
        self.prose_terminals: list[str] = []

    @cached_property
    def has_escapes(self) -> bool:
        """A file with a single backslash between quotes does not use escape sequences."""
        return not any(self.tree.scan_values(lambda token: token in ('"\\"', "'\\'")))

    def get_defined_names(self) -> set[str]:
        return {self.parse_name(token) for token, _ in self.rules}

    def resolve_undefined(self, ref: Ref) -> Expr:
        return EMPTY if ref.name.lower() in _EPSILON_NAMES else ref

    def add_definitions(self, allow_redefinition: bool = False) -> None:
        names, definitions = self.get_defined_names(), self.source.definitions

        def resolve_node(node: Expr) -> Expr:
            if isinstance(node, Ref) and node.name not in names:
                return self.resolve_undefined(node)
            return node

        redefinitions: dict[str, list[Expr]] = {}
        for token, body in self.rules:
            name, body = self.parse_name(token), rewrite_expr(body, resolve_node)
            if allow_redefinition and name in definitions:
                redefinitions.setdefault(name, []).append(body)
            else:
                self.add_definition(token, body)
        for name, bodies in redefinitions.items():
            definitions[name] = build_choice([definitions[name], *bodies])
        self.add_note(
            "These names are defined more than once, each time adding alternatives", redefinitions
        )

    def build_grammar(self, start: str | None) -> Grammar:
        return enable_indentation(super().build_grammar(start))

    def build_source(self, start: str | None) -> tuple[GrammarSource, str]:
        source = self.source
        self.add_definitions(allow_redefinition=self.format in ("bnf", "iso"))
        start = choose_start_symbol(source, self.file_name, start)
        self.configure_lexer(start)
        self.add_note(
            "These terminals are described in prose and have no pattern", self.prose_terminals
        )
        self.add_note(
            "Exceptions (a - b) are ignored in these rules", find_rules_with_exceptions(source)
        )
        return source, start

    def configure_lexer(self, start: str) -> None:
        """Merge character-level rules into tokens, and decide which whitespace is skipped."""
        source = self.source
        merger = TokenMerger(source, skips_whitespace=True)
        uppercase_names = [
            name
            for name, traits in merger.traits_by_name.items()
            if name.isupper() and traits.has_class
        ]
        conventional_tokens = [] if all(map(str.isupper, source.definitions)) else uppercase_names
        definitions = merger.merge_definitions(
            self.token_names or conventional_tokens, infer_tokens=not self.token_names
        )
        reachable = find_reachable_names(build_reference_graph(definitions), [start])
        whitespace = set().union(
            *(_find_explicit_whitespace(definitions[name]) for name in reachable)
        )
        if self.ignored_expr:
            pattern, _ = merger.compiler.compile_token(self.ignored_expr, "@pass", self.file_name)
            source.ignore = [pattern]
        elif " " in whitespace and not self.token_names:
            definitions = TokenMerger(source, skips_whitespace=False).merge_definitions()
            source.notes.append("The rules match whitespace explicitly, so none is skipped.")
        else:
            source.ignore = [r"[ \t]+" if "\n" in whitespace else r"[ \t\r\n]+"]
            source.notes.append("Whitespace is allowed between tokens.")
        source.hints["lexer"] = "longest" if source.ignore else "scannerless"
        replace_definitions(source, definitions, start, list_references(self.ignored_expr or EMPTY))

    def parse_string(self, token: Token) -> str:
        if token == '""""' or token == "''''":
            return token[0]
        if token[0] == "`" or not self.has_escapes:
            return token[1:-1]
        return _ESCAPE.sub(lambda match: decode_escapes(match[0]), token[1:-1])

    def visit_rule(self, name: Token, body: Expr) -> None:
        self.rules.append((name, self.validate_nesting(name, body)))

    def visit_string(self, token: Token) -> Expr:
        return Literal(self.parse_string(token))

    def visit_range(self, first: Token, last: Token) -> Expr:
        with self.locate_errors(first):
            return build_character_class(
                [build_range(self.parse_string(first), self.parse_string(last))]
            )

    def visit_special_sequence(self, token: Token) -> Expr:
        name = f"? {' '.join(token[1:-1].split())} ?"
        self.source.terminals[name] = Terminal()
        self.source.source_locations.setdefault(name, self.get_location(token))
        self.prose_terminals.append(name)
        return Ref(name)

    def visit_ellipsis(self, token: Token) -> Expr:
        return Ref(ELLIPSIS.name, self.get_location(token))

    def visit_exception(self, item: Expr, excluded: Expr) -> Expr:
        return Except(item, excluded)

    def visit_choice(self, *alternatives: Expr) -> Expr:
        """Replace the ellipsis in `"a" | "b" | ... | "z"` with a character class."""
        expanded = list(alternatives)
        for index in range(1, len(alternatives) - 1):
            match alternatives[index - 1 : index + 2]:
                case Literal(first), middle, Literal(last) if middle == ELLIPSIS:
                    if len(first) == len(last) == 1 and first < last:
                        expanded[index] = build_character_class([build_range(first, last)])
        return build_choice(expanded)


def _find_explicit_whitespace(body: Expr) -> set[str]:
    """Return which of space and newline `body` matches, other than as members of a wider class."""
    whitespace: set[str] = set()
    stack = [body]
    while stack:
        node = stack.pop()
        if isinstance(node, Literal):
            whitespace |= {" ", "\n"} & {node.text[:1], node.text[-1:]}
        elif isinstance(node, Pattern) and re.fullmatch(r"(\\[tnrf]|\\x0[bc]|\W)+", node.regex):
            if not re.search(r"""[\^"'/#]""", node.regex):
                escapes = {" ": " ", "\n": r"\n"}
                whitespace |= {char for char, escape in escapes.items() if escape in node.regex}
        elif (
            not isinstance(node, Choice) or sum(map(_is_nonspace_character, node.alternatives)) < 2
        ):
            stack += get_children(node)
    return whitespace


def _is_nonspace_character(expr: Expr) -> bool:
    return isinstance(expr, Literal) and len(expr.text) == 1 and not expr.text.isspace()

"""ANTLR 4 grammars: combined, or a parser with its lexer and imports in the same directory."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lark import Token

from grape_cli.core import limits
from grape_cli.core.files import read_text
from grape_cli.grammar.expr import (
    EMPTY,
    Except,
    Expr,
    Literal,
    Ref,
    Repeat,
    build_choice,
    build_sequence,
    get_items,
    rewrite_expr,
    walk_expr,
)
from grape_cli.grammar.formats.antlr_characters import CharacterSet, parse_character_set
from grape_cli.grammar.formats.antlr_lexer import DEFAULT_MODE, Command, LexerRule, TokenTable
from grape_cli.grammar.formats.antlr_parser import Alternative, build_parser_grammar
from grape_cli.grammar.formats.characters import ANY_CHARACTER, build_range, decode_escapes
from grape_cli.grammar.formats.syntax import Reader, format_names
from grape_cli.grammar.rules import Grammar, SourceLocation

# The note for each construct that needs the target language's code.
CODE_NOTES = {
    "predicate": "Predicates count as true",
    "action": "Actions do not run",
    "superClass": "The code of a superClass does not run",
}
MAX_NOTE_LOCATIONS = 20
COMMANDS_WITH_ARGUMENT = ("type", "channel", "mode", "pushMode")
COMMANDS_WITHOUT_ARGUMENT = ("skip", "more", "popMode")


@dataclass(frozen=True)
class Marker(Ref):
    """A construct that matches no text. It is removed when its rule is complete."""


GROUP_END = Marker("group")
RIGHT_ASSOCIATIVE = Marker("assoc")


class AntlrReader(Reader):
    format, syntax_name = "antlr4", "antlr"

    def __init__(self, path: Path, text: str) -> None:
        super().__init__(path, text)
        self.options: dict[str, Token] = {}
        self.imports: list[Token] = []
        self.declared_tokens: list[str] = []
        self.lexer_mode = DEFAULT_MODE
        self.lexer_rules: dict[str, LexerRule] = {}
        self.parser_rules: dict[str, list[Alternative]] = {}
        self.code_locations: dict[str, list[SourceLocation]] = {kind: [] for kind in CODE_NOTES}

    def build_grammar(self, start: str | None) -> Grammar:
        source = self.source
        # The first definition of a name wins.
        lexer_rules: dict[str, LexerRule] = {}
        parser_rules: dict[str, list[Alternative]] = {}
        readers = list(self.load_readers())
        for reader, ignore_case in readers:
            for name, rule in reader.lexer_rules.items():
                if rule.ignore_case is None:
                    rule = rule._replace(ignore_case=ignore_case)
                lexer_rules.setdefault(name, rule)
            for name, alternatives in reader.parser_rules.items():
                parser_rules.setdefault(name, alternatives)
            for name, location in reader.source.source_locations.items():
                source.source_locations.setdefault(name, location)
        source.defined = list(parser_rules)
        if lexer_rules and not parser_rules:
            parser_rules["tokens"] = [Alternative(Repeat(ANY_CHARACTER))]
            source.source_locations["tokens"] = next(iter(source.source_locations.values()))
            source.notes.append("This is a lexer grammar, so a program is any token sequence.")
            start = start or "tokens"
        for kind, message in CODE_NOTES.items():
            locations = [x for reader, _ in readers for x in sorted(reader.code_locations[kind])]
            if locations:
                names = format_names(map(str, locations), MAX_NOTE_LOCATIONS)
                source.notes.append(f"{message}: {names}.")
        bodies = {
            name: build_choice(alternative.body for alternative in alternatives)
            for name, alternatives in parser_rules.items()
        }
        tokens = TokenTable(lexer_rules, bodies, source.source_locations, self.ignores_case)
        declared_tokens = [name for reader, _ in readers for name in reader.declared_tokens]
        return build_parser_grammar(
            source, parser_rules, tokens, declared_tokens, self.file_name, start
        )

    @property
    def ignores_case(self) -> bool:
        return self.options.get("caseInsensitive") == "true"

    def load_readers(self) -> Iterator[tuple["AntlrReader", bool]]:
        """Yield this grammar and its dependencies, depth first, each with its `caseInsensitive`.

        An import has the options of the grammar that imports it. A lexer has its own.
        """
        visited_stems: set[str] = set()
        stack: list[tuple[str, bool | None]] = [(self.path.stem, None)]
        while stack:
            name, ignore_case = stack.pop()
            stem = name.strip("'").rpartition("/")[2]
            if stem in visited_stems:
                continue
            reader, path = self, self.path.parent / f"{stem}.g4"
            if visited_stems and os.path.isfile(path):
                reader = AntlrReader(path, read_text(path, limits.MAX_GRAMMAR_BYTES))
                reader.parse_text()
            elif visited_stems:
                self.source.notes.append(
                    f"{path.name} is not in the grammar's directory, so its names are undefined."
                )
                continue
            visited_stems.add(stem)
            ignore_case = reader.ignores_case if ignore_case is None else ignore_case
            yield reader, ignore_case
            if vocabulary := reader.options.get("tokenVocab"):
                stack.append((vocabulary, None))
            stack += [(name, ignore_case) for name in reversed(reader.imports)]

    def visit_option(self, name: Token, *values: Token) -> tuple[str, Token]:
        if name == "superClass":
            self.code_locations[name].append(self.get_location(name))
        return str(name), values[0]

    def visit_options(self, *pairs: tuple[str, Token]) -> None:
        self.options |= dict(pairs)

    def visit_rule_options(self, *pairs: tuple[str, Token]) -> dict[str, Token]:
        return dict(pairs)

    def visit_rule_prequel(self, *children: Any) -> bool | None:
        """Return the rule's `caseInsensitive` option, or None if it is not set."""
        for child in children:
            if isinstance(child, dict) and "caseInsensitive" in child:
                return child["caseInsensitive"] == "true"
        return None

    def visit_imports(self, *names: Token) -> None:
        self.imports += names

    def visit_tokens(self, *names: Token) -> None:
        self.declared_tokens += map(str, names)

    def visit_mode(self, name: Token) -> None:
        self.lexer_mode = str(name)

    def visit_named_action(self, *tokens: Token) -> None:
        if tokens[-2] != "header":
            self.code_locations["action"].append(self.get_location(tokens[0]))

    def visit_rule(
        self,
        fragment: Token | None,
        name: Token,
        ignore_case: bool | None,
        alternatives: list[tuple[Alternative, list[Command]]],
        *handlers: Any,
    ) -> None:
        is_token = name[0].isupper()

        def remove_marker(node: Expr) -> Expr:
            if isinstance(node, CharacterSet) and not is_token:
                raise self.build_error(name, f"the parser rule {str(name)!r} has a character set")
            return EMPTY if isinstance(node, Marker) else node

        resolved = [
            item._replace(body=rewrite_expr(item.body, remove_marker)) for item, _ in alternatives
        ]
        self.add_definition(name, body := build_choice(item.body for item in resolved))
        commands = [command for _, commands in alternatives for command in commands]
        if commands and (len(alternatives) > 1 or not is_token):
            raise self.build_error(
                name, f"{str(name)!r} has a command, so it must be a token with one alternative"
            )
        if not is_token:
            self.parser_rules[str(name)] = resolved
            return
        is_alias = not fragment and GROUP_END not in walk_expr(alternatives[0][0].body)
        self.lexer_rules[str(name)] = LexerRule(
            body,
            "" if fragment else self.lexer_mode,
            commands,
            ignore_case,
            body.text if is_alias and isinstance(body, Literal) else None,
        )

    def visit_alternative(
        self, body: Expr, commands: list[Command] | None, label: Token | None
    ) -> tuple[Alternative, list[Command]]:
        items = [x for x in get_items(body) if x == GROUP_END or not isinstance(x, Marker)]
        associativity = None
        if items[-1:] == [GROUP_END]:
            associativity = "none"
        elif get_items(body)[:1] == (RIGHT_ASSOCIATIVE,):
            associativity = "right"
        return Alternative(body, label and str(label), associativity), commands or []

    def visit_command(self, name: Token, argument: Token | None = None) -> Command:
        known_names = COMMANDS_WITH_ARGUMENT if argument else COMMANDS_WITHOUT_ARGUMENT
        if name[0].isupper() and name[0].lower() + name[1:] in known_names:
            # ANTLR compiles `Skip` to an action in the target language.
            self.code_locations["action"].append(self.get_location(name))
        elif name not in known_names:
            usages = [*COMMANDS_WITHOUT_ARGUMENT, *(f"{x}(NAME)" for x in COMMANDS_WITH_ARGUMENT)]
            raise self.build_error(name, f"a lexer command must be one of {', '.join(usages)}")
        if name == "type" and argument and not (argument[0].isupper() or argument.isdigit()):
            raise self.build_error(argument, f"{str(argument)!r} is not the name of a token")
        return str(name), str(argument or "")

    def visit_action(self, left_brace: Token) -> Token:
        return left_brace

    def visit_action_or_predicate(self, left_brace: Token, operator: Token | None) -> Expr:
        kind = "predicate" if operator else "action"
        self.code_locations[kind].append(self.get_location(left_brace))
        return EMPTY

    def visit_element_options(self, token: Token) -> Expr:
        return RIGHT_ASSOCIATIVE if re.search(r"\bassoc\s*=\s*right\b", token) else EMPTY

    def visit_group(self, body: Expr) -> Expr:
        return body if get_items(body)[-1:] == (GROUP_END,) else build_sequence([body, GROUP_END])

    def visit_string(self, token: Token) -> Literal:
        with self.locate_errors(token):
            return Literal(decode_escapes(token[1:-1]))

    def visit_range(self, first: Token, last: Token) -> Expr:
        with self.locate_errors(first):
            bounds = build_range(self.visit_string(first).text, self.visit_string(last).text)
            return CharacterSet("[]", ranges=(bounds,))

    def visit_brackets(self, token: Token) -> Expr:
        with self.locate_errors(token):
            return parse_character_set(token[1:-1])

    def visit_rule_call(self, token: Token) -> Expr:
        return Ref(token.partition("[")[0].strip(), self.get_location(token))

    def visit_atom_with_options(self, atom: Expr, options: Token) -> Expr:
        return atom

    def visit_wildcard(self) -> Expr:
        return ANY_CHARACTER

    def visit_negation(self, excluded: Expr) -> Expr:
        return Except(ANY_CHARACTER, excluded)

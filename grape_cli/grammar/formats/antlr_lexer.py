"""ANTLR's lexer rules, as token types for the grammar and as JSON for `languages.antlr`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

from grape_cli.core.errors import GrapeError
from grape_cli.grammar.expr import (
    Choice,
    Expr,
    Literal,
    Pattern,
    Ref,
    Repeat,
    Sequence,
    build_choice,
    build_sequence,
    get_children,
    rewrite_expr,
    walk_expr,
)
from grape_cli.grammar.formats.antlr_characters import CharacterSet, fold_range
from grape_cli.grammar.formats.characters import build_character_class, count_code_points
from grape_cli.grammar.formats.patterns import PatternCompiler
from grape_cli.grammar.formats.start_symbol import find_reachable_names
from grape_cli.grammar.rules import SourceLocation

DEFAULT_MODE = "DEFAULT_MODE"
END_OF_INPUT = Pattern(r"\Z")
VISIBLE_CHANNELS = ("DEFAULT_TOKEN_CHANNEL", "0")
MODE_COMMANDS = ("mode", "pushMode", "popMode")
# A token with more nodes than this, counting those of its fragments, is not treated as a literal.
MAX_LITERAL_NODES = 1000
# A name and its argument, which may be empty.
Command = tuple[str, str]


class LexerRule(NamedTuple):
    body: Expr
    # Empty for a fragment.
    mode: str
    commands: list[Command]
    ignore_case: bool | None
    # The literal by which parser rules can reference this token.
    alias: str | None

    def get_type(self, name: str) -> str:
        """Return "skip", "more" or the token type, which is `name` unless a command sets it."""
        types = [argument or x for x, argument in self.commands if x in ("type", "skip", "more")]
        return types[-1] if types else name

    @property
    def is_hidden(self) -> bool | None:
        """None if no command sets the channel."""
        channel = dict(self.commands).get("channel")
        return None if channel is None else channel not in VISIBLE_CHANNELS

    @property
    def mode_commands(self) -> list[Command]:
        return [command for command in self.commands if command[0] in MODE_COMMANDS]


def _resolve_node(ignore_case: bool, node: Expr) -> Expr:
    if isinstance(node, CharacterSet):
        return node.build_expr(ignore_case)
    if isinstance(node, Literal) and ignore_case and node.text.lower() != node.text.upper():
        return replace(node, ignore_case=True)
    return END_OF_INPUT if node == Ref("EOF") else node


class TokenTable:
    """The token types of a lexer, including the implicit ones for literals in `parser_bodies`."""

    def __init__(
        self,
        lexer_rules: dict[str, LexerRule],
        parser_bodies: Mapping[str, Expr],
        locations: dict[str, SourceLocation],
        ignore_case: bool,
    ) -> None:
        self.locations = locations
        self.types_by_alias = {
            rule.alias: name for name, rule in reversed(lexer_rules.items()) if rule.alias
        }
        # Implicit tokens precede all lexer rules.
        rules: dict[str, LexerRule] = {}
        for rule_name, body in parser_bodies.items():
            for node in walk_expr(body):
                if isinstance(node, Literal) and node.text and node.text not in self.types_by_alias:
                    self.types_by_alias[node.text] = name = repr(node.text)
                    rules[name] = LexerRule(node, DEFAULT_MODE, [], ignore_case, node.text)
                    locations[name] = locations[rule_name]
        rules |= lexer_rules
        self.bodies = {
            name: rewrite_expr(rule.body, partial(_resolve_node, bool(rule.ignore_case)))
            for name, rule in rules.items()
        }
        self.compiler = PatternCompiler(self.bodies)
        self.rules = {name: rule for name, rule in rules.items() if rule.mode}
        self.modes = list(dict.fromkeys([DEFAULT_MODE, *(x.mode for x in self.rules.values())]))
        for name, rule in self.rules.items():
            self.compile_pattern(Ref(name), name)  # This validates the rule.
            commands = [self.resolve_mode(name, *command) for command in rule.commands]
            self.rules[name] = rule._replace(commands=commands)
        # The modes in which a token can start, and for each mode the rules with `more` before it.
        self.start_modes = {DEFAULT_MODE}
        self.prefixes: dict[str, list[str]] = {}
        for name, mode in self.iterate_next_modes():
            if self.rules[name].get_type(name) == "more":
                self.prefixes.setdefault(mode, []).append(name)
            else:
                self.start_modes.add(mode)
        self.define_types()

    def define_types(self) -> None:
        alternatives: dict[str, list[Expr]] = {}
        self.hidden_patterns: list[str] = []
        for name, rule in self.rules.items():
            if (token_type := rule.get_type(name)) == "more":
                continue
            expr = build_sequence([*self.build_prefix(rule.mode), Ref(name)])
            if token_type == "skip" or rule.is_hidden:
                self.hidden_patterns.append(self.compile_pattern(expr, name))
            else:
                alternatives.setdefault(token_type, []).append(expr)
                self.locations.setdefault(token_type, self.locations[name])
        # The pattern of each type that can reach the parser, and its text if that is constant.
        self.patterns: dict[str, str] = {}
        self.literals: dict[str, Literal] = {}
        for name, exprs in alternatives.items():
            self.patterns[name] = self.compile_pattern(build_choice(exprs), name)
            literal, *others = set(map(self.find_literal, exprs))
            if literal and not others:
                self.literals[name] = literal

    def compile_pattern(self, expr: Expr, name: str) -> str:
        return self.compiler.compile_token(expr, name, self.locations[name])[0]

    def resolve_mode(self, rule_name: str, command: str, argument: str) -> Command:
        """Replace a mode's number with its name, and reject a mode that has no rules."""
        if command not in ("mode", "pushMode") or argument in self.modes:
            return command, argument
        if argument in map(str, range(len(self.modes))):
            return command, self.modes[int(argument)]
        raise GrapeError(
            f"{self.locations[rule_name]}: token {rule_name!r}: the mode {argument!r} has no rules"
        )

    def iterate_next_modes(self) -> Iterator[tuple[str, str]]:
        """Yield each rule's name with each mode that the lexer can be in after the rule."""
        # For each mode, the modes that push it, and those that it replaces on the stack.
        pushers: dict[str, set[str]] = {mode: set() for mode in self.modes}
        switchers: dict[str, set[str]] = {mode: set() for mode in self.modes}
        popping_names: dict[str, list[str]] = {}
        for name, rule in self.rules.items():
            mode, command = rule.mode, ""
            for next_command, target in rule.mode_commands:
                is_push = next_command == "pushMode" and command != "popMode"
                if (command := next_command) != "popMode":
                    (pushers if is_push else switchers)[target].add(mode)
                    mode = target
            if command == "popMode":
                popping_names.setdefault(mode, []).append(name)
            else:
                yield name, mode
        for mode, names in popping_names.items():
            sources = find_reachable_names(switchers, [mode])
            yield from product(names, set().union(*(pushers[source] for source in sources)))

    def build_prefix(self, mode: str) -> list[Expr]:
        """Approximate the text that rules with `more` can put before a token of `mode`."""
        names = self.prefixes.get(mode, [])
        items: list[Expr] = []
        if entries := [Ref(name) for name in names if self.rules[name].mode != mode]:
            entry = build_choice(entries)
            items.append(Repeat(entry, 0, 1) if mode in self.start_modes else entry)
        if loops := [Ref(name) for name in names if self.rules[name].mode == mode]:
            items.append(Repeat(build_choice(loops), lazy=True))
        return items

    def find_literal(self, expr: Expr) -> Literal | None:
        """Return the text of `expr` if it is constant, or is a word in any case: `[Ii] [Ff]`."""
        parts: list[Literal] = []
        stack = [expr]
        for _ in range(MAX_LITERAL_NODES):
            if not stack:
                break
            node = stack.pop()
            if isinstance(node, Ref):
                stack.append(self.bodies[node.name])
            elif isinstance(node, Sequence):
                stack += reversed(node.items)
            elif isinstance(node, Literal):
                parts.append(node)
            else:
                ranges = self.compiler.compile_expr(node).ranges
                if not 1 <= count_code_points(ranges) <= 2:
                    return None
                first, last = chr(ranges[0][0]), chr(ranges[-1][1])
                if first != last and (first.lower(), last.upper()) != (last, first):
                    return None
                parts.append(Literal(first, ignore_case=first != last))
        flags = {part.ignore_case for part in parts if part.text.lower() != part.text.upper()}
        text = "".join(part.text for part in parts)
        # A single letter in either case is not a keyword: it may be part of a name.
        if stack or not text or len(flags) > 1 or (True in flags and len(text) == 1):
            return None
        return Literal(text, True in flags)

    def serialize_lexer(self) -> dict[str, Any]:
        """Return the keys of `hints["antlr"]` that `languages.antlr.lexer` reads."""
        modes: dict[str, list[Any]] = {mode: [] for mode in self.modes}
        for name, rule in self.rules.items():
            mode_commands = list(map(list, rule.mode_commands))
            modes[rule.mode].append([name, rule.get_type(name), rule.is_hidden, mode_commands])
        references = {
            name: [node.name for node in walk_expr(body) if isinstance(node, Ref)]
            for name, body in self.bodies.items()
        }
        used_names = find_reachable_names(references, self.rules)
        return {
            "lexer_rules": {x: self.serialize_expr(self.bodies[x]) for x in sorted(used_names)},
            "modes": modes,
            "start_modes": sorted(self.start_modes),
        }

    def serialize_expr(self, expr: Expr) -> Any:
        """Return the expression in the form that `languages.antlr.automaton` describes."""
        if expr == END_OF_INPUT:
            return ""
        if isinstance(expr, Ref):
            return ["call", expr.name]
        if isinstance(expr, Literal):
            return ["sequence", *(_serialize_character(x, expr.ignore_case) for x in expr.text)]
        # A choice among hundreds of Unicode ranges is common, and is much faster as one class.
        is_class = isinstance(expr, Choice) and self.compiler.compile_expr(expr).ranges
        if is_class or not isinstance(expr, Sequence | Choice | Repeat):
            return f"(?:{self.compiler.compile_expr(expr).regex})"
        kind = "sequence" if isinstance(expr, Sequence) else "choice"
        if isinstance(expr, Repeat):
            kind = ("?" if expr.max_count else "+" if expr.min_count else "*") + "?" * expr.lazy
        return [kind, *map(self.serialize_expr, get_children(expr))]


def _serialize_character(character: str, ignore_case: bool) -> str:
    code_point = ord(character)
    if ignore_case:
        return build_character_class(fold_range(code_point, code_point)).regex
    if character.isprintable():
        return character
    return build_character_class([(code_point, code_point)]).regex

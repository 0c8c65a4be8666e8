"""Tree-sitter's `grammar.json`, which `tree-sitter generate` writes from `grammar.js`."""

import json
import re
from dataclasses import replace
from typing import Any

from grape_cli.core import limits
from grape_cli.core.errors import GrapeError
from grape_cli.grammar.analysis import find_reachable_symbols
from grape_cli.grammar.expr import EMPTY
from grape_cli.grammar.formats.patterns import PatternError
from grape_cli.grammar.formats.start_symbol import choose_start_symbol
from grape_cli.grammar.formats.syntax import NESTING_LIMIT_MESSAGE, GrammarSyntaxError, Reader
from grape_cli.grammar.formats.tree_sitter_lowering import TreeSitterLowering, is_token_node
from grape_cli.grammar.formats.tree_sitter_tokens import InvalidNodeError, Node
from grape_cli.grammar.lower import lower_grammar
from grape_cli.grammar.rules import Grammar, SourceLocation

DEFAULT_EXTRAS = [{"type": "PATTERN", "value": r"\s"}]


class TreeSitterReader(Reader):
    """`hints["tree-sitter"]` has these keys, in which a token is its index in `tokens`:

    name         the suffix of the compiled package's name
    tokens       as in `TokenTable`
    rules        pairs of a name and an annotated rule, as in `TreeSitterLowering`
    literal_ids  for each BNF rule, the token of each of its literals
    token_rules  the token of each rule that tree-sitter treats as a named token
    extras       the tokens and rule names that can occur anywhere
    separators   the token expressions of the anonymous extras
    reserved     pairs of a name and the tokens of its reserved words; the first is the default
    precedences  lists of ["STRING", precedence name] or ["SYMBOL", rule name], highest first
    externals, inline, supertypes, word
    """

    format = "tree-sitter"

    def parse_text(self) -> None:
        try:
            self.document = json.loads(self.text)
        except json.JSONDecodeError as error:
            reason = f"not valid JSON: {error.msg}"
            raise GrammarSyntaxError(self.file_name, self.text, error.pos, reason) from error
        except (RecursionError, ValueError) as error:
            raise GrapeError(
                f"{self.file_name}: a number is too long, or the JSON is {NESTING_LIMIT_MESSAGE}"
            ) from error
        if not isinstance(self.document, dict) or not isinstance(self.document.get("rules"), dict):
            raise GrapeError(
                f'{self.file_name}:1: not a tree-sitter grammar.json: it has no "rules"'
            )

    def build_grammar(self, start: str | None) -> Grammar:
        nodes = self.document["rules"]
        self.lowering = TreeSitterLowering(self.source, nodes)
        self.record_locations("rules", list(nodes), r'"(\w++)"\s*+:\s*+\{')
        for name, node in nodes.items():
            if _exceeds_nesting_limit(node):
                location = self.source.source_locations[name]
                raise GrapeError(f"{location}: {name!r} is {NESTING_LIMIT_MESSAGE}")
        self.source.definitions = dict.fromkeys(nodes, EMPTY)
        start = choose_start_symbol(self.source, self.file_name, start, next(iter(nodes), ""))
        try:
            self.declare_externals()
            grammar = lower_grammar(self.source, start, self.lowering)
            hints = self.build_hints()
        except InvalidNodeError as error:
            line = self.text.count("\n", 0, self.find_section(self.section)) + 1
            raise GrapeError(f"{self.file_name}:{line}: {self.section!r}: {error}") from error
        extra_names = map(_get_symbol_name, self.get_section("extras", DEFAULT_EXTRAS))
        grammar = _remove_extras(grammar, [name for name in extra_names if name])
        literal_ids = {name: iter(ids) for name, ids in self.lowering.literal_ids.items()}
        hints["literal_ids"] = [next(literal_ids[rule.lhs]) for rule in grammar.rules]
        self.add_notes(hints)
        return replace(grammar, hints={self.format: hints}, notes=tuple(self.source.notes))

    def find_section(self, key: str) -> int:
        """Return the offset of the last `key`, since an earlier one is the name of a rule."""
        offset = self.text.find('"rules"') if key == "rules" else self.text.rfind(f'"{key}":')
        return max(offset, 0)

    def record_locations(self, section: str, names: list[str], pattern: str) -> None:
        """Locate `names`, which occur in this order as the first group of `pattern`."""
        offset, line = 0, 1
        matches = list(re.compile(pattern).finditer(self.text, self.find_section(section)))
        last_offsets = {match[1]: match.start() for match in matches}
        remaining_matches = iter(matches)
        for name in names:
            if not re.fullmatch(r"\w+", name):
                raise GrapeError(f"{self.file_name}:{line}: {name[:40]!r} is not a valid rule name")
            if last_offsets.get(name, -1) > offset:
                start = next(match.start() for match in remaining_matches if match[1] == name)
                offset, line = start, line + self.text.count("\n", offset, start)
            self.source.source_locations[name] = SourceLocation(self.file_name, line)

    def get_section[T](self, key: str, default: T) -> T:
        self.section = key
        if (value := self.document.get(key)) is None:
            return default
        if _exceeds_nesting_limit(value):
            raise InvalidNodeError(f"it is {NESTING_LIMIT_MESSAGE}")
        return _validate_type(value, type(default))

    def declare_externals(self) -> None:
        nodes = self.get_section("externals", list[Node]())
        names = [
            name
            for name in dict.fromkeys(map(_get_symbol_name, nodes))
            if name is not None and name not in self.lowering.nodes
        ]
        self.record_locations("externals", names, r'"name"\s*+:\s*+"(\w++)"')
        self.lowering.external_ids = {x: self.lowering.table.add_external_token(x) for x in names}

    def find_token(self, node: Node) -> int | None:
        if (name := _get_symbol_name(node)) is not None:
            return self.lowering.external_ids.get(name, self.lowering.rule_token_ids.get(name))
        if not is_token_node(node):
            raise InvalidNodeError.from_node(node)
        return self.lowering.table.find_token(node)

    def find_tokens(self, nodes: list[Node]) -> list[int]:
        token_ids = map(self.find_token, _validate_type(nodes, list))
        return [token_id for token_id in token_ids if token_id is not None]

    def build_hints(self) -> dict[str, Any]:
        lowering, table = self.lowering, self.lowering.table
        token_rules = {
            name: token_id
            for name, token_id in lowering.rule_token_ids.items()
            if table.usage_counts[token_id] == 1
            and not (name[0] == "_" and lowering.nodes[name]["type"] == "STRING")
        }
        extras, separators = self.convert_extras(token_rules)
        word = lowering.rule_token_ids.get(self.get_section("word", ""))
        return {
            "name": self.get_section("name", ""),
            "tokens": table.tokens,
            "rules": [list(entry) for entry in lowering.annotated_rules.items()],
            "token_rules": token_rules,
            "extras": extras,
            "separators": separators,
            "externals": self.find_tokens(self.get_section("externals", list[Node]())),
            "word": None if word in table.unsupported_patterns else word,
            "reserved": [
                [name, self.find_tokens(nodes)]
                for name, nodes in self.get_section("reserved", dict[str, Node]()).items()
            ],
            "precedences": [
                [_convert_precedence(node) for node in _validate_type(nodes, list)]
                for nodes in self.get_section("precedences", list[Node]())
            ],
            **{
                key: [_validate_type(name, str) for name in self.get_section(key, list[Node]())]
                for key in ("inline", "supertypes")
            },
        }

    def convert_extras(self, token_rules: dict[str, int]) -> tuple[list[int | str], list[Node]]:
        extras: list[int | str] = []
        separators = []
        for node in self.get_section("extras", DEFAULT_EXTRAS):
            if (name := _get_symbol_name(node)) is not None:
                if name not in self.lowering.nodes and name not in self.lowering.external_ids:
                    raise InvalidNodeError(f"the rule {name[:40]!r} is not defined")
                extras.append(self.lowering.external_ids.get(name, token_rules.get(name, name)))
            elif is_token_node(node) and (token_id := self.find_token(node)) is not None:
                extras.append(token_id)
            else:
                try:
                    separators.append(self.lowering.table.convert_token(node))
                except PatternError as error:
                    raise InvalidNodeError(f"invalid regular expression: {error}") from error
        return extras, separators

    def add_notes(self, hints: dict[str, Any]) -> None:
        table, locations = self.lowering.table, self.source.source_locations
        self.add_note(
            "These tokens come from an external scanner, so parsing them needs the compiled "
            f"package {format_package_name(hints['name'])}",
            (f"{name} ({locations[name]})" for name in self.lowering.external_ids),
        )
        self.add_note(
            "These tokens have an unsupported pattern, so programs cannot be parsed",
            (
                f"{name} ({locations[name]}: {reason})"
                for token_id, reason in table.unsupported_patterns.items()
                for name in [table.tokens[token_id]["terminal"]]
            ),
        )


def format_package_name(grammar_name: str) -> str:
    """The result is a top-level module name with this prefix, whatever `grammar_name` contains."""
    return "tree_sitter_" + re.sub(r"[^0-9A-Za-z]", "_", grammar_name[:100])


def _validate_type[T](value: Any, expected_type: type[T]) -> T:
    if not isinstance(value, expected_type):
        raise InvalidNodeError(f"expected a {expected_type.__name__}, not {type(value).__name__}")
    return value


def _get_symbol_name(node: Node) -> str | None:
    match node:
        case {"type": "SYMBOL", "name": str(name)}:
            return name
    return None


def _convert_precedence(node: Node) -> list[str]:
    match node:
        case {"type": "STRING", "value": str(name)} | {"type": "SYMBOL", "name": str(name)}:
            return [node["type"], name]
    raise InvalidNodeError.from_node(node)


def _exceeds_nesting_limit(value: Any) -> bool:
    """A node with a list of members takes two levels of JSON."""
    level = [value]
    for _ in range(2 * limits.MAX_GRAMMAR_NESTING + 2):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
        if not level:
            return False
    return True


def _remove_extras(grammar: Grammar, extra_rules: list[str]) -> Grammar:
    """Mark as inlined the rules that only extras use, since no derivation contains them."""

    def find_symbols(roots: list[str]) -> set[str]:
        return {*roots, *find_reachable_symbols(grammar, roots)}

    unused = find_symbols(extra_rules) - find_symbols([grammar.start])
    retained = find_symbols([name for name in grammar.defined if name not in unused])
    return replace(
        grammar,
        rules=tuple(rule for rule in grammar.rules if rule.lhs in retained),
        terminals={name: x for name, x in grammar.terminals.items() if name in retained},
        helpers=tuple(name for name in grammar.helpers if name in retained),
        inlined=tuple(name for name in grammar.defined if name in unused),
    )

"""The tokens of a tree-sitter grammar, and the readable names of their terminals."""

import json
import re
from collections import Counter
from typing import Any

from grape_cli.core import limits
from grape_cli.grammar.formats.patterns import PatternError
from grape_cli.grammar.formats.tree_sitter_patterns import (
    TokenExpr,
    count_states,
    format_pattern,
    list_literals,
    parse_pattern,
)
from grape_cli.grammar.rules import Terminal

# A node of `grammar.json`, before validation.
type Node = Any

TOKEN_TYPES = ("STRING", "PATTERN", "TOKEN", "IMMEDIATE_TOKEN")
ASSOCIATIVITIES = {"PREC": None, "PREC_LEFT": "left", "PREC_RIGHT": "right"}
# The conventional names of external tokens that stand for line structure and have no text.
LAYOUT_TOKEN_NAME = re.compile(
    r"(?i)(?:^|_)(?:(?P<indent>indent)|(?P<dedent>dedent|outdent)|new_?line|line_(?:break|ending)"
    r"|eol|(?:automatic|implicit|virtual)_semi(?:colon)?)(?:_or_eof)?$"
)


class InvalidNodeError(ValueError):
    """The message describes the defect. The reader adds the location."""

    @classmethod
    def from_node(cls, node: Node) -> "InvalidNodeError":
        node_type = node.get("type") if isinstance(node, dict) else type(node).__name__
        return cls(f"a node of type {str(node_type)[:40]!r} is unknown or incomplete")


class TokenTable:
    """Assigns ids in order of first occurrence, which breaks ties in tree-sitter's lexer.

    Each entry of `tokens` has these keys:

    expr       its token expression; None if it is external only, or its pattern is unsupported
    immediate  whether it must follow the previous token without separators
    literals   its strings, if it is lowered to literals
    terminal   the name of its open terminal, otherwise
    """

    def __init__(self, reserved_names: set[str]) -> None:
        self.tokens: list[dict[str, Any]] = []
        self.usage_counts: Counter[int] = Counter()
        # The reason for each token whose pattern cannot be converted.
        self.unsupported_patterns: dict[int, str] = {}
        self.used_names = set(reserved_names)
        self._name_counts: Counter[str] = Counter()
        self._ids: dict[str, int] = {}
        self._state_count = 0

    def find_token(self, node: Node) -> int | None:
        return self._ids.get(_build_key(node))

    def add_token(self, node: Node) -> int:
        if (token_id := self.find_token(node)) is None:
            token_id = self._ids[_build_key(node)] = len(self.tokens)
            try:
                expr = self.convert_token(node)
            except PatternError as error:
                expr, self.unsupported_patterns[token_id] = None, str(error)
            immediate = node["type"] == "IMMEDIATE_TOKEN"
            literals = list_literals(expr) if expr else []
            self.tokens.append(
                {"expr": expr, "immediate": immediate, "literals": literals, "terminal": None}
            )
        self.usage_counts[token_id] += 1
        return token_id

    def add_external_token(self, name: str) -> int:
        self.used_names.add(name)
        self.tokens.append({"expr": None, "immediate": False, "literals": [], "terminal": name})
        return len(self.tokens) - 1

    def define_terminal(self, token_id: int, label: str) -> tuple[str, Terminal]:
        """Return the open terminal of a token. If it has no name yet, name it after `label`."""
        token = self.tokens[token_id]
        if token["terminal"] is None:
            name = stem = label.strip("_").upper() or "TOKEN"
            while name in self.used_names:
                self._name_counts[stem] += 1
                name = f"{stem}_{self._name_counts[stem] + 1}"
            self.used_names.add(name)
            token["terminal"] = name
        if token["expr"]:
            return token["terminal"], Terminal(format_pattern(token["expr"]))
        is_layout = token_id not in self.unsupported_patterns and LAYOUT_TOKEN_NAME.search(label)
        return token["terminal"], Terminal("" if is_layout else None)

    def convert_token(self, node: Node) -> TokenExpr:
        expr = _convert_node(node)
        self._state_count += count_states(expr)
        if self._state_count > limits.MAX_RULE_COUNT:
            raise InvalidNodeError(
                f"the expanded tokens exceed the limit of {limits.MAX_RULE_COUNT:,} characters"
            )
        return expr


def _build_key(node: Node) -> str:
    """`token(x)` is the same token as `x`."""
    return json.dumps(node.get("content") if node["type"] == "TOKEN" else node, sort_keys=True)


def _convert_node(node: Node) -> TokenExpr:
    match node:
        case {"type": "BLANK"}:
            return ["seq"]
        case {"type": "STRING", "value": str(text)}:
            return ["text", text]
        case {"type": "PATTERN", "value": str(pattern)}:
            return parse_pattern(pattern, str(node.get("flags", "")))
        case {"type": "SEQ" | "CHOICE" as node_type, "members": list(members)}:
            return [node_type.lower(), *map(_convert_node, members)]
        case {"type": "REPEAT" | "REPEAT1" as node_type, "content": content}:
            return ["repeat", _convert_node(content), int(node_type == "REPEAT1"), None]
        case {"type": "SYMBOL", "name": str(name)}:
            raise InvalidNodeError(f"a token cannot reference the rule {name[:40]!r}")
        case {"type": str(node_type), "content": content}:
            if node_type in ASSOCIATIVITIES and type(node.get("value")) is int:
                return ["prec", node["value"], _convert_node(content)]
            if node_type in (*TOKEN_TYPES[2:], *ASSOCIATIVITIES, "PREC_DYNAMIC", "ALIAS", "FIELD"):
                return _convert_node(content)
    raise InvalidNodeError.from_node(node)

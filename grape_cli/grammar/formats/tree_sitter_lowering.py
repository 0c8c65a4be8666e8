"""Lowering tree-sitter's rules to BNF rules, and to the annotated rules that its parser needs.

An annotated rule keeps what BNF rules omit. It is a JSON list:

    ["token", id]   ["rule", name]   ["eof"]   ["seq", item, ...]   ["choice", item, ...]
    ["repeat", item, min_count]      ["meta", {parameter: value}, item]
    ["branch", index, item]          `item` is the BNF rule `index` of the symbol being expanded

Branch indices are negative, so that one index addresses both `x*` and `x+`, which lacks the
initial empty rule. Equal repeats in different rules therefore have equal annotated rules.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from grape_cli.grammar.expr import GrammarSource, Ref
from grape_cli.grammar.formats.tree_sitter_tokens import (
    ASSOCIATIVITIES,
    TOKEN_TYPES,
    InvalidNodeError,
    Node,
    TokenTable,
)
from grape_cli.grammar.lower import Body, Lowering
from grape_cli.grammar.rules import quote_literal

type AnnotatedRule = list


class Alternative(NamedTuple):
    body: Body
    annotated: AnnotatedRule
    # The token id of each literal in `body`.
    literal_ids: tuple[int, ...] = ()


class TreeSitterLowering(Lowering):
    """Lowers the nodes of `grammar.json` directly, without the expressions of `source`."""

    def __init__(self, source: GrammarSource, nodes: dict[str, Node]) -> None:
        super().__init__(source)
        self.nodes = nodes
        self.table = TokenTable(set(nodes))
        self.external_ids: dict[str, int] = {}
        self.annotated_rules: dict[str, AnnotatedRule] = {}
        # For each non-terminal, the `literal_ids` of each of its rules.
        self.literal_ids: dict[str, list[list[int]]] = {}
        # The token id of each rule that consists of one token.
        self.rule_token_ids: dict[str, int] = {}

    def lower_definition(self, name: str) -> tuple[list[Body], list]:
        self.current_name, self.helper_batches = name, []
        with self.locate_errors():
            alternatives, self.annotated_rules[name] = self._lower_rule(self.nodes[name])
        self.count_rules(len(alternatives))
        self.literal_ids[name] = [list(alternative.literal_ids) for alternative in alternatives]
        return [alternative.body for alternative in alternatives], self.helper_batches

    @contextmanager
    def locate_errors(self) -> Iterator[None]:
        try:
            yield
        except InvalidNodeError as error:
            raise self.build_error(str(error)) from error

    def _lower_rule(self, node: Node) -> tuple[list[Alternative], AnnotatedRule]:
        if not is_token_node(node):
            return _number_branches(self._lower_node(node))
        token_id = self.rule_token_ids[self.current_name] = self.table.add_token(node)
        alternatives = self._list_token_alternatives(token_id, self.current_name)
        if len(alternatives) > 1:
            return alternatives, ["token", token_id]
        return _number_branches(alternatives)

    def _lower_node(self, node: Node, label: str | None = None) -> list[Alternative]:
        """`label` is the enclosing alias or field name, after which a token is named."""
        parameters: dict[str, Any] = {}
        while (wrapper_parameters := _get_parameters(node)) is not None:
            parameters = wrapper_parameters | parameters  # The outermost of adjacent wrappers wins.
            node = node["content"]
        alias = parameters.get("alias", [""])[0]
        label = alias if re.fullmatch(r"\w+", alias) else label
        alternatives = self._lower_unwrapped_node(node, label)
        if not parameters:
            return alternatives
        return [x._replace(annotated=["meta", parameters, x.annotated]) for x in alternatives]

    def _lower_unwrapped_node(self, node: Node, label: str | None) -> list[Alternative]:
        match node:
            case {"type": "BLANK"} | {"type": "STRING", "value": ""}:
                return [Alternative((), ["seq"])]
            case {"type": "EOF"}:
                return [Alternative((), ["eof"])]
            case {"type": "SYMBOL", "name": str(name)} if re.fullmatch(r"\w+", name):
                if name in self.external_ids:
                    return self._list_token_alternatives(self.external_ids[name], name)
                location = self.source.source_locations.get(self.current_name)
                return [Alternative(self.lower_reference(Ref(name, location)), ["rule", name])]
            case {"type": "CHOICE", "members": [_, *_] as members}:
                return [x for member in members for x in self._lower_node(member, label)]
            case {"type": "SEQ", "members": [member]}:
                return self._lower_node(member, label)
            case {"type": "SEQ", "members": list(members)}:
                items = [self._lower_group(self._lower_node(member)) for member in members]
                body = tuple(symbol for item in items for symbol in item.body)
                literal_ids = tuple(token_id for item in items for token_id in item.literal_ids)
                return [Alternative(body, ["seq", *(x.annotated for x in items)], literal_ids)]
            case {"type": "REPEAT" | "REPEAT1" as node_type, "content": content}:
                return [self._lower_repeat(self._lower_node(content), node_type == "REPEAT1")]
            case _ if is_token_node(node):
                token_id = self.table.add_token(node)
                label = label or f"{self.current_name}_token"
                alternatives = self._list_token_alternatives(token_id, label)
                if len(alternatives) > 1:  # The parser selects the rule by the token's text.
                    return [Alternative((self._define_helper(alternatives),), ["token", token_id])]
                return alternatives
        raise InvalidNodeError.from_node(node)

    def _list_token_alternatives(self, token_id: int, label: str) -> list[Alternative]:
        annotated = ["token", token_id]
        if literals := self.table.tokens[token_id]["literals"]:
            return [Alternative((quote_literal(x),), annotated, (token_id,)) for x in literals]
        name, self.terminals[name] = self.table.define_terminal(token_id, label)
        if token_id in self.table.unsupported_patterns:
            locations = self.source.source_locations
            locations.setdefault(name, locations[self.current_name])
        return [Alternative((name,), annotated)]

    def _lower_group(self, alternatives: list[Alternative]) -> Alternative:
        if len({alternative.body for alternative in alternatives}) == 1:
            return alternatives[0]._replace(annotated=_build_choice(alternatives))
        distinct, annotated = _number_branches(alternatives)
        helper = self._define_helper(distinct, "" if distinct[0].body else "?")
        return Alternative((helper,), annotated)

    def _lower_repeat(self, alternatives: list[Alternative], is_nonempty: bool) -> Alternative:
        if not (nonempty := [alternative for alternative in alternatives if alternative.body]):
            return Alternative((), ["seq"])
        min_count = int(is_nonempty and len(nonempty) == len(alternatives))
        distinct, annotated = _number_branches(nonempty)
        name = self.build_helper_name([alternative.body for alternative in distinct])
        items = [x._replace(body=(*x.body, f"{name}*")) for x in distinct]
        helper = self._define_named_helper(f"{name}*", [Alternative((), []), *items])
        if min_count:
            helper = self._define_named_helper(f"{name}+", items)
        return Alternative((helper,), ["repeat", annotated, min_count])

    def _define_helper(self, alternatives: list[Alternative], suffix: str = "") -> str:
        name = self.build_helper_name([x.body for x in alternatives if x.body])
        return self._define_named_helper(name + suffix, alternatives)

    def _define_named_helper(self, name: str, alternatives: list[Alternative]) -> str:
        self.literal_ids.setdefault(name, [list(x.literal_ids) for x in alternatives])
        return self.define_helper(name, [alternative.body for alternative in alternatives])


def is_token_node(node: Node) -> bool:
    return isinstance(node, dict) and node.get("type") in TOKEN_TYPES and node.get("value") != ""


def _get_parameters(node: Node) -> dict[str, Any] | None:
    """Return None unless `node` is a wrapper, which does not change the set of derivations."""
    match node:
        case {"type": "ALIAS", "value": str(name), "content": _}:
            return {"alias": [name, bool(node.get("named"))]}
        case {"type": "FIELD", "name": str(name), "content": _}:
            return {"field": name}
        case {"type": "RESERVED", "context_name": str(name), "content": _}:
            return {"reserved": name}
        case {"type": "PREC_DYNAMIC", "value": int(value), "content": _}:
            return {"dynamic": value}
        case {"type": str(kind), "value": int(value) | str(value), "content": _}:
            if kind == "PREC":
                return {"precedence": value}
            if kind in ASSOCIATIVITIES:
                return {"precedence": value, "associativity": ASSOCIATIVITIES[kind]}
    return None


def _build_choice(alternatives: list[Alternative]) -> AnnotatedRule:
    items = [alternative.annotated for alternative in alternatives]
    return items[0] if len(items) == 1 else ["choice", *items]


def _number_branches(alternatives: list[Alternative]) -> tuple[list[Alternative], AnnotatedRule]:
    """Return one alternative for each distinct body, the empty body first, and their choice."""
    by_body: dict[Body, Alternative] = {}
    for alternative in sorted(alternatives, key=lambda alternative: bool(alternative.body)):
        by_body.setdefault(alternative.body, alternative)
    indices = {body: index - len(by_body) for index, body in enumerate(by_body)}
    branches = [
        x._replace(annotated=["branch", indices[x.body], x.annotated]) for x in alternatives
    ]
    return list(by_body.values()), _build_choice(branches)

"""Python's syntax trees as derivations. This is the inner loop of tokenizing a corpus."""

import ast
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Any

from grape_cli.core.errors import ParseError
from grape_cli.grammar.derivation import Step
from grape_cli.grammar.rules import Grammar, Rule, decode_literal, is_literal, quote_literal
from grape_cli.languages.python_grammar import (
    INTERPOLATION_SOURCE_FIELD,
    OMITTED_FIELDS,
    SINGLETONS,
    STRING_TERMINALS,
    ZERO_DEFAULT_FIELDS,
    infer_feature_version,
)

# Appends the steps that derive a value.
type Encoder = Callable[[Any, list[Step]], None]
# Python limits the number of digits in a decimal conversion.
MAX_DECIMAL_BITS = 8000
_MODULE_RULE = Rule("mod", ("stmt*",))


class TreeEncoder:
    """Compiles a function for each symbol and a list of fields for each node class, on demand."""

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self._is_older_grammar = infer_feature_version(grammar) is not None
        self._constructor_rule_ids = {
            decode_literal(rule.rhs[0]): rule_id
            for rule_id, rule in enumerate(grammar.rules)
            if rule.rhs and is_literal(rule.rhs[0]) and rule.lhs not in grammar.terminals
        }
        self._get_encoder = cache(self._build_encoder)
        # By node class: the rule id, and each field's getter and encoder.
        self._plans: dict[type, tuple[int, list[tuple[Callable, Encoder]]]] = {}
        self._constant_rule_ids = {
            name: grammar.rule_ids[Rule("constant", (name,))]
            for name in ("string", "bytes", "number", *map(quote_literal, SINGLETONS))
        }

    def encode_root(self, root: Any) -> list[Step]:
        """`root` is a node, a list of statements, or a clause's name followed by its children."""
        rule_ids = self.grammar.rule_ids
        steps: list[Step] = []
        if self.grammar.start == "expr":
            self._encode_node(root, steps)
        elif isinstance(root, list):
            steps.append(rule_ids[_MODULE_RULE])
            self._get_encoder("stmt*")(root, steps)
        else:
            if isinstance(root, tuple):
                rule_id, children = self._constructor_rule_ids[root[0]], root[1:]
            else:
                symbol = "stmt" if isinstance(root, ast.stmt) else "excepthandler"
                rule_id, children = rule_ids[Rule("fragment", (symbol,))], (root,)
            steps += rule_ids[Rule("mod", ("fragment",))], rule_id
            for symbol, child in zip(self.grammar.slots[rule_id], children, strict=True):
                self._get_encoder(symbol)(child, steps)
        return steps

    def _encode_node(self, node: ast.AST, steps: list[Step]) -> None:
        rule_id, fields = self._plans.get(type(node)) or self._build_plan(node)
        steps.append(rule_id)
        for get_value, encode_value in fields:
            encode_value(get_value(node), steps)

    def _encode_constant(self, value: Any, steps: list[Step]) -> None:
        if type(value) is str:
            steps += self._constant_rule_ids["string"], value
        elif value is None or value is ... or type(value) is bool:
            steps.append(self._constant_rule_ids[f'"{value}"'])
        else:
            terminal = "bytes" if type(value) is bytes else "number"
            steps += self._constant_rule_ids[terminal], format_literal(value)

    def _build_plan(self, node: ast.AST) -> tuple[int, list[tuple[Callable, Encoder]]]:
        constructor = type(node).__name__
        fields: list[tuple[Callable, Encoder]] = []
        if isinstance(node, ast.Constant):
            rule_id = self.grammar.rule_ids[Rule("expr", ("constant",))]
            fields.append((attrgetter("value"), self._encode_constant))
        elif (keys := self.grammar.hints["fields"].get(constructor)) is None:
            raise build_newer_syntax_error(node, constructor)
        else:
            rule_id = self._constructor_rule_ids[constructor]
            slots = zip(keys, self.grammar.slots[rule_id], strict=True)
            fields += [(_build_getter(node, key), self._get_encoder(x)) for key, x in slots]
            known_fields = {*" ".join(keys).split(), *OMITTED_FIELDS}
            newer_fields = [name for name in node._fields if name not in known_fields]
            if newer_fields or self._is_older_grammar:
                fields.insert(0, (lambda node: node, self._build_version_check(newer_fields)))
        self._plans[type(node)] = rule_id, fields
        return rule_id, fields

    def _build_version_check(self, newer_fields: list[str]) -> Encoder:
        def check_version(node: ast.AST, steps: list[Step]) -> None:
            for name in newer_fields:
                if getattr(node, name):
                    raise build_newer_syntax_error(node, f"{type(node).__name__}.{name}")
            if self._is_older_grammar:
                reject_unpacking_comprehension(node)

        return check_version

    def _build_encoder(self, symbol: str) -> Encoder:
        if symbol in STRING_TERMINALS:
            return lambda value, steps: steps.append(value)
        if symbol in self.grammar.terminals:
            return lambda value, steps: steps.append(format_literal(value))
        if symbol[-1] not in "*?":
            return self._encode_constant if symbol == "constant" else self._encode_node
        empty_id, item_id = self.grammar.rule_ids_by_lhs[symbol]
        encoders = [self._get_encoder(x) for x in self.grammar.slots[item_id] if x != symbol]
        encode_item = encoders[0]

        def encode_optional(value: Any, steps: list[Step]) -> None:
            if value is None:
                steps.append(empty_id)
            else:
                steps.append(item_id)
                encode_item(value, steps)

        def encode_list(items: list, steps: list[Step]) -> None:
            for item in items:
                steps.append(item_id)
                encode_item(item, steps)
            steps.append(empty_id)

        def encode_pairs(lists: tuple[list, list], steps: list[Step]) -> None:
            for first, second in zip(*lists, strict=True):
                steps.append(item_id)
                encode_item(first, steps)
                encoders[1](second, steps)
            steps.append(empty_id)

        if symbol[-1] == "?":
            return encode_optional
        return encode_list if len(encoders) == 1 else encode_pairs


def _build_getter(node: ast.AST, slot_key: str) -> Callable[[ast.AST], Any]:
    if slot_key == INTERPOLATION_SOURCE_FIELD:
        return lambda node: None
    if slot_key in ZERO_DEFAULT_FIELDS:
        return lambda node: read_field(node, slot_key) or None
    if slot_key == "format_spec" or slot_key.split()[0] not in node._fields:
        return lambda node: read_field(node, slot_key)
    return attrgetter(*slot_key.split())


def read_field(node: ast.AST, field_name: str) -> Any:
    """Return a field's value in a version-independent form; None if the interpreter lacks it."""
    value = getattr(node, field_name, None)
    if field_name == "format_spec" and isinstance(value, ast.JoinedStr):
        # Python 3.12.1 adds an empty constant after a nested field, as in `f"{a:{width}}"`.
        return ast.JoinedStr([part for part in value.values if getattr(part, "value", None) != ""])
    return value


def format_literal(value: object) -> str:
    if isinstance(value, bytes):
        return repr(value)
    if isinstance(value, int) and value.bit_length() > MAX_DECIMAL_BITS:
        return hex(value)
    return repr(value).replace("inf", "1e309")


def reject_unpacking_comprehension(node: ast.AST) -> None:
    """Reject `[*a for ...]` and `{**a for ...}`, which `ast.parse` accepts for any version."""
    is_dict = isinstance(node, ast.DictComp) and node.value is None
    if is_dict or isinstance(getattr(node, "elt", None), ast.Starred):
        raise build_newer_syntax_error(node, f"unpacking in {type(node).__name__}")


def build_newer_syntax_error(node: ast.AST, syntax_name: str) -> ParseError:
    reason = f"{syntax_name} is not in this grammar, which an older Python version built"
    return ParseError(reason, getattr(node, "lineno", 1), getattr(node, "col_offset", 0) + 1)

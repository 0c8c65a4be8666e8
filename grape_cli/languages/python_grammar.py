"""The `python` grammar, built from the ASDL signatures in the `ast` module's docstrings."""

import ast
import re
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from grape_cli.core.errors import build_unknown_name_error
from grape_cli.grammar.expr import Choice, Expr, GrammarSource, Literal, Ref, Repeat, Sequence
from grape_cli.grammar.lower import lower_grammar
from grape_cli.grammar.rules import Grammar, Terminal

START_SYMBOLS = ("mod", "expr")
SINGLETONS = {"None": None, "True": True, "False": False, "Ellipsis": ...}
# `Interpolation.str` duplicates the source text of `Interpolation.value`, and `ast.unparse` prints
# `value` only if it is None. A stored grammar may have a slot for it, which is ignored.
INTERPOLATION_SOURCE_FIELD = "str"
# Fields that the source text implies, or that do not affect its semantics.
OMITTED_FIELDS = ("ctx", "type_comment", "kind", INTERPOLATION_SOURCE_FIELD)
# Optional `int` fields in which 0 is equivalent to None, and so takes no value step.
ZERO_DEFAULT_FIELDS = ("level", "is_lazy")
# The open terminals whose value is the field's string. The others hold a literal's source text.
STRING_TERMINALS = ("identifier", "dotted_name", "string")
# For each constructor, the first of two parallel lists. They become one list of pairs, so that no
# derivation can give them different lengths.
_PAIRED_FIELDS = {
    "Dict": "keys",
    "Compare": "ops",
    "arguments": "kwonlyargs",
    "MatchMapping": "keys",
    "MatchClass": "kwd_attrs",
}
# Corrections of imprecise signatures: (constructor, field) to (type, quantifiers).
_FIELD_OVERRIDES = {
    ("Dict", "keys"): ("expr", "?*"),
    ("arguments", "kw_defaults"): ("expr", "?*"),
    ("ImportFrom", "module"): ("dotted_name", "?"),
    ("alias", "name"): ("dotted_name", ""),
}
_IDENTIFIER_PATTERN = r"[^\W\d]\w*"
TERMINAL_PATTERNS = {
    "identifier": _IDENTIFIER_PATTERN,
    "dotted_name": rf"{_IDENTIFIER_PATTERN}(\.{_IDENTIFIER_PATTERN})*",
    "string": r"(?s:.*)",
    "bytes": r"""b'([ -&(-\[\]-~]|\\[\\'nrt]|\\x[0-9a-f]{2})*'|"""
    r"""b"([ !#-\[\]-~]|\\[\\nrt]|\\x[0-9a-f]{2})*\"""",
    "number": r"(0|[1-9][0-9]{0,2499})(\.[0-9]+)?(e[+-]?[0-9]+)?j?|0x[0-9a-fA-F]+",
    "int": r"-1|0|[1-9][0-9]{0,2}",
}
# Each Python version with a constructor and a field that the next version added.
_NEXT_VERSION_FIELDS = {
    (3, 11): ("FunctionDef", "type_params"),
    (3, 12): ("TypeVar", "default_value"),
    (3, 13): ("TemplateStr", "values"),
    (3, 14): ("Import", "is_lazy"),
}


class Field(NamedTuple):
    name: str
    type_name: str
    quantifiers: str


@cache
def read_signature(node_class: type) -> list[Field]:
    """Return the fields in a docstring such as `Return(expr? value)`."""
    matches = re.findall(r"(\w+)([?*]*) (\w+)[,)]", node_class.__doc__ or "")
    return [
        Field(name, *_FIELD_OVERRIDES.get((node_class.__name__, name), (type_name, quantifiers)))
        for type_name, quantifiers, name in matches
    ]


def infer_feature_version(grammar: Grammar) -> tuple[int, int] | None:
    """Return the version of the Python that built `grammar`, or None for 3.15 and later."""
    for version, (constructor, field_name) in _NEXT_VERSION_FIELDS.items():
        if field_name not in grammar.hints["fields"].get(constructor, ()):
            return version
    return None


def build_python_grammar(start: str | None = None) -> Grammar:
    if start and start not in START_SYMBOLS:
        raise build_unknown_name_error("start symbol for python", start, START_SYMBOLS)
    block, expr = Repeat(Ref("stmt")), Ref("expr")
    clauses = {"Elif": (expr, block), "Else": (block,), "Finally": (block,), "Decorator": (expr,)}
    fragments = [Sequence((Literal(name), *items)) for name, items in clauses.items()]
    definitions: dict[str, Expr] = {
        "mod": Choice((block, Ref("fragment"))),
        "fragment": Choice((Ref("stmt"), Ref("excepthandler"), *fragments)),
        "constant": Choice((*map(Ref, ("string", "number", "bytes")), *map(Literal, SINGLETONS))),
    }
    slot_keys: dict[str, list[str]] = {}
    type_names = ["stmt"]
    for type_name in type_names:
        alternatives: list[Expr] = []
        docstring = getattr(ast, type_name).__doc__
        for constructor in re.findall(r"(?:^|[=|] )(\w+)\b(?! =)", docstring):
            if constructor == "Constant":
                alternatives.append(Ref("constant"))
                continue
            signature = read_signature(getattr(ast, constructor))
            fields = [field for field in signature if field.name not in OMITTED_FIELDS]
            slots = _build_slots(constructor, fields)
            slot_keys[constructor] = list(slots)
            alternatives.append(Sequence((Literal(constructor), *slots.values())))
            for field in fields:
                if field.type_name not in (*type_names, *TERMINAL_PATTERNS, "constant"):
                    type_names.append(field.type_name)
        definitions[type_name] = Choice(tuple(alternatives))
    terminals = TERMINAL_PATTERNS.items()
    source = GrammarSource(
        "python ast", definitions, {name: Terminal(pattern) for name, pattern in terminals}
    )
    return replace(lower_grammar(source, start or "mod"), hints={"fields": slot_keys})


def _build_slots(constructor: str, fields: list[Field]) -> dict[str, Expr]:
    """Return each slot's expression by key: a field name, or a pair's names joined by a space."""

    def build_element(field: Field) -> Expr:
        reference = Ref(field.type_name)
        return Repeat(reference, 0, 1) if "?" in field.quantifiers else reference

    slots: dict[str, Expr] = {}
    remaining_fields = iter(fields)
    for field in remaining_fields:
        key, element = field.name, build_element(field)
        if _PAIRED_FIELDS.get(constructor) == field.name:
            paired_field = next(remaining_fields)
            key = f"{field.name} {paired_field.name}"
            element = Sequence((element, build_element(paired_field)))
        slots[key] = Repeat(element) if "*" in field.quantifiers else element
    return slots

"""Automatic Acc+: equality of Python programs up to the renaming of local variables."""

import ast
import warnings
from collections import ChainMap
from collections.abc import Iterator

from grape_cli.core.errors import ParseError

FUNCTION_TYPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSION_TYPES = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
SCOPE_TYPES = (*FUNCTION_TYPES, *COMPREHENSION_TYPES, ast.ClassDef)

# For each visible name, the scope to which it is local, or None if it must not be renamed.
Bindings = ChainMap[str, ast.AST | None]


def canonicalize_program(program: str) -> list[object]:
    """Return the tree in pre-order, with locals and parameters numbered by first occurrence.

    Names that are visible outside a function are preserved: globals, class members and attributes.
    """
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(program)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ParseError("not a complete Python program") from error
    items: list[object] = []
    variable_ids: dict[tuple[ast.AST, str], int] = {}
    stack: list[tuple[object, Bindings]] = [(tree, ChainMap())]
    while stack:
        node, bindings = stack.pop()
        if isinstance(node, list):
            items.append(f"{len(node)} items")
            stack += [(item, bindings) for item in reversed(node)]
        elif isinstance(node, _VariableName) and (scope := bindings.get(node)):
            items.append(variable_ids.setdefault((scope, node), len(variable_ids)))
        elif isinstance(node, ast.AST):
            items.append(type(node))
            stack += reversed(list(_iterate_fields(node, bindings)))
        else:
            items.append(repr(node))
    return items


class _VariableName(str):
    """An identifier that refers to a variable, as opposed to an attribute or a keyword argument."""


def _iterate_fields(node: ast.AST, outer_bindings: Bindings) -> Iterator[tuple[object, Bindings]]:
    """Yield each field's value with the bindings that are visible in it."""
    inner_bindings = outer_bindings
    if isinstance(node, SCOPE_TYPES):
        inner_bindings = outer_bindings.new_child(_collect_bindings(node))
    if isinstance(node, COMPREHENSION_TYPES):
        # The first iterable is evaluated in the enclosing scope, so it is detached from the node.
        yield vars(node.generators[0]).pop("iter"), outer_bindings
    has_variable_name = not isinstance(node, ast.alias | ast.keyword)
    for field, value in ast.iter_fields(node):
        if field == "str":
            continue  # `Interpolation.str` is the source text of `value`, with the original names.
        if has_variable_name and field in ("id", "name", "arg") and isinstance(value, str):
            yield _VariableName(value), outer_bindings
        elif isinstance(node, ast.Nonlocal):
            yield [_VariableName(name) for name in value], outer_bindings
        elif field in ("defaults", "kw_defaults", "annotation") and not isinstance(node, ast.stmt):
            # A signature's expressions are evaluated in the scope that encloses the function.
            yield value, outer_bindings.parents
        elif field in ("decorator_list", "bases", "keywords", "returns"):
            yield value, outer_bindings
        else:
            yield value, inner_bindings


def _collect_bindings(scope: ast.AST) -> dict[str, ast.AST | None]:
    bound_names: set[str] = set()
    preserved_names: set[str] = set()
    nonlocal_names: set[str] = set()
    stack = list(ast.iter_child_nodes(scope))
    while stack:
        node = stack.pop()
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            bound_names.add(node.id)
        elif isinstance(node, ast.arg):
            bound_names.add(node.arg)
        elif isinstance(node, ast.alias):
            preserved_names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.Global):
            preserved_names.update(node.names)
        elif isinstance(node, ast.Nonlocal):
            nonlocal_names.update(node.names)
        elif name := getattr(node, "name", None):
            bound_names.add(name)
        if not isinstance(node, SCOPE_TYPES):
            stack += ast.iter_child_nodes(node)
    local_scope = None if isinstance(scope, ast.ClassDef) else scope
    return dict.fromkeys(bound_names - nonlocal_names, local_scope) | dict.fromkeys(preserved_names)

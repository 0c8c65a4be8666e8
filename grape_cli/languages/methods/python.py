"""Function and method extraction for Python."""

import ast
import sys
import warnings
from collections.abc import Iterator
from functools import cache

from grape_cli.core import limits
from grape_cli.core.errors import ParseError
from grape_cli.languages.methods.tree import (
    MASK,
    MAX_LITERAL_LENGTH,
    Node,
    SourceMethod,
    mask_string_literal,
)
from grape_cli.languages.python_encoding import read_field

Function = ast.FunctionDef | ast.AsyncFunctionDef
Operator = ast.operator | ast.boolop | ast.unaryop | ast.cmpop
CONSTRUCTOR_NAMES = ("__init__", "__new__")
# Node types that only group their children, and are replaced by them. The text of an
# `Interpolation` would be its expression's unmasked source.
WRAPPER_TYPES = ("Expr", "arguments", "withitem", "FormattedValue", "Interpolation")


def get_parser_version() -> str:
    return "{}.{}".format(*sys.version_info)


def find_methods(source: str) -> Iterator[SourceMethod]:
    """Yield every function whose body has more than a docstring or `...`, including nested ones."""
    functions = [node for node in ast.walk(_parse_module(source)) if isinstance(node, Function)]
    for function in sorted(functions, key=lambda node: node.lineno):
        is_stub = all(map(_is_constant_statement, function.body))
        if function.name not in CONSTRUCTOR_NAMES and not is_stub:
            yield SourceMethod(function.name, function.lineno, _iterate_nodes(function))


def _parse_module(source: str) -> ast.Module:
    if len(source) > limits.MAX_PROGRAM_CHARACTERS:
        raise ParseError(f"longer than the limit of {limits.MAX_PROGRAM_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        raise ParseError(error.msg, error.lineno or 1, error.offset or 1) from error
    except ValueError as error:
        raise ParseError(str(error)) from error
    except (RecursionError, MemoryError) as error:
        raise ParseError("nested too deeply for Python's parser") from error


def _is_constant_statement(node: ast.AST) -> bool:
    """Return whether `node` is a docstring, a string used as a comment, or `...`."""
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _iterate_nodes(function: Function) -> Iterator[Node]:
    method_name = function.name
    is_name_shadowed = cache(lambda: _has_local_variable(function, method_name))
    node_count = 0
    # Decorators and defaults are evaluated in the enclosing scope, where no local shadows the name.
    outer_nodes = [*function.decorator_list, *function.args.defaults, *function.args.kw_defaults]
    stack: list[tuple[ast.AST, int, bool]] = [(function, -1, True)]
    while stack:
        node, parent_index, in_local_scope = stack.pop()
        in_local_scope = in_local_scope and not (parent_index == 0 and node in outer_nodes)
        tokens, children = _split_fields(node)
        node_type = type(node).__name__
        if isinstance(node, ast.Constant):
            node_type, text = "constant", _format_constant(node.value, method_name)
        elif any(method_name in token.split(".") for token in tokens):
            is_variable = isinstance(node, ast.arg | ast.keyword) or (
                isinstance(node, ast.Name) and in_local_scope and is_name_shadowed()
            )
            text = method_name if is_variable else MASK
        else:
            text = " ".join(tokens)
        if node_type not in WRAPPER_TYPES:
            yield Node(node_type, parent_index, text)
            parent_index = node_count
            node_count += 1
        stack += [(child, parent_index, in_local_scope) for child in reversed(children)]


def _split_fields(node: ast.AST) -> tuple[list[str], list[ast.AST]]:
    """Return `node`'s identifiers and operators, and its children with a definition's body last."""
    tokens, children = [], []
    fields = node._fields
    if isinstance(node, Function | ast.ClassDef):
        fields = tuple(sorted(fields, key=lambda field: field == "body"))
    for field in fields:
        value = read_field(node, field)
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, str):
                tokens.append(item)
            elif isinstance(item, Operator):
                tokens.append(type(item).__name__)
            elif isinstance(item, ast.AST) and not (field == "ctx" or _is_constant_statement(item)):
                children.append(item)
    return tokens, children


def _format_constant(value: object, method_name: str) -> str:
    if isinstance(value, str | bytes):
        return mask_string_literal(repr(value), method_name)
    # Python limits the number of digits in a decimal conversion.
    is_large_integer = isinstance(value, int) and value.bit_length() > 256
    return (f"{value:#x}" if is_large_integer else repr(value))[:MAX_LITERAL_LENGTH]


def _has_local_variable(function: Function, name: str) -> bool:
    """Return whether `name` is a parameter or a local variable of `function`."""
    is_bound = False
    stack: list[ast.AST] = [function.args, *function.body]
    while stack:
        match node := stack.pop():
            case ast.Global(names) | ast.Nonlocal(names) if name in names:
                return False
            case ast.arg(identifier) | ast.Name(identifier, ast.Store()):
                is_bound |= identifier == name
            case _ if not isinstance(
                node, Function | ast.Lambda | ast.ClassDef | ast.comprehension
            ):
                stack += ast.iter_child_nodes(node)
    return is_bound

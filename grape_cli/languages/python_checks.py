"""Errors that `ast.parse` accepts and Python's compiler rejects, whatever code surrounds them."""

import ast
from collections import Counter
from typing import Any

from grape_cli.core.errors import ParseError


def reject_repeated_names(root: Any) -> None:
    """Raise `ParseError` for `f(a=1, a=2)` and the like. `root` nests nodes in lists or tuples."""
    stack = [root]
    while stack:
        item = stack.pop()
        if isinstance(item, list | tuple):
            stack += item
        elif isinstance(item, ast.AST):
            stack += ast.iter_child_nodes(item)
            for names in _list_unique_name_groups(item):
                # Most groups are empty, and a `Counter` for each would slow down search.
                for name, count in Counter(names).items() if len(names) > 1 else ():
                    if count > 1:
                        raise ParseError(f"the name {name!r} is repeated")


def _list_unique_name_groups(node: ast.AST) -> list[list[str]]:
    """Return the groups of names in `node` within which each name may occur only once."""
    if isinstance(node, ast.arguments):
        parameters = [*node.posonlyargs, *node.args, node.vararg, *node.kwonlyargs, node.kwarg]
        return [[parameter.arg for parameter in parameters if parameter]]
    return [
        [keyword.arg for keyword in getattr(node, "keywords", ()) if keyword.arg],
        [parameter.name for parameter in getattr(node, "type_params", ())],
        getattr(node, "kwd_attrs", []),
    ]

"""Corrections for the nodes that `ast.unparse` prints as another tree, or cannot print.

It prints a `Name` verbatim, so a correction replaces a subtree with a `Name` of its source text.
"""

import ast
import re
from typing import Any

from grape_cli.languages.python_encoding import MAX_DECIMAL_BITS

# In a format specification, these characters need an escape sequence.
_SPECIAL_CHARACTER_PATTERN = re.compile(r"""[{}\\'"]|[^ -~]""")


def correct_node(node: Any) -> Any:
    """Return a node that prints as `node` should. Its children are already corrected."""
    match type(node).__name__:
        case "Constant" if type(node.value) is int and node.value.bit_length() > MAX_DECIMAL_BITS:
            return ast.Name(f"({hex(node.value)})")
        case "With" | "AsyncWith":
            match node.items:
                case [ast.withitem(ast.Tuple([_, *_]) as items, None) as item]:
                    # `with (a, b):` has two items.
                    item.context_expr = ast.Name(f"({ast.unparse(items)})")
        case "FormattedValue" | "Interpolation" if isinstance(node.format_spec, ast.JoinedStr):
            constants = (
                str(x.value) for x in node.format_spec.values if isinstance(x, ast.Constant)
            )
            if any(map(_SPECIAL_CHARACTER_PATTERN.search, constants)):
                node.value = ast.Name(_format_replacement_field(node))
                node.conversion, node.format_spec = -1, None
    return node


def _format_replacement_field(node: Any) -> str:
    """Return the text between the braces of a `FormattedValue` or an `Interpolation`."""
    source = ast.unparse(node.value)
    if not isinstance(node.value, ast.Name | ast.Starred):
        source = f"({source})"
    if node.conversion != -1:
        source += f"!{chr(node.conversion)}"
    if node.format_spec is None:
        return source
    parts = (
        _SPECIAL_CHARACTER_PATTERN.sub(_escape_character, str(part.value))
        if isinstance(part, ast.Constant)
        else f"{{{_format_replacement_field(part)}}}"
        for part in node.format_spec.values
    )
    return f"{source}:{''.join(parts)}"


def _escape_character(match: re.Match[str]) -> str:
    if match[0].isascii():
        return f"\\x{ord(match[0]):02x}"
    return repr(match[0])[1:-1]

"""Method extraction for Java."""

from collections.abc import Iterator
from functools import cache
from importlib.metadata import version
from typing import TYPE_CHECKING

from grape_cli.core.errors import import_extra
from grape_cli.languages.java_syntax import (
    SyntaxTree,
    load_tree_sitter_language,
    parse_syntax_tree,
)
from grape_cli.languages.methods.tree import (
    MASK,
    MAX_LITERAL_LENGTH,
    Node,
    SourceMethod,
    mask_string_literal,
)

if TYPE_CHECKING:
    import tree_sitter

# Node types that only group their children, and are replaced by them.
WRAPPER_TYPES = frozenset(
    {
        "annotation_argument_list",
        "argument_list",
        "catch_type",
        "expression_statement",
        "formal_parameters",
        "modifiers",
        "parenthesized_expression",
        "resource_specification",
        "switch_block",
        "type_arguments",
        "type_list",
        "type_parameters",
    }
)
# Node types whose text is their operator.
OPERATION_TYPES = frozenset(
    {"assignment_expression", "binary_expression", "unary_expression", "update_expression"}
)
# Node types that are treated as leaves although they have child tokens.
LEAF_TYPES = frozenset({"integral_type", "floating_point_type"})


def get_parser_version() -> str:
    load_tree_sitter_language()  # Raises a `GrapeError` that names the extra if it is missing.
    return version("tree-sitter-java")


@cache
def _compile_method_query() -> "tree_sitter.Query":
    language = load_tree_sitter_language()
    return import_extra("tree_sitter", "java").Query(language, "(method_declaration) @method")


def find_methods(source: str) -> Iterator[SourceMethod]:
    """Yield every method that has a body, including those of nested and anonymous classes."""
    tree = parse_syntax_tree(source)
    cursor = import_extra("tree_sitter", "java").QueryCursor(_compile_method_query())
    declarations = [
        (method.child_by_field_name("name"), method)
        for method in cursor.captures(tree.root).get("method", [])
        if method.child_by_field_name("body")
    ]
    line, byte_offset = 1, 0
    for identifier, method in sorted(declarations, key=lambda pair: pair[0].start_byte):
        line += tree.source.count(b"\n", byte_offset, identifier.start_byte)
        byte_offset = identifier.start_byte
        method_name = tree.get_text(identifier)
        yield SourceMethod(method_name, line, _iterate_nodes(tree, method, method_name))


def _iterate_nodes(
    tree: SyntaxTree, method: "tree_sitter.Node", method_name: str
) -> Iterator[Node]:
    node_count = 0
    body = method.child_by_field_name("body")
    stack = [(method.type, method, -1)]
    while stack:
        node_type, node, parent_index = stack.pop()
        text = ""
        children: list[tuple[str, tree_sitter.Node]] = []
        if node_type == "string_literal":
            text = mask_string_literal(tree.get_text(node), method_name)
        elif not node.child_count or node_type in LEAF_TYPES:
            text = tree.get_text(node)
            if node_type == "method_name" and text == method_name:
                text = MASK
            elif node_type.endswith("literal"):
                text = text[:MAX_LITERAL_LENGTH]
        else:
            children = _list_children(node_type, node)
            if node_type in OPERATION_TYPES:
                text = next(child.type for child in node.children if not child.is_named)
        # A block is redundant if it has a single statement or is the method's body.
        is_redundant_block = node_type == "block" and (len(children) == 1 or node == body)
        if not (node_type in WRAPPER_TYPES or is_redundant_block):
            yield Node(node_type, parent_index, text)
            parent_index = node_count
            node_count += 1
        for child_type, child in reversed(children):
            stack.append((child_type, child, parent_index))


def _list_children(
    node_type: str, node: "tree_sitter.Node"
) -> list[tuple[str, "tree_sitter.Node"]]:
    """Return the children other than punctuation and comments, each with its type."""
    if node_type == "modifiers":
        return [
            (child.type if child.is_named else "modifier", child)
            for child in node.children
            if not child.is_extra
        ]
    children = [child for child in node.named_children if not child.is_extra]
    name_node = None
    if node_type in ("method_invocation", "method_declaration"):
        name_node = node.child_by_field_name("name")
    elif node_type == "method_reference":
        name_node = node.children[-1]
        if name_node.type == "new":
            children.append(name_node)
    return [("method_name" if child == name_node else child.type, child) for child in children]

"""Java syntax trees from tree-sitter."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from grape_cli.core import limits
from grape_cli.core.errors import ParseError, import_extra

if TYPE_CHECKING:
    import tree_sitter
    from tree_sitter import Node

# The prefix and the suffix that make a Java fragment a compilation unit.
Context = tuple[bytes, bytes]
FILE_CONTEXT: Context = (b"", b"")
CLASS_CONTEXT: Context = (b"class A {", b"\n}")


@cache
def load_tree_sitter_language() -> "tree_sitter.Language":
    return import_extra("tree_sitter", "java").Language(
        import_extra("tree_sitter_java", "java").language()
    )


@dataclass(frozen=True)
class SyntaxTree:
    """The tree of `source`, which is the program `source[start_byte:end_byte]` in a context."""

    root: "Node"
    source: bytes
    start_byte: int
    end_byte: int

    def get_text(self, node: "Node") -> str:
        return self.source[node.start_byte : node.end_byte].decode()

    def build_error(self, reason: str, byte_offset: int) -> ParseError:
        prefix = self.source[self.start_byte : min(byte_offset, self.end_byte)].decode()
        return ParseError(reason, prefix.count("\n") + 1, len(prefix) - prefix.rfind("\n"))

    def find_top_level_nodes(self) -> list["Node"]:
        """Return the maximal nodes that lie entirely within the program."""
        nodes = []
        stack = self.root.children[::-1]
        while stack:
            node = stack.pop()
            is_outside = node.end_byte <= self.start_byte or node.start_byte >= self.end_byte
            if node.is_extra or is_outside:
                continue
            if self.start_byte <= node.start_byte and node.end_byte <= self.end_byte:
                nodes.append(node)
            else:
                stack += node.children[::-1]
        return nodes


def parse_syntax_tree(
    program: str, contexts: Sequence[Context] = (FILE_CONTEXT, CLASS_CONTEXT)
) -> SyntaxTree:
    """Parse in the first of `contexts` that gives no error, or raise the furthest error."""
    if len(program) > limits.MAX_PROGRAM_CHARACTERS:
        raise ParseError(f"longer than the limit of {limits.MAX_PROGRAM_CHARACTERS:,} characters")
    try:
        program_bytes = program.replace("\r\n", "\n").encode()
    except UnicodeEncodeError as error:
        raise ParseError("not Unicode text") from error
    parser = import_extra("tree_sitter", "java").Parser(load_tree_sitter_language())
    errors = []
    for prefix, suffix in contexts:
        source = prefix + program_bytes + suffix
        root = parser.parse(source).root_node
        tree = SyntaxTree(root, source, len(prefix), len(prefix) + len(program_bytes))
        if not root.has_error:
            return tree
        errors.append(_find_first_error(tree))
    raise max(errors, key=lambda error: (error.line, error.column))


def _find_first_error(tree: SyntaxTree) -> ParseError:
    node = tree.root
    while invalid_child := next((child for child in node.children if child.has_error), None):
        node = invalid_child
    if node.is_missing:
        return tree.build_error(f"expected {node.type!r}", node.start_byte)
    start_byte = max(node.start_byte, tree.start_byte)
    excerpt = tree.source[start_byte : tree.end_byte].decode().partition("\n")[0][:30]
    reason = f"invalid Java syntax at {excerpt!r}" if excerpt else "unexpected end of input"
    return tree.build_error(reason, start_byte)

"""Methods without their names and comments, and renamed and edited clones of them."""

import importlib
import random
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import tree_sitter

from grape_cli.core.errors import ParseError
from grape_cli.core.files import find_source_files
from grape_cli.languages import Language
from grape_cli.languages.methods.extraction import EXTRACTOR_MODULES

# Replaces a method's name wherever it is an identifier.
PLACEHOLDER_NAME = "f"
MIN_CHARACTERS, MAX_CHARACTERS = 60, 1500
# A clone has one edit, and another for each this many simple statements.
STATEMENTS_PER_EDIT = 4
_METHOD_TYPES = ("function_definition", "method_declaration")
_STATEMENT_TYPES = (
    *("expression_statement", "return_statement", "raise_statement", "throw_statement"),
    "local_variable_declaration",
)
# The types of the nodes whose first child, or whose children in these fields, declare a variable.
_PARAMETER_TYPES = ("parameters", "typed_parameter", "pattern_list", "as_pattern_target")
_DECLARATION_FIELDS = {
    "name": (
        *("default_parameter", "typed_default_parameter", "formal_parameter"),
        *("variable_declarator", "enhanced_for_statement", "catch_formal_parameter"),
    ),
    "left": ("assignment", "for_statement", "for_in_clause"),
}
Edit = tuple[int, int, bytes]


class SourceMethod(NamedTuple):
    name: str
    file: Path
    source: str


class MethodEditor:
    def __init__(self, language: Language, seed: int = 0) -> None:
        self.language, self.rng = language, random.Random(seed)
        grammar = importlib.import_module(f"tree_sitter_{language.kind}").language()
        self.parser = tree_sitter.Parser(tree_sitter.Language(grammar))

    def sample_methods(self, directories: Sequence[Path], count: int) -> list[SourceMethod]:
        """Return up to `count` distinct methods from random files, at most 20 from each."""
        files = [x for path in directories for x in find_source_files(path, self.language.suffixes)]
        files = [file for file in files if not any("test" in part for part in file.parts[-3:])]
        methods: dict[str, SourceMethod] = {}
        for file in self.rng.sample(files, len(files)):
            candidates = list(self._read_methods(file))
            for method in self.rng.sample(candidates, min(20, len(candidates))):
                methods.setdefault(method.source, method)
            if len(methods) >= count:
                break
        return list(methods.values())[:count]

    def build_clones(
        self, methods: Sequence[SourceMethod], count: int, renames_all: bool
    ) -> list[str]:
        """Return a clone of each of the first `count` methods.

        Statements are replaced, deleted or inserted. Then the variables, or with `renames_all` all
        identifiers, are renamed. New statements and names come from the other methods.
        """
        nodes = [node for method in methods for node in self._list_nodes(method.source)]
        statements = [x.text for x in nodes if _is_statement(x) and b"\n" not in x.text]
        names = sorted({node.text for node in nodes if _declares_variable(node)})
        return [
            self._rename(self._edit_statements(method.source, statements), names, renames_all)
            for method in methods[:count]
        ]

    def _list_nodes(self, source: str) -> list[tree_sitter.Node]:
        return list(_walk_nodes(self.parser.parse(source.encode()).root_node))

    def _is_one_method(self, source: str) -> bool:
        try:
            self.language.parse(source)
            return len(list(EXTRACTOR_MODULES[self.language.kind].find_methods(source))) == 1
        except ParseError:
            return False

    def _read_methods(self, file: Path) -> Iterator[SourceMethod]:
        for node in self._list_nodes(file.read_text("utf-8")):
            if node.type not in _METHOD_TYPES:
                continue
            name = node.child_by_field_name("name").text
            source = textwrap.dedent(" " * node.start_point.column + node.text.decode())
            edits = [
                (x.start_byte, x.end_byte, b"" if _is_comment(x) else PLACEHOLDER_NAME.encode())
                for x in self._list_nodes(source)
                if _is_comment(x) or (x.type == "identifier" and x.text == name)
            ]
            source = _apply_edits(source, edits)
            has_valid_size = MIN_CHARACTERS <= len(source) <= MAX_CHARACTERS
            if has_valid_size and not name.startswith(b"__") and self._is_one_method(source):
                yield SourceMethod(name.decode(), file, source)

    def _edit_statements(self, source: str, donors: Sequence[bytes]) -> str:
        """An edit that gives an invalid method is drawn again."""
        statement_count = sum(map(_is_statement, self._list_nodes(source)))
        for _ in range(1 + statement_count // STATEMENTS_PER_EDIT):
            statements = list(filter(_is_statement, self._list_nodes(source)))
            for _ in range(10 if statements else 0):
                node, donor = self.rng.choice(statements), self.rng.choice(donors)
                insertion = donor + b"\n" + b" " * node.start_point.column + node.text
                # Without its only statement, a method would be a different one.
                text = self.rng.choice([insertion, donor, b""][: 3 if statement_count > 2 else 1])
                edited = _apply_edits(source, [(node.start_byte, node.end_byte, text)])
                if self._is_one_method(edited):
                    source = edited
                    break
        return source

    def _rename(self, source: str, donors: Sequence[bytes], renames_all: bool) -> str:
        nodes = self._list_nodes(source)
        identifiers = [x for x in nodes if x.type in ("identifier", "type_identifier")]
        old_names = {x.text for x in identifiers if renames_all or _declares_variable(x)}
        old_names -= {PLACEHOLDER_NAME.encode(), b"self"}
        unused_names = sorted(set(donors) - {x.text for x in identifiers} - {b"_"})
        new_names = self.rng.sample(unused_names, len(old_names))
        mapping = dict(zip(sorted(old_names), new_names, strict=True))
        edits = [(x.start_byte, x.end_byte, mapping.get(x.text, x.text)) for x in identifiers]
        return _apply_edits(source, edits)


def _walk_nodes(root: tree_sitter.Node) -> Iterator[tree_sitter.Node]:
    """Yield the named nodes in pre-order, without entering comments."""
    stack = [root]
    while stack:
        yield (node := stack.pop())
        if not _is_comment(node):
            stack += reversed(node.named_children)


def _is_comment(node: tree_sitter.Node) -> bool:
    is_docstring = node.type == "expression_statement" and node.children[0].type == "string"
    return is_docstring or node.type.endswith("comment")


def _is_statement(node: tree_sitter.Node) -> bool:
    return node.type in _STATEMENT_TYPES and node.parent.type == "block"


def _declares_variable(node: tree_sitter.Node) -> bool:
    return node.type == "identifier" and (
        node.parent.type in _PARAMETER_TYPES
        or any(
            node.parent.type in types and node.parent.child_by_field_name(field) == node
            for field, types in _DECLARATION_FIELDS.items()
        )
    )


def _apply_edits(source: str, edits: Sequence[Edit]) -> str:
    """Replace byte ranges that do not overlap, and drop blank lines."""
    content = bytearray(source.encode())
    for start, end, text in sorted(edits, reverse=True):
        content[start:end] = text
    return "\n".join(line.rstrip() for line in content.decode().split("\n") if line.strip())

"""The external tokens of a program, from the syntax tree of the compiled `tree_sitter_NAME`."""

import importlib
import os
import re
import tempfile
import threading
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

# The node API omits hidden tokens. They are only in the tree's DOT output, with their padding.
_DOT_LEAF = re.compile(rb'label="((?:[^"\\]|\\.)*+)", shape=plaintext[^"]*+"range: (\d+) - (\d+)')
_DOT_ESCAPES = str.maketrans({'"': r"\"", "\\": r"\\", "\n": r"\n", "\t": r"\t"})
# One byte of a program can add several levels to its tree. Only the used stack is allocated.
_BYTES_PER_STACK_MIB = 2**10


class Leaf(NamedTuple):
    # The external tokens that it can be. Aliases can give several of them one name.
    token_ids: list[int]
    start: int
    end: int


class PackageTree(NamedTuple):
    # By the offset at which the previous nonempty leaf ends: any empty leaves, then the next one.
    leaves: dict[int, list[Leaf]]
    error_offset: int | None


class CompiledPackage:
    def __init__(
        self, module_name: str, node_types: Mapping[int, set[str]], external_only_ids: list[int]
    ) -> None:
        """`node_types` has the name and aliases of each external token.

        Raises `ImportError` if the package or the `tree_sitter` runtime is missing or incompatible.
        """
        module = importlib.import_module(module_name)
        runtime = importlib.import_module("tree_sitter")
        # A package with several grammars, such as TypeScript's, has a function for each.
        function_names = "language", module_name.replace("tree_sitter", "language", 1)
        try:
            get_language = getattr(module, function_names[hasattr(module, function_names[1])])
            language = runtime.Language(get_language())
            self.parser = runtime.Parser(language)
        except (AttributeError, TypeError, ValueError) as error:
            raise ImportError(f"{module_name} is incompatible: {error}") from error
        # Installing a package rewrites its files, even if the version is unchanged.
        path = getattr(module, "__file__", None)
        self.file_id = f"{path}:{os.stat(path).st_mtime_ns}" if path else module_name
        self.token_ids: dict[bytes, list[int]] = {}
        for token_id, names in node_types.items():
            for name in names:
                self.token_ids.setdefault(_encode_label(name), []).append(token_id)
        # The package numbers these tokens consecutively, unless it has another version's list.
        kinds = [language.node_kind_for_id(x) for x in range(language.node_kind_count)]
        self.symbols: dict[int, int] = {}
        for first in range(len(kinds) - len(external_only_ids) + 1):
            if all(kinds[i] in node_types[x] for i, x in enumerate(external_only_ids, first)):
                self.symbols = {x: symbol for symbol, x in enumerate(external_only_ids, first)}

    def parse(self, program: str) -> PackageTree:
        source = program.encode(errors="replace")
        tree = self.parser.parse(source)
        offsets: Any = range(len(source) + 1)
        if len(source) != len(program):
            offsets = [i for i, x in enumerate(program) for _ in x.encode(errors="replace")]
            offsets.append(len(program))
        starts, visible_leaves, error_offset = [], {}, None
        for node in _walk_tree(tree):
            starts.append(node.start_byte)
            if not node.child_count:
                visible_leaves[_encode_label(node.type), node.end_byte] = node
            # A missing hidden token shows only as an error in a node whose children have none.
            is_suspect = error_offset is None and node.has_error
            if is_suspect and (node.is_error or not any(x.has_error for x in node.children)):
                error_offset = offsets[node.start_byte if node.is_error else node.end_byte]
        leaves: dict[int, list[Leaf]] = {}
        for label, padded_start, end in _DOT_LEAF.findall(_format_dot_graph(tree, len(source))):
            start = padded_start = int(padded_start)
            end = int(end)
            if (token_ids := self.token_ids.get(label, [])) and start < end:
                if node := visible_leaves.get((label, end)):
                    start, token_ids = node.start_byte, self._filter_tokens(token_ids, node)
                elif (index := bisect_left(starts, start)) < len(starts) and starts[index] < end:
                    start = starts[index]
            leaf = Leaf(token_ids, offsets[start], offsets[end])
            leaves.setdefault(offsets[padded_start], []).append(leaf)
        return PackageTree(leaves, error_offset)

    def _filter_tokens(self, token_ids: list[int], node: Any) -> list[int]:
        if node.grammar_id in self.symbols.values():
            return [x for x in token_ids if self.symbols.get(x) == node.grammar_id]
        return [token_id for token_id in token_ids if token_id not in self.symbols]


def _encode_label(name: str) -> bytes:
    return name.translate(_DOT_ESCAPES).encode(errors="replace")


def _format_dot_graph(tree: Any, byte_count: int) -> bytes:
    """`print_dot_graph` recurses in C, so it runs in a thread whose stack fits any depth."""
    with tempfile.TemporaryFile() as file:
        thread = threading.Thread(target=tree.print_dot_graph, args=[file])
        previous_size = threading.stack_size(2**20 * (8 + byte_count // _BYTES_PER_STACK_MIB))
        try:
            thread.start()
        finally:
            threading.stack_size(previous_size)
        thread.join()
        file.seek(0)
        return file.read()


def _walk_tree(tree: Any) -> Iterator[Any]:
    cursor = tree.walk()
    while True:
        yield cursor.node
        if not cursor.goto_first_child():
            while not cursor.goto_next_sibling():
                if not cursor.goto_parent():
                    return

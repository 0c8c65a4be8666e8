"""Methods as flat arrays, and the edges between a method's nodes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple, overload

import numpy as np

from grape_cli.languages.methods.tree import MASK

# The first entries of every string table, and their ids.
RESERVED_STRINGS = ("", MASK)
EMPTY_TEXT_ID, MASK_TEXT_ID = range(2)
EDGE_KINDS = ("child", "next_sibling", "next_token", "last_use")

# The field names of both dtypes are part of the stored format.
NODE_DTYPE = np.dtype([("type", "<i2"), ("parent", "<i4"), ("text", "<i4")])
METHOD_DTYPE = np.dtype(
    [
        ("name", "<i4"),
        ("file", "<i4"),
        ("line", "<i4"),
        ("start", "<i8"),
        ("size", "<i4"),
        ("cut", "?"),  # True if the method was truncated to `max_nodes`.
    ]
)


class Method(NamedTuple):
    """A method's N nodes in pre-order. Only the three arrays may be input to a model."""

    name: str
    origin: str
    types: np.ndarray  # [N] node ids in the AST-token graph
    parents: np.ndarray  # [N] node indices; -1 for the root
    texts: np.ndarray  # [N] indices into `MethodArrays.strings`


@dataclass(frozen=True, eq=False)
class MethodArrays:
    """A sequence of methods. Indexing with a slice or an index array does not copy `nodes`."""

    rows: np.ndarray
    nodes: np.ndarray
    strings: list[str]
    files: list[str] = field(default_factory=list)
    # For each file that could not be read or parsed, a message with its path and the cause.
    skipped: list[str] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, index: int) -> Method: ...

    @overload
    def __getitem__(self, index: slice | list[int] | np.ndarray) -> "MethodArrays": ...

    def __getitem__(self, index: int | slice | list[int] | np.ndarray) -> "Method | MethodArrays":
        if not isinstance(index, int | np.integer):
            return replace(self, rows=self.rows[index])
        name_id, file_index, line, start, node_count, _ = self.rows[index].item()
        nodes = self.nodes[start : start + node_count]
        # The copies are contiguous, which conversion to tensors requires.
        columns = (nodes[field_name].copy() for field_name in NODE_DTYPE.names or ())
        return Method(self.strings[name_id], f"{self.files[file_index]}:{line}", *columns)

    def __iter__(self) -> Iterator[Method]:
        return (self[index] for index in range(len(self)))

    @property
    def names(self) -> list[str]:
        return [self.strings[name_id] for name_id in self.rows["name"].tolist()]

    @property
    def node_counts(self) -> np.ndarray:
        return self.rows["size"].copy()

    @property
    def truncated_count(self) -> int:
        return int(self.rows["cut"].sum())

    def get_node_indices(self, max_nodes: int | None = None) -> np.ndarray:
        """Return the indices into `nodes` of each method's first `max_nodes` nodes, or of all."""
        node_counts = (
            self.node_counts if max_nodes is None else np.minimum(self.node_counts, max_nodes)
        )
        output_starts = np.cumsum(node_counts) - node_counts
        indices = np.repeat(self.rows["start"] - output_starts, node_counts)
        indices += np.arange(len(indices))
        return indices

    def compact(self) -> "MethodArrays":
        """Return a copy without the nodes, strings and files that no method references."""
        rows, nodes = self.rows.copy(), self.nodes[self.get_node_indices()]
        rows["start"] = np.cumsum(rows["size"]) - rows["size"]
        is_used = np.arange(len(self.strings)) < len(RESERVED_STRINGS)
        is_used[rows["name"]] = is_used[nodes["text"]] = True
        new_ids = (np.cumsum(is_used) - 1).astype(np.int32)
        rows["name"], nodes["text"] = new_ids[rows["name"]], new_ids[nodes["text"]]
        file_indices, rows["file"] = np.unique(rows["file"], return_inverse=True)
        strings = [self.strings[index] for index in np.flatnonzero(is_used).tolist()]
        files = [self.files[index] for index in file_indices.tolist()]
        return MethodArrays(rows, nodes, strings, files, self.skipped)


def concatenate_methods(batches: Iterable[MethodArrays]) -> MethodArrays:
    """Concatenate `batches` in order, and merge their string tables."""
    string_ids = {string: index for index, string in enumerate(RESERVED_STRINGS)}
    all_rows, all_nodes = [np.empty(0, METHOD_DTYPE)], [np.empty(0, NODE_DTYPE)]
    files: list[str] = []
    skipped: list[str] = []
    node_offset = 0
    for batch in batches:
        new_ids = np.array([string_ids.setdefault(text, len(string_ids)) for text in batch.strings])
        rows, nodes = batch.rows.copy(), batch.nodes.copy()
        rows["name"], nodes["text"] = new_ids[rows["name"]], new_ids[nodes["text"]]
        rows["file"] += len(files)
        rows["start"] += node_offset
        node_offset += len(nodes)
        files += batch.files
        skipped += batch.skipped
        all_rows.append(rows)
        all_nodes.append(nodes)
    return MethodArrays(
        np.concatenate(all_rows), np.concatenate(all_nodes), list(string_ids), files, skipped
    )


def build_edges(method: Method) -> np.ndarray:
    """Return [3, E]: each edge's index in `EDGE_KINDS`, source and target. No reverse edges.

    Tokens are the nodes with text. `last_use` links a token to the previous one with equal text.
    """
    children = np.arange(1, len(method.parents))
    tokens = np.flatnonzero(method.texts != EMPTY_TEXT_ID)
    edges_by_kind = [
        (method.parents[1:], children),
        _link_successors(children, method.parents[1:]),
        (tokens[:-1], tokens[1:]),
        _link_successors(tokens, method.texts[tokens])[::-1],
    ]
    kinds = np.repeat(np.arange(len(EDGE_KINDS)), [len(sources) for sources, _ in edges_by_kind])
    return np.stack([kinds, *map(np.concatenate, zip(*edges_by_kind, strict=True))])


def _link_successors(nodes: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sources and targets of edges from each node to the next with an equal key."""
    order = np.argsort(keys, kind="stable")
    nodes, keys = nodes[order], keys[order]
    has_equal_key = keys[:-1] == keys[1:]
    return nodes[:-1][has_equal_key], nodes[1:][has_equal_key]

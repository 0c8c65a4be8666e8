"""Parallel, cached extraction of methods from source files."""

import itertools
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from grape_cli.core import files, limits
from grape_cli.core.cache import Cache, open_cache
from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.core.files import find_source_files
from grape_cli.core.parallel import map_chunks, parallel_map
from grape_cli.languages.base import Language
from grape_cli.languages.methods import java, python
from grape_cli.languages.methods.arrays import (
    METHOD_DTYPE,
    NODE_DTYPE,
    RESERVED_STRINGS,
    MethodArrays,
    concatenate_methods,
)
from grape_cli.languages.methods.grammar import list_node_types
from grape_cli.languages.methods.serialization import deserialize_methods, serialize_methods

EXTRACTOR_MODULES = {"java": java, "python": python}
# The mean number of files in a batch, which is one worker job and one cache entry.
MEAN_BATCH_SIZE = 64
# UTF-8 uses up to four bytes per character.
MAX_SOURCE_BYTES = 4 * limits.MAX_PROGRAM_CHARACTERS


def read_methods(paths: Path | Iterable[Path], language: Language, max_nodes: int) -> MethodArrays:
    """Read the methods in `paths`, truncated to `max_nodes`. Directories are read recursively.

    A file that cannot be read or parsed is listed in `skipped`.
    """
    extractor = _MethodExtractor.from_language(language, max_nodes)
    source_paths = _expand_paths([paths] if isinstance(paths, Path) else paths, language.suffixes)
    parser_version = EXTRACTOR_MODULES[language.kind].get_parser_version()
    with open_cache("methods", [parser_version, extractor.type_ids, max_nodes], True) as cache:
        batches = list(_batch_paths(source_paths))
        return concatenate_methods(parallel_map(partial(extractor.read_files, cache), batches))


def extract_methods(source: str, name: str, language: Language, max_nodes: int) -> MethodArrays:
    """Extract the methods in `source`, uncached. A syntax error cites `name` as the file name."""
    methods = extract_all_methods([(name, source)], language, max_nodes)
    if methods.skipped:
        raise GrapeError(methods.skipped[0])
    return methods


def extract_all_methods(
    named_sources: Sequence[tuple[str, str]], language: Language, max_nodes: int
) -> MethodArrays:
    """Extract the methods of pairs of file name and source. Errors are listed in `skipped`."""
    extractor = _MethodExtractor.from_language(language, max_nodes)

    def extract_chunk(chunk: Sequence[tuple[str, str]]) -> MethodArrays:
        file_names, sources = map(list, zip(*chunk, strict=True))
        return _assign_file_names(extractor.extract_methods(sources), file_names)

    return concatenate_methods(map_chunks(extract_chunk, named_sources))


def _assign_file_names(methods: MethodArrays, file_names: list[str]) -> MethodArrays:
    """Replace file indices with `file_names`, which cache entries do not contain."""
    errors = (message.partition(":") for message in methods.skipped)
    skipped = [f"{file_names[int(file_index)]}:{reason}" for file_index, _, reason in errors]
    return replace(methods, files=file_names, skipped=skipped)


def _expand_paths(paths: Iterable[Path], suffixes: tuple[str, ...]) -> Iterator[Path]:
    for path in paths:
        if not path.exists():
            raise GrapeError(f"{path}: no such file or directory")
        source_paths = find_source_files(path, suffixes) if path.is_dir() else [path]
        if not source_paths:
            raise GrapeError(f"{path}: no {' or '.join(suffixes)} files in this directory")
        yield from source_paths


def _batch_paths(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Split by file name hash, so that adding a file does not invalidate the other batches."""
    batch: list[Path] = []
    for path in paths:
        batch.append(path)
        is_boundary = zlib.crc32(os.fsencode(path.name)) % MEAN_BATCH_SIZE == 0
        if is_boundary or len(batch) == 4 * MEAN_BATCH_SIZE:
            yield batch
            batch = []
    if batch:
        yield batch


@dataclass(frozen=True)
class _MethodExtractor:
    language_kind: str
    type_ids: dict[str, int]
    max_nodes: int

    @classmethod
    def from_language(cls, language: Language, max_nodes: int) -> "_MethodExtractor":
        if max_nodes < 1:
            raise GrapeError(f"max_nodes must be at least 1, not {max_nodes}")
        type_ids = {label: index for index, label in enumerate(list_node_types(language))}
        return cls(language.kind, type_ids, max_nodes)

    def read_files(self, cache: Cache, paths: list[Path]) -> MethodArrays:
        file_names, sources, read_errors = [], [], []
        for path in paths:
            try:
                if not path.is_file():
                    raise GrapeError(f"{path}: not a regular file")
                sources.append(files.read_text(path, MAX_SOURCE_BYTES))
                file_names.append(str(path))
            except GrapeError as error:
                read_errors.append(str(error))
        entry = cache.load_or_compute(
            sources, lambda: serialize_methods(self.extract_methods(sources))
        )
        methods = _assign_file_names(deserialize_methods(entry), file_names)
        return replace(methods, skipped=read_errors + methods.skipped)

    def extract_methods(self, sources: list[str]) -> MethodArrays:
        string_ids = {string: index for index, string in enumerate(RESERVED_STRINGS)}
        rows, parse_errors = [], []
        nodes: list[tuple[int, int, int]] = []
        for file_index, source in enumerate(sources):
            try:
                methods = list(EXTRACTOR_MODULES[self.language_kind].find_methods(source))
            except ParseError as error:
                parse_errors.append(f"{file_index}:{error.line}: {error.reason}")
                continue
            for name, line, method_nodes in methods:
                start = len(nodes)
                for node_type, parent_index, text in itertools.islice(method_nodes, self.max_nodes):
                    # A node type that is newer than the grammar maps to the first symbol.
                    type_id = self.type_ids.get(node_type, 0)
                    text_id = string_ids.setdefault(text, len(string_ids))
                    nodes.append((type_id, parent_index, text_id))
                name_id = string_ids.setdefault(name, len(string_ids))
                is_truncated = next(method_nodes, None) is not None
                rows.append((name_id, file_index, line, start, len(nodes) - start, is_truncated))
        row_array, node_array = np.array(rows, METHOD_DTYPE), np.array(nodes, NODE_DTYPE)
        return MethodArrays(row_array, node_array, list(string_ids), [], parse_errors)

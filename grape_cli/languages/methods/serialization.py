"""`MethodArrays` as a JSON value and plain arrays, for the cache and for stored splits."""

from grape_cli.core.cache import CacheEntry
from grape_cli.languages.methods.arrays import MethodArrays


def serialize_methods(methods: MethodArrays) -> CacheEntry:
    """The list order, the array names and the arrays' dtypes are part of run formats 1 to 3."""
    lists = [methods.strings, methods.files, methods.skipped]
    return lists, {"rows": methods.rows, "nodes": methods.nodes}


def deserialize_methods(entry: CacheEntry) -> MethodArrays:
    lists, arrays = entry
    return MethodArrays(arrays["rows"], arrays["nodes"], *lists)

"""Choosing the start symbol of a grammar that does not declare one."""

from collections.abc import Iterable, Mapping

from grape_cli.core.errors import GrapeError, build_unknown_name_error
from grape_cli.grammar.expr import Expr, GrammarSource, Ref, get_alternatives, list_references

# Conventional names of a start symbol, without case or punctuation, in order of preference.
CONVENTIONAL_START_NAMES = (
    *("root", "fileinput", "compilationunit", "translationunit", "sourcefile", "program"),
    *("document", "file", "module", "script"),
)
# Each candidate costs one graph traversal, so only the first ones are compared.
MAX_CANDIDATES = 50


def find_reachable_names(references: Mapping[str, Iterable[str]], roots: Iterable[str]) -> set[str]:
    visited = set(roots)
    stack = list(visited)
    while stack:
        unvisited = set(references.get(stack.pop(), ())) - visited
        visited |= unvisited
        stack += unvisited
    return visited & references.keys()


def build_reference_graph(definitions: Mapping[str, Expr]) -> dict[str, list[str]]:
    return {name: list_references(body) for name, body in definitions.items()}


def choose_start_symbol(
    source: GrammarSource,
    file_name: str,
    requested: str | None,
    default: str = "start",
    preferred: Iterable[str] = (),
) -> str:
    """Return `requested`, else `default` if it is defined, else a root that a note reports."""
    if not source.definitions:
        raise GrapeError(f"{file_name}: defines no rules")
    if requested is not None and requested not in source.definitions:
        raise build_unknown_name_error("start symbol", requested, source.definitions)
    if requested or default in source.definitions:
        return requested or default
    root = _infer_root(source, list(preferred)[:MAX_CANDIDATES])
    source.notes.append(
        f"There is no {default!r} rule, so {root!r} is the start symbol. See --start."
    )
    return root


def _infer_root(source: GrammarSource, preferred: list[str]) -> str:
    references = build_reference_graph(source.definitions)
    # Every name is reachable from one of `roots`, so one of them reaches the most names.
    roots = []
    unvisited = dict(references)
    for name in references:
        if name in unvisited:
            roots.append(name)
            for reachable_name in find_reachable_names(unvisited, [name]):
                del unvisited[reachable_name]
    referenced = {
        target for name, targets in references.items() for target in targets if target != name
    }
    roots.sort(key=lambda name: name in referenced)
    names_by_key = {
        "".join(filter(str.isalnum, name.lower())): name for name in reversed(references)
    }
    candidates = [name for key, name in names_by_key.items() if key.endswith("start")]
    candidates = candidates[:MAX_CANDIDATES]
    candidates += [names_by_key[key] for key in CONVENTIONAL_START_NAMES if key in names_by_key]
    candidates += preferred
    reachable_counts = {
        name: len(find_reachable_names(references, [name]))
        for name in candidates + roots[:MAX_CANDIDATES]
    }
    best_name = max(reachable_counts, key=reachable_counts.__getitem__)
    # A conventional name, or else the first definition, outranks a slightly larger reachable set.
    for name in [*candidates, next(iter(references))]:
        if (
            name not in referenced
            and 2 * reachable_counts.get(name, 0) > reachable_counts[best_name]
        ):
            return name
    if best_name not in referenced:
        return best_name
    # The root is in a cycle. It is usually defined first, unless it is a choice among members
    # defined before it, as JSON's `value` is among objects and arrays.
    referrers: dict[str, list[str]] = {name: [] for name in references}
    for name, targets in references.items():
        for target in set(targets) & references.keys():
            referrers[target].append(name)
    cycle = find_reachable_names(referrers, [best_name])
    if members := [name for name in candidates if name in cycle]:
        return members[0]
    members = [name for name in references if name in cycle]
    for name in members:
        alternatives = get_alternatives(source.definitions[name])
        if Ref(members[0]) in alternatives and len(alternatives) > 1:
            return name
    return members[0]

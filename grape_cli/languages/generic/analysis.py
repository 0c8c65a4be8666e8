"""Graph algorithms for grammar analysis, in linear time and without recursion."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence


def find_nullable_symbols(rules: Iterable[tuple[int, tuple[int, ...]]]) -> set[int]:
    nullable_symbols: set[int] = set()
    # For each symbol not known to be nullable: the rules and indices that follow it.
    blocked = defaultdict[int, list](list)
    pending = [(lhs, rhs, 0) for lhs, rhs in rules]
    while pending:
        lhs, rhs, index = pending.pop()
        if index < len(rhs):
            queue = pending if rhs[index] in nullable_symbols else blocked[rhs[index]]
            queue.append((lhs, rhs, index + 1))
        else:
            nullable_symbols.add(lhs)
            pending += blocked.pop(lhs, ())
    return nullable_symbols


def find_reachable_nodes[T](
    edges: Mapping[T, Iterable[T]], roots: Iterable[T], excluded: Collection[T] = ()
) -> set[T]:
    """Return `roots` and the nodes reachable from them, without entering a node in `excluded`."""
    reachable: set[T] = set()
    pending = list(roots)
    while pending:
        if (node := pending.pop()) not in reachable and node not in excluded:
            reachable.add(node)
            pending += edges.get(node, ())
    return reachable


def propagate_masks(initial_masks: list[int], edges: Sequence[Iterable[int]]) -> list[int]:
    """Return for each node the union of the masks that it reaches, by Tarjan's algorithm."""
    masks, finished = list(initial_masks), len(initial_masks) + 1
    # The lowest stack depth that each node reaches: 0 if unvisited, `finished` once it is popped.
    low_links = [0] * len(masks)
    for root in range(len(masks)):
        if low_links[root]:
            continue
        low_links[root], stack, calls = 1, [root], [(root, 1, iter(edges[root]))]
        while calls:
            node, depth, targets = calls[-1]
            for target in targets:
                if not low_links[target]:
                    stack.append(target)
                    low_links[target] = len(stack)
                    calls.append((target, len(stack), iter(edges[target])))
                    break
                masks[node] |= masks[target]
                low_links[node] = min(low_links[node], low_links[target])
            else:
                calls.pop()
                while low_links[node] == depth <= len(stack):
                    member = stack.pop()
                    masks[member], low_links[member] = masks[node], finished
                if calls:
                    parent = calls[-1][0]
                    masks[parent] |= masks[node]
                    low_links[parent] = min(low_links[parent], low_links[node])
    return masks


def iterate_set_bits(mask: int) -> Iterator[int]:
    while mask:
        yield (index := mask.bit_length() - 1)
        mask ^= 1 << index


def compute_max_depth(edges: Mapping[int, Sequence[int]]) -> int:
    """Return the length of the longest path, without the edges that close a cycle."""
    depths: dict[int, int] = {}
    pending = [(node, False) for node in reversed(list(edges))]
    while pending:
        node, is_expanded = pending.pop()
        if is_expanded:
            depths[node] = 1 + max((depths[child] for child in edges[node]), default=0)
        elif node not in depths:
            depths[node] = 0
            if node in edges:
                pending += [(node, True), *((child, False) for child in edges[node])]
    return max(depths.values())

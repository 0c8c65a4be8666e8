"""Probes of the grammar structure that embeddings preserve. docs/embeddings.md gives the method."""

import random
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from grape_cli.embeddings.neighbours import normalize_rows
from grape_cli.embeddings.table import Embeddings
from grape_cli.grammar.graph import RelationGraph

# These bounds keep the running time linear in the number of rows.
_MAX_QUERIES, _SPLIT_COUNT, _TRIALS_PER_SPLIT = 1000, 20, 300


@dataclass(frozen=True)
class ProbeResult:
    """Percentages over `case_count` rows, or None if no row could be tested."""

    score: float | None
    chance: float | None
    case_count: int


def run_probes(
    embeddings: Embeddings, neighbour_count: int = 5, min_frequent_count: int = 10, seed: int = 0
) -> dict[str, dict[str, ProbeResult]]:
    """Return the results by probe name, then by frequency group."""
    graph, rules = embeddings.graph, embeddings.grammar.rules
    unit_vectors = normalize_rows(embeddings.vectors)
    groups = _group_by_frequency(embeddings.counts, min_frequent_count)
    features_by_probe: dict[str, Sequence[Collection]] = (
        # In the token graph every node has a distinct head, so nodes are related by parent.
        {"same_parent": [graph.parents(node) for node in range(len(graph))]}
        if embeddings.tokens
        else {"same_lhs": [[head] for head in graph.heads]}
    )
    features_by_probe["shared_rhs"] = [
        {symbol for rule_id in rule_ids for symbol in rules[rule_id].rhs}
        for rule_ids in graph.rule_ids_by_node
    ]
    results = {
        name: _probe_neighbours(unit_vectors, features, groups, neighbour_count, seed)
        for name, features in features_by_probe.items()
    }
    return results | {"edge": _probe_held_out_edges(unit_vectors, graph, groups, seed)}


def _group_by_frequency(counts: Sequence[int], min_frequent_count: int) -> dict[str, list[int]]:
    return {
        "all": list(range(len(counts))),
        "frequent": [row for row, count in enumerate(counts) if count >= min_frequent_count],
        "rare": [row for row, count in enumerate(counts) if 0 < count < min_frequent_count],
        "unused": [row for row, count in enumerate(counts) if not count],
    }


def _probe_neighbours(
    unit_vectors: np.ndarray,
    features: Sequence[Collection],
    groups: Mapping[str, list[int]],
    neighbour_count: int,
    seed: int,
) -> dict[str, ProbeResult]:
    """Measure the fraction of a row's nearest neighbours that have a feature in common with it."""
    row_lists: dict[object, list[int]] = {}
    for row, row_features in enumerate(features):
        for feature in row_features:
            row_lists.setdefault(feature, []).append(row)
    rows_by_feature = {feature: np.array(rows) for feature, rows in row_lists.items()}
    vectors = unit_vectors.astype(np.float32)

    def score_row(row: int, similarities: np.ndarray) -> tuple[float, float]:
        is_relevant = np.zeros(len(vectors), bool)
        for feature in features[row]:
            is_relevant[rows_by_feature[feature]] = True
        is_relevant[row], similarities[row] = False, -np.inf
        # The cutoff never exceeds the number of relevant rows, so 100% is always attainable.
        cutoff = min(neighbour_count, int(is_relevant.sum()))
        threshold = np.partition(similarities, -cutoff)[-cutoff]
        # Ties divide the remaining ranks equally. Relevant rows have adjacent ids, so any
        # tie-breaking order would favour them.
        is_above, is_tied = similarities > threshold + 1e-6, abs(similarities - threshold) <= 1e-6
        hits = is_relevant[is_above].sum() + (cutoff - is_above.sum()) * is_relevant[is_tied].mean()
        return hits / cutoff, is_relevant.sum() / (len(vectors) - 1)

    results = {}
    for name, rows in groups.items():
        rows = [row for row in rows if any(len(rows_by_feature[x]) > 1 for x in features[row])]
        rows = random.Random(seed).sample(rows, min(len(rows), _MAX_QUERIES))
        batches = (rows[start : start + 64] for start in range(0, len(rows), 64))
        scores = [x for batch in batches for x in map(score_row, batch, vectors[batch] @ vectors.T)]
        score, chance = (100 * np.mean(scores, axis=0)).tolist() if rows else (None, None)
        results[name] = ProbeResult(score, chance, len(rows))
    return results


def _probe_held_out_edges(
    unit_vectors: np.ndarray, graph: RelationGraph, groups: Mapping[str, list[int]], seed: int
) -> dict[str, ProbeResult]:
    """Fit a bilinear score on the edges within half of the rows, and test it on the other half.

    A trial has edges a -> b and c -> d, where a -> d and c -> b are not edges, and tests whether
    the true pairing scores higher. Each row is in both pairings, so its degree gives no advantage.
    """
    rng, row_count = random.Random(seed), len(unit_vectors)
    uses = [set(symbols) for symbols in graph.used_symbols]
    outcomes: dict[str, list[float]] = {name: [] for name in groups}
    tested_rows: dict[str, set[int]] = {name: set() for name in groups}
    for _ in range(_SPLIT_COUNT if row_count >= 8 else 0):
        train_rows = set(rng.sample(range(row_count), row_count // 2))
        parent_vectors = unit_vectors @ _fit_bilinear_form(unit_vectors, graph, train_rows)
        test_rows = set(range(row_count)) - train_rows
        parents = _filter_nodes(graph.nodes_by_used_symbol, test_rows)
        for name, rows in groups.items():
            children = _filter_nodes(graph.nodes_by_head, test_rows.intersection(rows))
            # Sampling a symbol first keeps the many rules of one open terminal from dominating.
            symbols = [symbol for symbol in children if symbol in parents]
            for _ in range(_TRIALS_PER_SPLIT if len(symbols) > 1 else 0):
                first, second = rng.sample(symbols, 2)
                a, b = rng.choice(parents[first]), rng.choice(children[first])
                c, d = rng.choice(parents[second]), rng.choice(children[second])
                if second not in uses[a] and first not in uses[c] and len({a, b, c, d}) == 4:
                    parent_difference = parent_vectors[a] - parent_vectors[c]
                    margin = parent_difference @ (unit_vectors[b] - unit_vectors[d])
                    outcomes[name].append(0.5 if abs(margin) < 1e-9 else float(margin > 0))
                    tested_rows[name] |= {b, d}
    return {
        name: ProbeResult(100 * float(np.mean(scores)), 50.0, len(tested_rows[name]))
        if scores
        else ProbeResult(None, None, 0)
        for name, scores in outcomes.items()
    }


def _filter_nodes(
    nodes_by_symbol: Mapping[str, Iterable[int]], allowed_nodes: set[int]
) -> dict[str, list[int]]:
    return {
        symbol: matches
        for symbol, nodes in nodes_by_symbol.items()
        if (matches := [node for node in nodes if node in allowed_nodes])
    }


def _fit_bilinear_form(
    unit_vectors: np.ndarray, graph: RelationGraph, train_rows: set[int]
) -> np.ndarray:
    """Ridge-regress the normalised adjacency on both endpoints' vectors, without listing edges."""
    rows = sorted(train_rows)
    centred = unit_vectors - unit_vectors[rows].mean(axis=0)
    parents = _filter_nodes(graph.nodes_by_used_symbol, train_rows)
    children = _filter_nodes(graph.nodes_by_head, train_rows)
    symbols = [symbol for symbol in parents if symbol in children]
    width = unit_vectors.shape[1]

    def pool_vectors(nodes: Mapping[str, list[int]]) -> np.ndarray:
        sums = [centred[nodes[x]].sum(axis=0) / len(nodes[x]) ** 0.5 for x in symbols]
        return np.reshape(sums, (-1, width))  # [symbols, D]

    gram = centred[rows].T @ centred[rows]
    inverse = np.linalg.inv(gram + (np.trace(gram) / width + 1e-12) * np.eye(width))
    return inverse @ pool_vectors(parents).T @ pool_vectors(children) @ inverse

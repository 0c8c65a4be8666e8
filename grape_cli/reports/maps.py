"""The data of t-SNE maps and training curves, for any renderer, and their HTML pages."""

import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grape_cli.core.errors import GrapeError, import_extra
from grape_cli.core.formatting import format_count
from grape_cli.embeddings.neighbours import normalize_rows
from grape_cli.embeddings.table import Embeddings
from grape_cli.reports.page import render_page
from grape_cli.storage.runs import Run

GENERATOR = "grape plot"
# Matplotlib's tab20 without its greys, the saturated colours first.
COLOURS = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22"),
    *("#17becf", "#aec7e8", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#c49c94", "#dbdb8d"),
)
DEFAULT_COLOUR = "#b8b8b8"


def is_plot(head: bytes) -> bool:
    """Look for `GENERATOR` in a PNG's text chunk, an SVG's creator or a page's meta element."""
    signatures = (f"Software\0{GENERATOR}", f"<dc:title>{GENERATOR}<", f'content="{GENERATOR}"')
    return any(signature.encode() in head[:2000] for signature in signatures)


@dataclass(frozen=True)
class EmbeddingMap:
    """The points are in descending order of labelling priority."""

    title: str
    ids: list[int]
    labels: list[str]
    # A point's colour key: a rule's left-hand symbol, or a token's most frequent parent.
    groups: list[str]
    counts: list[int]
    points: list[list[float]]


def build_map(
    title: str, embeddings: Embeddings, max_points: int, match: str = "", seed: int = 0
) -> EmbeddingMap:
    """Project up to `max_points` of the rows whose labels contain `match`, with t-SNE."""
    labels, counts, groups = embeddings.labels, embeddings.counts, _assign_groups(embeddings)
    rows_by_group: dict[str, list[int]] = {}
    for row in sorted(range(len(labels)), key=lambda row: -counts[row]):
        if match in labels[row]:
            rows_by_group.setdefault(groups[row], []).append(row)
    if not rows_by_group:
        raise GrapeError(f"no label in {title} contains {match!r}")
    # Round-robin over the groups, weighted by the logarithm of their size, so that the values of
    # one open terminal cannot fill the map.
    ranked_rows = sorted(
        (rank / math.log(1 + len(group_rows)), row)
        for group_rows in rows_by_group.values()
        for rank, row in enumerate(group_rows, 1)
    )
    rows = [row for _, row in ranked_rows[:max_points]]
    total = format_count(len(labels), "symbol" if embeddings.tokens else "rule")
    return EmbeddingMap(
        f"{title}: {f'{len(rows):,} of ' if len(rows) < len(labels) else ''}{total}",
        rows,
        [labels[row] for row in rows],
        [groups[row] for row in rows],
        [counts[row] for row in rows],
        _project_vectors(embeddings.vectors[rows], seed).round(4).tolist(),
    )


def _assign_groups(embeddings: Embeddings) -> list[str]:
    graph = embeddings.graph
    if not embeddings.tokens:
        return graph.heads
    parents = (graph.parents(node) or [node] for node in range(len(graph)))
    return [graph.heads[max(nodes, key=embeddings.counts.__getitem__)] for nodes in parents]


def _project_vectors(vectors: np.ndarray, seed: int) -> np.ndarray:
    unit_vectors = normalize_rows(vectors)
    row_count, width = unit_vectors.shape
    if row_count < 3 or width < 2 or np.ptp(unit_vectors, axis=0).max() < 1e-9:
        # t-SNE would divide by zero on this degenerate input.
        return np.stack([1 - unit_vectors @ unit_vectors[0], np.zeros(row_count)], axis=1)
    tsne = import_extra("sklearn.manifold", "plot").TSNE
    perplexity = min(30, max(1, (row_count - 1) / 4))
    return tsne(perplexity=perplexity, random_state=seed).fit_transform(unit_vectors).astype(float)


def build_palette(maps: Sequence[EmbeddingMap]) -> dict[str, str]:
    """Return the largest groups' colours, common to all `maps`. The rest use `DEFAULT_COLOUR`."""
    sizes = Counter(group for embedding_map in maps for group in embedding_map.groups)
    return {group: colour for (group, _), colour in zip(sizes.most_common(), COLOURS, strict=False)}


def render_map_page(maps: Sequence[EmbeddingMap], max_labels: int) -> str:
    data = {
        "maps": list(map(_serialize_map, maps)),
        "palette": list(build_palette(maps).items()),
        "grey": DEFAULT_COLOUR,
        "labels": max_labels,
    }
    return render_page("map.html", "plotly", GENERATOR, "Embeddings, by t-SNE", data)


def _serialize_map(embedding_map: EmbeddingMap) -> dict[str, Any]:
    return {
        "title": embedding_map.title,
        "ids": embedding_map.ids,
        "labels": embedding_map.labels,
        "groups": embedding_map.groups,
        "counts": embedding_map.counts,
        "points": embedding_map.points,
    }


@dataclass(frozen=True)
class Curve:
    name: str
    colour: str
    is_dashed: bool
    steps: list[int]
    values: list[float]
    # The index in `steps` of the best checkpoint, which the run kept.
    best_index: int | None


def build_curves(runs: Sequence[Run]) -> dict[str, list[Curve]]:
    """Return the curves of each chart, by the chart's title."""
    charts: dict[str, list[Curve]] = {}
    for run, colour in zip(runs, itertools.cycle(COLOURS)):
        history = run.read_history()
        if not history:
            raise GrapeError(f"{run.path} has no validation record to plot yet")
        best_step = max((record.step for record in history if record.best), default=None)
        for title, suffix, is_train, series in (
            ("Loss", " train", True, [(record.step, record.loss) for record in history]),
            ("Loss", " dev", False, [(record.step, record.dev_loss) for record in history]),
            ("Dev score", "", False, [(record.step, record.dev_score) for record in history]),
        ):
            values_by_step = {step: value for step, value in series if value is not None}
            steps = [step for step, value in values_by_step.items() if np.isfinite(value)]
            best_index = steps.index(best_step) if best_step in steps and not is_train else None
            values = [values_by_step[step] for step in steps]
            if steps:
                curve = Curve(f"{run.path}{suffix}", colour, is_train, steps, values, best_index)
                charts.setdefault(title, []).append(curve)
    return charts


def render_curves_page(charts: dict[str, list[Curve]]) -> str:
    data = [
        {"title": title, "curves": list(map(_serialize_curve, curves))}
        for title, curves in charts.items()
    ]
    return render_page("curves.html", "plotly", GENERATOR, "Training curves", data)


def _serialize_curve(curve: Curve) -> dict[str, Any]:
    return {
        "name": curve.name,
        "colour": curve.colour,
        "dashed": curve.is_dashed,
        "steps": curve.steps,
        "values": curve.values,
        "kept": curve.best_index,
    }


def render_coverage_page(points: Sequence[Mapping[str, float]]) -> str:
    return render_page("coverage.html", "plotly", GENERATOR, "Accuracy against coverage", points)

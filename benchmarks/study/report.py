"""The scores as Markdown tables, and as a plot against the training set size."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean, median, stdev
from typing import Any

from benchmarks.study.plan import (
    ABLATION_CONDITIONS,
    CONDITIONS,
    DATA_SIZE_CONDITIONS,
    SCORE_DECIMALS,
)
from grape_cli.core.errors import import_extra
from grape_cli.metrics.intervals import paired_interval

Row = Mapping[str, Any]
# The rows of one condition and embedding.
RowsBySeed = Mapping[int, Row]
_COMPARISON_HEADERS = ("Grape", "Lookup", "Difference", "Interval")
# Rounding the stored scores separates two equal differences by less than this.
_ROUNDING_TOLERANCE = 2 * 10**-SCORE_DECIMALS


def _select_rows(rows: Sequence[Row], condition_name: str, embedding: str) -> RowsBySeed:
    return {
        row["seed"]: row
        for row in rows
        if (row["condition"], row["embedding"]) == (condition_name, embedding)
    }


def _select_paired_rows(rows: Sequence[Row], condition_name: str) -> tuple[RowsBySeed, RowsBySeed]:
    return _select_rows(rows, condition_name, "grape"), _select_rows(rows, condition_name, "lookup")


def _compute_mean(rows: RowsBySeed, key: str) -> float:
    return fmean(row[key] for row in rows.values())


def _format_interval(scores: Sequence[float], baseline_scores: Sequence[float], digits: int) -> str:
    """Equal differences have no sample variance, so Student's interval is undefined for them."""
    differences = [a - b for a, b in zip(scores, baseline_scores, strict=True)]
    if max(differences) - min(differences) < _ROUNDING_TOLERANCE:
        return "undefined"
    low, high = paired_interval(scores, baseline_scores)
    return f"{low:+.{digits}f} to {high:+.{digits}f}"


def _format_comparison(
    rows: RowsBySeed, baseline_rows: RowsBySeed, key: str = "score", digits: int = 1
) -> list[str]:
    """Return both means, their difference and its paired interval, over the common seeds."""
    pairs = [(rows[seed][key], baseline_rows[seed][key]) for seed in rows if seed in baseline_rows]
    pairs = [pair for pair in pairs if None not in pair]
    if len(pairs) < 2:
        return [""] * len(_COMPARISON_HEADERS)
    scores, baseline_scores = zip(*pairs, strict=True)
    return [
        *(f"{fmean(x):.{digits}f} ± {stdev(x):.{digits}f}" for x in (scores, baseline_scores)),
        f"{fmean(scores) - fmean(baseline_scores):+.{digits}f}",
        _format_interval(scores, baseline_scores, digits),
    ]


def _format_table(headers: Sequence[str], body: Sequence[Sequence[object]]) -> str:
    lines = [headers, ["---", *["---:"] * (len(headers) - 1)], *body]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def format_tables(rows: Sequence[Row]) -> Iterator[str]:
    """Yield the tables of docs/comparison.md, for the conditions with at least two seeds."""
    measured_names = {name for name in CONDITIONS if len(_select_rows(rows, name, "grape")) > 1}
    score_body, rare_body = [], []
    for name in (*DATA_SIZE_CONDITIONS, "atis-unmasked"):
        if name in measured_names:
            grape, lookup = _select_paired_rows(rows, name)
            minutes = median(row["seconds"] for row in grape.values()) / 60
            budget_cells = len(grape), CONDITIONS[name].settings["epochs"], f"{minutes:.1f}"
            score_body.append([f"`{name}`", *budget_cells, *_format_comparison(grape, lookup)])
            rare_count = round(_compute_mean(grape, "rare_examples"))
            if rare_count and name in DATA_SIZE_CONDITIONS:
                rare_cells = _format_comparison(grape, lookup, "rare")
                rare_body.append([f"`{name}`", rare_count, *rare_cells])
    yield _format_table(
        ["Condition", "Seeds", "Epochs", "Minutes", *_COMPARISON_HEADERS], score_body
    )
    yield _format_table(["Condition", "Programs", *_COMPARISON_HEADERS], rare_body)
    if "atis-added" in measured_names:
        grape, lookup = _select_paired_rows(rows, "atis-added")
        titles = {"top1": "The rule is first", "top5": "It is in the top 5", "score": "ExeAcc"}
        body = [[title, *_format_comparison(grape, lookup, key)] for key, title in titles.items()]
        yield _format_table(["Measure", *_COMPARISON_HEADERS], body)
    if "atis-unmasked" in measured_names:
        grape, lookup = _select_paired_rows(rows, "atis-unmasked")
        body = [
            [f"Top {k}", *_format_comparison(grape, lookup, f"grammar_error_top{k}", 2)]
            for k in (1, 3, 5)
        ]
        yield _format_table(["An illegal rule in the", *_COMPARISON_HEADERS], body)
    if "atis-tenth-dev" in measured_names:
        baseline, lookup = _select_paired_rows(rows, "atis-tenth-dev")
        ablations = {
            name: _select_rows(rows, name, "grape")
            for name in ABLATION_CONDITIONS
            if name in measured_names
        }
        body = [["None", _format_comparison(baseline, baseline)[0], "", ""]]
        for name, ablation_rows in (ablations | {"embedding=lookup": lookup}).items():
            score, _, difference, interval = _format_comparison(ablation_rows, baseline)
            body.append([f"`{name}`", score, difference, interval])
        yield _format_table(["Change", "Dev ExeAcc", *_COMPARISON_HEADERS[2:]], body)
    titles = {"atis-tenth-dev": "Random weights", "atis-tenth-pretrained": "Programs alone"}
    if measured_names >= titles.keys():
        body = [
            [title, *_format_comparison(*_select_paired_rows(rows, name))]
            for name, title in titles.items()
        ]
        yield _format_table(["Start", *_COMPARISON_HEADERS], body)


def plot_learning_curves(rows: Sequence[Row], path: Path) -> None:
    """Plot each dataset that has several training set sizes: the means, and a point per seed."""
    conditions = DATA_SIZE_CONDITIONS
    datasets = dict.fromkeys(x.dataset for x in conditions.values() if x.train_fraction < 1)
    figure = import_extra("matplotlib.figure", "plot").Figure(
        figsize=(3.4 * len(datasets), 3.2), dpi=110, layout="constrained"
    )
    for axes, dataset in zip(figure.subplots(1, len(datasets)), datasets, strict=True):
        names = [name for name, condition in conditions.items() if condition.dataset == dataset]
        names.sort(key=lambda name: conditions[name].train_fraction)
        for embedding, colour, line_style in ("grape", "C4", "-"), ("lookup", "C7", "--"):
            groups = [group for name in names if (group := _select_rows(rows, name, embedding))]
            pair_counts = [round(_compute_mean(group, "pairs")) for group in groups]
            mean_scores = [_compute_mean(group, "score") for group in groups]
            axes.plot(pair_counts, mean_scores, colour + line_style, label=embedding)
            runs = [row for group in groups for row in group.values()]
            axes.scatter([x["pairs"] for x in runs], [x["score"] for x in runs], 8, colour)
        axes.set(title=dataset, xscale="log", xlabel="Training pairs", ylabel="Test score")
        axes.set_xticks(pair_counts, [f"{count:,}" for count in pair_counts])
        axes.minorticks_off()
    figure.axes[0].legend()
    figure.savefig(path)

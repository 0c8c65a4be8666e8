"""Turn off each of seven settings in turn, and score the result on dev data.

python -m benchmarks.ablation [--scores FILE]

Runs that the scores file already has are skipped. docs/training.md shows the table.
"""

import argparse
import contextlib
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

import grape_cli as grape
from benchmarks.study.plan import ATIS_SETTINGS

SEEDS = (0, 1)
# The baseline enables all seven, whatever the defaults and a dataset's config file say.
BASELINE_SETTINGS = {
    "reverse": 0.25,
    "rerank": 0.15,
    "cues": True,
    "swap_values": 0.4,
    "validations": 1,
}
DATASETS: dict[str, dict[str, Any]] = {
    "atis": ATIS_SETTINGS | {"train_share": 0.1, "epochs": 24, "validations": 1},
    "geo": {"holdout": 0.5, "epochs": 30},
    "demo": {"train_share": 0.05, "steps": 400},
    "django": {"train_share": 0.05, "steps": 400, "min_word_count": 3},
}
BASELINE = "defaults"
ABLATIONS: dict[str, dict[str, Any]] = {
    BASELINE: {},
    **{name: {name: 0} for name in ("grafts", "swap_values", "rerank", "reverse")},
    **{name: {name: False} for name in ("cues", "shortcut", "coverage")},
}
# ATIS and Geo copy no value of several words, so Django measures `swap_values` in their place.
SKIPPED = {
    ("atis", "swap_values"),
    ("geo", "swap_values"),
    *(("django", name) for name in ABLATIONS if name not in (BASELINE, "swap_values")),
}


def read_scores(path: Path) -> dict[tuple[str, str, int], float]:
    rows = map(json.loads, path.read_text().splitlines()) if path.exists() else ()
    return {(row["dataset"], row["ablation"], row["seed"]): row["score"] for row in rows}


def measure_dev_score(dataset: str, ablation: str, seed: int) -> float:
    settings = BASELINE_SETTINGS | DATASETS[dataset] | ABLATIONS[ablation] | {"seed": seed}
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        model = grape.train(dataset=dataset, settings=settings, device="cpu")
        return grape.evaluate(model, "dev")["score"]


def format_table(scores: dict[tuple[str, str, int], float]) -> str:
    """The baseline's mean score, then each ablation's mean difference from it."""

    def format_cell(dataset: str, ablation: str) -> str:
        if (dataset, ablation) in SKIPPED:
            return ""
        mean, baseline_mean = (
            statistics.fmean(scores[dataset, name, seed] for seed in SEEDS)
            for name in (ablation, BASELINE)
        )
        return f"{mean:.1f}" if ablation == BASELINE else f"{mean - baseline_mean:+.1f}"

    rows = [["Turned off", *(f"`{name}`" for name in DATASETS)], ["---", *["---:"] * len(DATASETS)]]
    for ablation in ABLATIONS:
        title = "Nothing" if ablation == BASELINE else f"`{ablation}`"
        rows.append([title, *(format_cell(dataset, ablation) for dataset in DATASETS)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scores", type=Path, default=Path(__file__).with_suffix(".jsonl"))
    scores_path = parser.parse_args().scores
    for seed in SEEDS:
        for dataset in DATASETS:
            for ablation in ABLATIONS:
                is_measured = (dataset, ablation, seed) in read_scores(scores_path)
                if is_measured or (dataset, ablation) in SKIPPED:
                    continue
                score = round(measure_dev_score(dataset, ablation, seed), 3)
                row = {"dataset": dataset, "ablation": ablation, "seed": seed, "score": score}
                with scores_path.open("a") as file:
                    print(json.dumps(row), file=file)
    print(format_table(read_scores(scores_path)))


if __name__ == "__main__":
    main()

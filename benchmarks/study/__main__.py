"""Measure the seeds of each CONDITION that are not in the scores file, then print the tables.

python -m benchmarks.study [CONDITION]... [--scores FILE] [--plot FILE.png]
"""

__lazy_modules__ = ["benchmarks.study.measurement"]

import argparse
import json
from pathlib import Path
from typing import Any

from benchmarks.study.measurement import measure_condition
from benchmarks.study.plan import CONDITIONS
from benchmarks.study.report import format_tables, plot_learning_curves


def read_scores(path: Path) -> list[dict[str, Any]]:
    return [*map(json.loads, path.read_text().splitlines())] if path.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("conditions", nargs="*", help="Names from plan.py, or 'all'.")
    parser.add_argument("--scores", type=Path, default=Path(__file__).with_name("scores.jsonl"))
    parser.add_argument("--runs", type=Path, default=Path("runs/study"))
    parser.add_argument("--seed", type=int, help="Only this seed, for one process per seed.")
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    names = list(CONDITIONS) if options.conditions == ["all"] else options.conditions
    if unknown_names := [name for name in names if name not in CONDITIONS]:
        parser.error(
            f"unknown condition {unknown_names[0]!r}; expected one of {', '.join(CONDITIONS)}"
        )

    for name in names:
        measured_seeds = {x["seed"] for x in read_scores(options.scores) if x["condition"] == name}
        for seed in range(CONDITIONS[name].seed_count):
            if seed not in measured_seeds and options.seed in (None, seed):
                new_rows = measure_condition(CONDITIONS[name], seed, options.runs)
                lines = "".join(json.dumps({"condition": name, **row}) + "\n" for row in new_rows)
                with options.scores.open("a") as file:
                    file.write(lines)
                print(lines, end="", flush=True)

    rows = read_scores(options.scores)
    print(*format_tables(rows), sep="\n\n")
    if options.plot:
        plot_learning_curves(rows, options.plot)


if __name__ == "__main__":
    main()

"""The text that `grape evaluate` prints."""

import math
from typing import Any

from grape_cli.metrics import METRICS

# The points of the coverage curve that the report shows, in percent.
_SHOWN_COVERAGES = (25, 50, 75)


def format_evaluation(summary: dict[str, Any]) -> list[str]:
    unparsed = f", {summary['unparsed']:,} of which do not parse" if summary["unparsed"] else ""
    rows = [(summary["titles"].get(key, key), f"{x:.2f}") for key, x in summary["metrics"].items()]
    if "interval" in summary:
        accuracy = "{:.2f}  (95% interval {:.1f} to {:.1f})".format(
            summary["accuracy"], *summary["interval"]
        )
        if math.isclose(summary["accuracy"], summary["score"]):
            rows[0] = (rows[0][0], accuracy)
        else:
            is_built_in = next(iter(summary["metrics"])) in {x.key for x in METRICS.values()}
            rows.append(("Exact match" if is_built_in else "Full credit", accuracy))
        for key, title in ("unseen", "Not in train"), ("rare", "With a rare rule"):
            if summary[key]["examples"]:
                rows.append(
                    (title, "{accuracy:.2f}  ({examples:,} examples)".format(**summary[key]))
                )
    if "answered" in summary:
        rows += _list_confidence_rows(summary)
    title_width = max(len(title) for title, _ in rows)
    return [
        f"{summary['split']}: {summary['examples']:,} examples{unparsed}",
        *(f"  {title:<{title_width}}  {value}" for title, value in rows),
    ]


def _list_confidence_rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
    answered = summary["answered"]
    rows = {
        "Answered": "{coverage:.2f}%  (confidence {min_confidence:g} or more)".format(**answered)
    }
    if answered["examples"]:
        rows["Accuracy when answered"] = f"{answered['accuracy']:.2f}"
    for coverage in _SHOWN_COVERAGES:
        point = next(x for x in summary["coverage_curve"] if x["coverage"] >= coverage)
        title = f"Most confident {point['coverage']:.0f}%"
        rows[title] = "{accuracy:.2f}  (confidence {min_confidence:.3f} or more)".format(**point)
    rows["Calibration error"] = f"{summary['calibration_error']:.3f}"
    return list(rows.items())

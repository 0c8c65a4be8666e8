"""Checks that would otherwise fail, or mislead, only after training."""

import logging
from collections.abc import Mapping

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.data.examples import DatasetSpec, Split
from grape_cli.data.parsing import format_parse_failures, parse_examples
from grape_cli.inference.answers import find_text_error
from grape_cli.metrics import Metric, score
from grape_cli.storage.runs import Run

_METRIC_SAMPLE_SIZE = 20

_logger = logging.getLogger("grape")


def check_splits(spec: DatasetSpec, splits: Mapping[str, Split]) -> None:
    """Refuse a user's split that cannot be used at all, and report the rows that count as wrong."""
    if spec.benchmark or spec.kind not in ("pairs", "programs"):
        return
    for name, examples in splits.items():
        if spec.kind == "pairs" and not any(example.text.strip() for example in examples):
            raise GrapeError(
                f"every text of the {name} data is empty, from {examples[0].origin}. "
                "For programs without text, use --programs."
            )
        if name == "train":
            continue
        results = zip(examples, parse_examples(spec.language, examples), strict=True)
        if unparsed := [example for example, x in results if isinstance(x, ParseError)]:
            failures = format_parse_failures(spec.language, unparsed)
            if len(unparsed) == len(examples):
                raise GrapeError(f"none of the {len(examples):,} {name} programs parses:{failures}")
            _logger.warning(
                f"{len(unparsed):,} of {len(examples):,} {name} programs do not parse and count as "
                f"wrong:{failures}"
            )
    for error in filter(None, (find_text_error(spec, x) for x in splits.get("test", ()))):
        _logger.warning(f"{error}. It will count as wrong.")


def require_same_metric(run: Run, metric: Metric | None) -> None:
    """Dev scores under different metrics cannot be compared."""
    if (stored_name := run.manifest.checkpoint_metric) != (metric and metric.key):
        option = f"with --metric {stored_name}" if stored_name else "without --metric"
        raise GrapeError(f"{run.path} began {option}, and can only continue {option}")


def check_metric(spec: DatasetSpec, metric: Metric, dev: Split) -> None:
    """A metric that rejects even the reference programs would give every checkpoint the score 0."""
    if spec.kind not in ("pairs", "naming"):
        raise GrapeError("--metric needs predictions, which a run without text does not make")
    if not dev:
        _logger.warning("There is no dev data, so --metric cannot choose a checkpoint. Add --dev.")
        return
    sample = dev[:_METRIC_SAMPLE_SIZE]
    if not any(score([metric], [x.program for x in sample], sample, spec.language).credits):
        _logger.warning(
            f"--metric {metric.key} gives 0 to each of {len(sample)} dev programs against itself."
        )

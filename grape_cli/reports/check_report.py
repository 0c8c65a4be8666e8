"""The output of `grape check`, as text and as JSON."""

from collections.abc import Iterator
from typing import Any

from grape_cli.core.formatting import format_count
from grape_cli.data.failures import MIN_GROUP_SIZE, FailureGroup, group_failures
from grape_cli.data.validation import (
    CopyStatistics,
    LengthStatistics,
    SplitReport,
    ValidationReport,
)

_MAX_SHOWN_RULES = 10
_SUBSET_SUFFIX = " (a subset of another split, where its examples and failures are counted)"


def format_report_lines(report: ValidationReport, show_all: bool) -> Iterator[str]:
    """Failures with one cause take one line, and lists are truncated, unless `show_all` is set."""
    for cause, failures in _group_report_failures(report):
        is_grouped = len(failures) >= MIN_GROUP_SIZE
        if is_grouped:
            yield f"{len(failures):,} rows: {cause} (first: {failures[0].origin})"
        shown_failures = failures[:1] if is_grouped and not show_all else failures
        yield from ("  " * is_grouped + failure.message for failure in shown_failures)
        if hidden_count := len(failures) - len(shown_failures):
            yield f"  and {hidden_count:,} more (--all lists them)"
    if report.failure_count:
        yield ""
    for name, split in report.splits.items():
        suffix = _SUBSET_SUFFIX if split.is_subset else ""
        yield f"{name}: {format_count(split.example_count, 'example')}{suffix}"
        yield from (f"  {title:<26}{value}" for title, value in _format_statistics(split, show_all))
    unused_labels = report.unused_rule_labels
    if rule_count := report.usable_rule_count:
        coverage = f"{rule_count - len(unused_labels):,} of {format_count(rule_count, 'rule')}"
        yield from ("", f"Train uses {coverage}.{' Unused:' if unused_labels else ''}")
    shown_labels = unused_labels if show_all else unused_labels[:_MAX_SHOWN_RULES]
    yield from (f"  {label}" for label in shown_labels)
    if hidden_count := len(unused_labels) - len(shown_labels):
        yield f"  and {hidden_count:,} more (--all lists them)"
    if report.suggestions:
        yield from ("", "Write pairs next for programs like these, which have unused rules:")
    for suggestion in report.suggestions:
        yield from (f"  {line}" for line in suggestion.program.rstrip().split("\n"))
    yield ""
    yield f"{format_count(report.example_count, 'example')}, {report.failure_count:,} failed"


def _group_report_failures(report: ValidationReport) -> list[FailureGroup]:
    return group_failures(x for split in report.splits.values() for x in split.failures)


def _format_statistics(split: SplitReport, show_all: bool) -> Iterator[tuple[str, str]]:
    for title, errors in (
        ("do not parse", split.parse_errors),
        ("change when printed", split.round_trip_errors),
        ("text too long", split.text_length_errors),
    ):
        if errors:
            yield title, f"{len(errors):,}"
    if split.has_swapped_columns:
        yield "columns look swapped", "the texts parse; put the program second, or add a header"
    for title, lengths in (
        ("words in a text", split.text_lengths),
        ("steps in a program", split.derivation_lengths),
    ):
        if lengths:
            origin = f" ({lengths.maximum_origin})" if lengths.maximum_origin else ""
            percentiles = f"median {lengths.median:,}, 99% within {lengths.p99:,}"
            yield title, f"{percentiles}, longest {lengths.maximum:,}{origin}"
    if split.copying and (values := split.copying.uncopyable_values):
        shown = [
            f"{value[:40]!r} at {origin}" for origin, value in values[: None if show_all else 2]
        ]
        shown += ["..."] * (len(shown) < len(values))
        share = f"{len(values):,} of {split.copying.value_count:,}"
        yield "values not in their text", f"{share} ({', '.join(shown)})"
    if split.train_overlap:
        counts = (format_count(count, part) for part, count in split.train_overlap.items())
        yield "also in train", ", ".join(counts)
    if split.unseen_rule_example_count:
        yield "need a rule not in train", f"{split.unseen_rule_example_count:,}"
    for title, prefix, origins in (
        ("empty text", "", split.empty_text_origins),
        ("same text, other program", "", split.contradictory_origins),
        ("ambiguous", "at least ", split.ambiguous_origins),
    ):
        if origins:
            shown_origins = origins if show_all or len(origins) <= 2 else [*origins[:2], "..."]
            yield title, f"{prefix}{len(origins):,} ({', '.join(shown_origins)})"


def serialize_report(report: ValidationReport) -> dict[str, Any]:
    return {
        "examples": report.example_count,
        "failed": report.failure_count,
        "causes": [
            {"cause": cause, "count": len(failures), "first": failures[0].origin}
            for cause, failures in _group_report_failures(report)
        ],
        "splits": {name: _serialize_split(split) for name, split in report.splits.items()},
        "rules": report.usable_rule_count,
        "unused_rules": report.unused_rule_labels,
        "suggestions": [{"rule": x.rule, "program": x.program} for x in report.suggestions],
    }


def _serialize_split(split: SplitReport) -> dict[str, Any]:
    return {
        "examples": split.example_count,
        "unparsed": [x.message for x in split.parse_errors],
        "not_round_trip": [x.message for x in split.round_trip_errors],
        "too_long": [x.message for x in split.text_length_errors],
        "empty_text": split.empty_text_origins,
        "contradictory": split.contradictory_origins,
        "ambiguous": split.ambiguous_origins,
        "words": split.text_lengths and _serialize_lengths(split.text_lengths),
        "steps": split.derivation_lengths and _serialize_lengths(split.derivation_lengths),
        "overlap": split.train_overlap,
        "unseen_rules": split.unseen_rule_example_count,
        "swapped": split.has_swapped_columns,
        "copying": split.copying and _serialize_copying(split.copying),
    }


def _serialize_copying(copying: CopyStatistics) -> dict[str, Any]:
    return {
        "values": copying.value_count,
        "uncopyable": [{"where": origin, "value": x} for origin, x in copying.uncopyable_values],
    }


def _serialize_lengths(lengths: LengthStatistics) -> dict[str, Any]:
    return {
        "median": lengths.median,
        "p99": lengths.p99,
        "longest": lengths.maximum,
        "where": lengths.maximum_origin,
    }

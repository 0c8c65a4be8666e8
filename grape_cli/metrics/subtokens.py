"""Sub-token precision, recall and F1 for method names, as defined by code2seq."""

from collections.abc import Sequence

from grape_cli.core.tokenization import split_name


def compute_subtoken_score(
    key: str, predictions: Sequence[str], references: Sequence[str]
) -> float:
    """Return the micro-averaged metric `key`. Counts of repeated sub-tokens are not clipped."""
    true_positives = false_positives = false_negatives = 0
    for prediction, reference in zip(predictions, references, strict=True):
        predicted, expected = split_name(prediction), split_name(reference)
        if "".join(predicted) == "".join(expected):
            true_positives += len(expected)
            continue
        match_count = sum(subtoken in expected for subtoken in predicted)
        true_positives += match_count
        false_positives += len(predicted) - match_count
        false_negatives += sum(subtoken not in predicted for subtoken in expected)
    error_count = {
        "precision": false_positives,
        "recall": false_negatives,
        "f1": (false_positives + false_negatives) / 2,
    }[key]
    return true_positives / (true_positives + error_count) if true_positives else 0.0

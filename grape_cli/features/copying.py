"""Copying values from texts: the transforms that it needs, and the values that it misses."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from grape_cli.core.sampling import sample_by_stride
from grape_cli.features.conventions import fit_conventions, list_values
from grape_cli.features.normalization import TextTokenizer
from grape_cli.features.text import CASE_TRANSFORMS, MAX_COPY_LENGTH, CopyMatch, CopyTransform, Text
from grape_cli.features.value_checks import has_lost_value
from grape_cli.grammar.derivation import Derivation
from grape_cli.languages import Language

__all__ = [
    "CASE_TRANSFORMS",
    "MAX_COPY_LENGTH",
    "CopyMatch",
    "CopyTransform",
    "Text",
    "UncopyableValues",
    "choose_copy_transforms",
    "count_uncopyable_values",
    "has_lost_value",
]

_MAX_TRANSFORM_COUNT = 16
_TRANSFORM_SAMPLE_SIZE = 10_000


class UncopyableValues(NamedTuple):
    # The number of terminal values in all programs. One that a program repeats counts once.
    value_count: int
    # The pair's index, the terminal and the value of each that its text does not contain.
    uncopyable: list[tuple[int, str, str]]


def choose_copy_transforms(occurrences: Iterable[tuple[Text, str]]) -> list[CopyTransform]:
    """Cover the values by greedy set cover, omitting transforms rare enough to be spurious."""
    uncovered = [list(dict.fromkeys(text.find_transforms(value))) for text, value in occurrences]
    min_count = max(2, len(uncovered) // 1000)
    transforms = [CopyTransform()]
    while uncovered := [x for x in uncovered if x and transforms[-1] not in x]:
        ((transform, count),) = Counter(x for options in uncovered for x in options).most_common(1)
        if count < min(min_count, len(uncovered)) or len(transforms) == _MAX_TRANSFORM_COUNT:
            break
        transforms.append(transform)
    return transforms


def count_uncopyable_values(
    language: Language, pairs: Sequence[tuple[str, Derivation]]
) -> UncopyableValues:
    """Find the values that a run on these (text, derivation) pairs could not copy from their text.

    Training gives each a rule, so the model can repeat it but cannot produce a new value like it.
    """
    plain_pairs = [(Text(raw), derivation) for raw, derivation in pairs]
    tokenizer = TextTokenizer(language, fit_conventions(language, plain_pairs))
    occurrences = [
        (index, text, terminal, value)
        for index, (raw, derivation) in enumerate(pairs)
        for text in [tokenizer.tokenize_text(raw, derivation)]
        for terminal, value in list_values(language, derivation)
    ]
    sample = sample_by_stride(occurrences, _TRANSFORM_SAMPLE_SIZE)
    transforms = choose_copy_transforms((text, value) for _, text, _, value in sample)
    uncopyable = [
        (index, terminal, value)
        for index, text, terminal, value in occurrences
        if not text.find_copies(value, transforms)
    ]
    return UncopyableValues(len(occurrences), uncopyable)

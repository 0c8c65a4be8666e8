"""Deriving the train and dev splits, and identifying data by its content."""

import hashlib
import random
from collections.abc import Mapping, Sequence
from json.encoder import encode_basestring_ascii as quote_json

import numpy as np

from grape_cli.configs.settings import Settings
from grape_cli.data.examples import Example, Split
from grape_cli.data.readers.methods import MethodExamples
from grape_cli.grammar.rules import Grammar

_MAX_HOLDOUT_SIZE = 1000


def select_examples(examples: Split, indices: Sequence[int]) -> Split:
    if isinstance(examples, MethodExamples):
        return examples[np.array(indices, dtype=np.int64)]
    return [examples[index] for index in indices]


def split_holdout(example_count: int, fraction: float) -> tuple[list[int], list[int]]:
    """Return the train and dev indices. They ignore the run's seed, so that runs are comparable."""
    dev_size = min(int(example_count * fraction), _MAX_HOLDOUT_SIZE)
    dev_indices = set(random.Random(0).sample(range(example_count), dev_size))
    train_indices = [index for index in range(example_count) if index not in dev_indices]
    return train_indices, sorted(dev_indices)


def sample_subset(example_count: int, fraction: float, seed: int) -> list[int]:
    """For one seed, a smaller fraction's indices are a subset of a larger one's."""
    order = random.Random(seed).sample(range(example_count), example_count)
    return sorted(order[: max(1, round(example_count * fraction))])


def derive_training_splits(train: Split, has_dev: bool, settings: Settings) -> dict[str, Split]:
    """Return the "train" split that a run uses, and a held-out "dev" split unless `has_dev`."""
    splits = {"train": train}
    if not has_dev:
        train_indices, dev_indices = split_holdout(len(train), settings.holdout)
        splits = {
            "train": select_examples(train, train_indices),
            "dev": select_examples(train, dev_indices),
        }
    if settings.train_fraction < 1:
        indices = sample_subset(len(splits["train"]), settings.train_fraction, settings.seed)
        splits["train"] = select_examples(splits["train"], indices)
    return splits


# Stored runs contain the output of the next three functions, so it must not change.


def hash_pair(example: Example) -> str:
    # This equals `json.dumps` of a list of the two, and is several times faster.
    content = f"[{quote_json(example.text.strip())}, {quote_json(example.program.strip())}]"
    return hashlib.blake2b(content.encode(), digest_size=8).hexdigest()


def hash_split(examples: Split) -> str:
    """Hash the examples, so that a file's line endings, quoting and format do not count."""
    return hashlib.sha256(_join_pair_hashes(examples)).hexdigest()


def hash_dataset(grammar: Grammar, splits: Mapping[str, Split]) -> tuple[str, dict[str, str]]:
    """Return the fingerprint of `grammar` and `splits` together, and each split's `hash_split`."""
    digest, checksums = hashlib.sha256(grammar.hash.encode()), {}
    for name, examples in sorted(splits.items()):
        pair_hashes = _join_pair_hashes(examples)
        digest.update(f"{name} ".encode() + pair_hashes)
        checksums[name] = hashlib.sha256(pair_hashes).hexdigest()
    return digest.hexdigest(), checksums


def _join_pair_hashes(examples: Split) -> bytes:
    return " ".join(map(hash_pair, examples)).encode()

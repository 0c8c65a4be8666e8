"""Fit the link reranker's weights on several tasks, and score each with the others' weights.

python -m benchmarks.link_weights DIRECTORY... [--train train-32.tsv]

Each directory has grammar.lark, the training pairs and dev.tsv. The printed weights are those of
`LINK_FEATURE_WEIGHTS` in grape_cli/inference/reranking.py.
"""

import argparse
import contextlib
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch.nn.utils.rnn import pad_sequence

import grape_cli as grape
from grape_cli.data.readers.pairs import read_pairs
from grape_cli.features.link_scores import FEATURE_NAMES
from grape_cli.inference.beam import SearchOptions
from grape_cli.inference.reranking import compute_link_features
from grape_cli.inference.search import BeamSearch

L2_WEIGHT = 1e-3


class CandidateList(NamedTuple):
    # [candidates, 1 + features]: the log-probability comes first.
    features: np.ndarray
    is_correct: np.ndarray


@torch.no_grad()
def collect_candidates(model: grape.Model, dev_path: Path) -> list[CandidateList]:
    search, width, results = BeamSearch(model.task, model.network), model.run.settings.beam, []
    options = SearchOptions(width, width, model.run.settings.margin, 0, 0, lambda program: True)
    for example in read_pairs(dev_path):
        inputs = model.task.encode_inputs([example])
        (candidates,) = search.find_candidates(inputs, options)
        (features,) = compute_link_features(search, [(inputs[0], candidates)])
        expected = model.language.parse(example.program)
        results.append(
            CandidateList(
                np.column_stack([[x.log_prob for x in candidates], features]),
                np.array([x.derivation == expected for x in candidates], bool),
            )
        )
    return results


def fit_weights(lists: Sequence[CandidateList]) -> np.ndarray:
    """Maximize the likelihood of the correct candidates. The log-probability's weight becomes 1."""
    usable = [x for x in lists if x.is_correct.any()]
    features, is_correct, mask = (
        pad_sequence([torch.from_numpy(array) for array in arrays], batch_first=True)
        for arrays in zip(*((*x, np.ones_like(x.is_correct)) for x in usable), strict=True)
    )
    weights = torch.zeros(features.shape[2], dtype=features.dtype, requires_grad=True)
    optimizer = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def compute_loss() -> torch.Tensor:
        optimizer.zero_grad()
        log_probs = (features @ weights).where(mask, -1e9).log_softmax(1)
        loss = L2_WEIGHT * weights @ weights - log_probs.where(is_correct, -1e9).logsumexp(1).mean()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    return (weights / weights[0]).detach().numpy()


def compute_accuracy(lists: Sequence[CandidateList], weights: np.ndarray) -> float:
    correct = [x.is_correct[(x.features @ weights).argmax()] for x in lists if len(x.is_correct)]
    return 100 * sum(correct) / len(lists)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=lambda x: Path(x).resolve(), nargs="+")
    parser.add_argument("--train", default="train-32.tsv")
    arguments, tasks = parser.parse_args(), {}
    for path in arguments.directories:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            model = grape.train(grammar=path / "grammar.lark", train=path / arguments.train)
            tasks[path] = collect_candidates(model, path / "dev.tsv")
    for path, lists in tasks.items() if len(tasks) > 1 else ():
        weights = fit_weights([x for other in tasks.keys() - {path} for x in tasks[other]])
        before, after = (compute_accuracy(lists, x) for x in (np.eye(len(weights))[0], weights))
        print(f"{path.name}: exact match {before:.1f}, reranked {after:.1f}")
    weights = fit_weights([x for lists in tasks.values() for x in lists])
    print(dict(zip(FEATURE_NAMES, weights[1:].round(2).tolist(), strict=True)))


if __name__ == "__main__":
    main()

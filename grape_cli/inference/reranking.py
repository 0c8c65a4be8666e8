"""Reordering the candidates of a search: weighted scores, and selection rules on top of them."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch

from grape_cli.configs.settings import Settings
from grape_cli.features.alignment.ibm1 import score_alignment
from grape_cli.features.batching import split_batches
from grape_cli.inference.beam import Candidate, add_log_probs
from grape_cli.inference.search import BeamSearch
from grape_cli.languages.methods.names import compute_expected_f1
from grape_cli.metrics import dfa
from grape_cli.tasks.base import ModelInput

# Inputs with their candidates. A reranker returns a score for each candidate, in order.
CandidateGroups = Sequence[tuple[ModelInput, list[Candidate]]]
# By `link_scores.FEATURE_NAMES`, in nats. benchmarks/link_weights.py fits them.
LINK_FEATURE_WEIGHTS = (
    *(-3.42, -1.51, -1.8, 0.21, 0.34, -0.61),
    *(-0.62, -0.87, -1.02, -0.69, 1.77, 1.26, 1.62),
)


class Prediction(NamedTuple):
    program: str
    log_prob: float


class Reranker(NamedTuple):
    get_weight: Callable[[Settings], float]
    score_candidates: Callable[[BeamSearch, CandidateGroups], list[float]]
    # How far behind the best, in nats, a candidate can be and still come first.
    margin: float = 4.0


def _score_length(_: BeamSearch, groups: CandidateGroups) -> list[float]:
    return [candidate.step_count for _, candidates in groups for candidate in candidates]


def _score_reconstruction(search: BeamSearch, groups: CandidateGroups) -> list[float]:
    """The log-probability of the text given each candidate, averaged over the ensemble."""
    network = search.network
    items = [
        next(search.task.featurizer.encode_derivation(text, rows, candidate.derivation))
        for (text, rows), candidates in groups
        for candidate in candidates
    ]
    sizes = np.array([len(item.words) + len(item.steps) for item in items])
    scores = np.zeros(len(items))
    for indices in split_batches(np.argsort(sizes).tolist(), sizes, 128, 2**13):
        batch = network.primary.collate_examples([items[index] for index in indices])
        member_scores = [
            member.score_reconstruction(batch, tables)
            for member, tables in zip(network.members, search.tables, strict=True)
        ]
        scores[indices] = torch.stack(member_scores).mean(0).tolist()
    return scores.tolist()


def _score_alignment(search: BeamSearch, groups: CandidateGroups) -> list[float]:
    table = search.vocabulary.translation_table
    return [
        score
        for (text, _), candidates in groups
        for score in score_alignment(table, text, [x.derivation for x in candidates])
    ]


def compute_link_features(search: BeamSearch, groups: CandidateGroups) -> list[np.ndarray]:
    """Return [candidates, features] for each group."""
    return [
        search.link_scorer.compute_features(text, [x.derivation for x in candidates])
        for (text, _), candidates in groups
    ]


def _score_links(search: BeamSearch, groups: CandidateGroups) -> list[float]:
    return [
        x
        for features in compute_link_features(search, groups)
        for x in features @ LINK_FEATURE_WEIGHTS
    ]


RERANKERS = {
    "links": Reranker(lambda settings: settings.link_weight * settings.linking, _score_links, 10.0),
    "length": Reranker(lambda settings: settings.length_bonus, _score_length),
    "reconstruction": Reranker(
        lambda settings: settings.reconstruction_weight, _score_reconstruction
    ),
    "alignment": Reranker(lambda settings: settings.alignment_weight, _score_alignment),
}


def get_reranker_weights(search: BeamSearch) -> dict[str, float]:
    """Return the weight of each reranker that applies, by name."""
    weights = {name: x.get_weight(search.network.settings) for name, x in RERANKERS.items()}
    if not search.vocabulary.translation_table:
        del weights["alignment"]
    return {name: weight for name, weight in weights.items() if weight}


def rerank_candidates(search: BeamSearch, groups: CandidateGroups) -> list[list[Prediction]]:
    """Sort each input's candidates by score, rescaled so that their total probability is kept."""
    contested_groups = [group for group in groups if len(group[1]) > 1]
    scores = np.array([x.log_prob for _, candidates in contested_groups for x in candidates])
    for name, weight in get_reranker_weights(search).items() if contested_groups else ():
        scores += weight * np.array(RERANKERS[name].score_candidates(search, contested_groups))
    remaining_scores = iter(scores.tolist())
    rankings = []
    for _, candidates in groups:
        log_probs = [candidate.log_prob for candidate in candidates]
        group_scores, offset = log_probs, 0.0
        if len(candidates) > 1:
            group_scores = [next(remaining_scores) for _ in candidates]
            offset = reduce(add_log_probs, log_probs) - reduce(add_log_probs, group_scores)
        ranked = sorted(zip(group_scores, candidates, strict=True), key=lambda pair: -pair[0])
        rankings.append([Prediction(x.program, min(score + offset, 0.0)) for score, x in ranked])
    return rankings


def sort_by_expected_f1(names: list[Prediction]) -> list[Prediction]:
    """Minimum Bayes risk decoding: F1 credits part of a name, so prefer the beam's consensus."""
    expected_f1 = compute_expected_f1(names)
    return [names[index] for index in sorted(range(len(names)), key=lambda i: -expected_f1[i])]


def select_by_examples(regexes: list[Prediction], strings: Mapping[str, object]) -> Prediction:
    """Return the first regex consistent with the accepted and rejected `strings`, or the first."""
    return next((x for x in regexes if dfa.matches_examples(x.program, strings)), regexes[0])

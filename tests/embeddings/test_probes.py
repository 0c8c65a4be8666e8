import random

import numpy as np
import pytest

from grape_cli.embeddings.probes import ProbeResult, run_probes
from grape_cli.embeddings.table import Embeddings
from grape_cli.grammar.graph import RelationGraph
from grape_cli.grammar.rules import Grammar, Rule


def build_random_grammar():
    rng, names = random.Random(0), [f"s{n}" for n in range(20)]
    rules = (Rule(lhs, (*rng.sample(names, 2), f'"{lhs}{n}"')) for lhs in names for n in range(12))
    return Grammar("s0", tuple(rules))


GRAMMAR = build_random_grammar()
GRAPH = RelationGraph(GRAMMAR)
LHS_VECTORS = np.array(
    [[head == name for name in GRAMMAR.rule_ids_by_lhs] for head in GRAPH.heads], np.float32
)
RHS_VECTORS = np.array(
    [[name in uses for name in GRAMMAR.rule_ids_by_lhs] for uses in GRAPH.used_symbols], np.float32
)
NOISE = np.random.default_rng(0).normal(size=(len(GRAPH), 128)).astype(np.float32)


def compute_results(vectors, counts=None, group="all"):
    results = run_probes(Embeddings(vectors, GRAMMAR, counts or [20] * len(vectors), {}))
    return {probe: groups[group] for probe, groups in results.items()}


def test_each_probe_detects_its_encoded_structure():
    lhs_results, rhs_results = compute_results(LHS_VECTORS), compute_results(RHS_VECTORS)
    assert lhs_results["same_lhs"] == ProbeResult(100, pytest.approx(100 * 11 / 239), 240)
    assert rhs_results["shared_rhs"].score == 100 and rhs_results["same_lhs"].score < 10
    assert compute_results(np.hstack([LHS_VECTORS, RHS_VECTORS]))["edge"].score > 95


@pytest.mark.parametrize(
    "vectors", [NOISE, np.ones_like(NOISE), np.zeros_like(NOISE)], ids=["noise", "equal", "zero"]
)
def test_uninformative_vectors_score_at_chance(vectors):
    # The noise is wide enough for a probe to memorise every row that it is fitted on.
    for result in compute_results(vectors).values():
        assert result.score == pytest.approx(result.chance, abs=4)


def test_frequency_groups_are_scored_separately():
    counts = [20, 1] * (len(GRAPH) // 2)
    vectors = np.where(np.c_[counts] > 1, LHS_VECTORS, NOISE[:, :20])
    assert compute_results(vectors, counts, "frequent")["same_lhs"].score == 100
    assert compute_results(vectors, counts, "rare")["same_lhs"].score < 15
    assert compute_results(vectors, counts, "unused")["edge"] == ProbeResult(None, None, 0)

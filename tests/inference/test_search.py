import math
from functools import reduce

import pytest
import torch

import grape_cli
from grape_cli.data.examples import Example
from grape_cli.features.copying import Text
from grape_cli.inference.beam import Beam, SearchOptions
from grape_cli.inference.prediction import predict_programs
from tests.conftest import TINY_SETTINGS
from tests.nn.helpers import decode_examples, fit_network, parametrize_architectures

# With these, a program has one action sequence, and its score is that sequence's log-probability.
EXACT_SCORES = {"fold_rules": False, "rerank": 0, "reverse": 0, "link_weight": 0}


@parametrize_architectures
def test_incremental_decoding_equals_teacher_forcing(shop, overrides):
    task, corpus, network = shop.build_untrained(**overrides, **EXACT_SCORES)
    fit_network(network, corpus.items, 25, 0.005)
    examples = [Example(*pair) for pair in shop.pairs]
    results = predict_programs(task, network, examples, 60, top=3)
    for example, predictions in zip(examples, results, strict=True):
        assert len({program for program, _ in predictions}) == 3
        for program, log_prob in predictions:
            encoded = task.encode_examples([Example(example.text, program)]).items
            expected = decode_examples(network.primary, encoded).log_probs.sum().item()
            assert log_prob == pytest.approx(expected, abs=2e-3)


def test_ensemble_averages_member_probabilities_at_each_step(shop):
    task, corpus, network = shop.build_untrained(members=3, **EXACT_SCORES)
    fit_network(network, corpus.items, 10, 0.005)
    text = shop.pairs[3][0]
    for program, log_prob in predict_programs(task, network, [Example(text, "")], 60, top=3)[0]:
        encoded = task.encode_examples([Example(text, program)]).items
        log_probs = torch.stack([decode_examples(x, encoded).log_probs for x in network.members])
        assert not torch.allclose(log_probs[0], log_probs[1])
        assert log_prob == pytest.approx(log_probs.exp().mean(0).log().sum().item(), abs=2e-3)


@parametrize_architectures
def test_untrained_network_predicts_parseable_programs(shop, overrides):
    task, _, network = shop.build_untrained(**overrides)
    texts = ["", "?", 'a "b', "日本語 текст", "word " * 300]
    for predictions in predict_programs(task, network, [Example(text, "") for text in texts], 3):
        assert task.target_language.parse(predictions[0].program)
        assert -math.inf < predictions[0].log_prob <= 0


def test_unparseable_candidate_does_not_raise_the_pruning_threshold(shop):
    task, _, _ = shop.build_untrained()
    options = SearchOptions(
        width=5,
        top=1,
        margin=4.0,
        length_bonus=0.0,
        rerank_margin=0,
        is_valid=lambda program: "tea" in program,
    )
    beam = Beam(task, Text(""), options)
    valid, invalid = (task.target_language.parse(program) for _, program in shop.pairs[:2])
    for derivation, log_prob in (valid, -3.0), (invalid, -1.0):
        steps = task.featurizer.actions.fold_derivation(derivation)
        history = reduce(lambda previous, step: (step, previous), steps, None)
        beam._add_candidate(history, log_prob, len(steps))
    assert beam._compute_threshold(20) == -3.0
    assert [candidate.log_prob for candidate in beam.candidates.values()] == [-3.0]


def test_skipping_copies_below_the_cutoff_keeps_the_best_program(shop, monkeypatch):
    task, corpus, network = shop.build_untrained(margin=10)
    fit_network(network, corpus.items, 30, 0.01)
    texts = [text for text, _ in shop.pairs] + ["get 6 plums and 6 ripe plums", "wrap 2 pens"]
    examples = [Example(text, "") for text in texts]

    def predict_best_programs():
        results = (predict_programs(task, network, examples, width) for width in (1, 5, 24))
        return [[best.program for (best,) in predictions] for predictions in results]

    programs = predict_best_programs()
    monkeypatch.setattr(Beam, "estimate_cutoff", lambda *_: -math.inf)
    assert programs == predict_best_programs()


def test_python_prediction_that_would_not_compile_is_skipped(tmp_path):
    pairs = [("call f", "f(a=1, a=1)")] * 6 + [("call f", "f(a=1)")] * 2
    settings = TINY_SETTINGS | {"steps": 60, "learning_rate": 0.01, "linking": False}
    model = grape_cli.train(grammar="python", train=pairs, settings=settings, run=tmp_path / "run")
    assert model.search(["call f"])[0][0].program == "f(a=1)"

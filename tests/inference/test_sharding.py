import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import grape_cli
from grape_cli.core.limits import MAX_TEXT_WORDS
from grape_cli.inference import sharding
from tests.conftest import SHALLOW_SETTINGS

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="search forks only on Linux")
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def two_threads(monkeypatch):
    monkeypatch.setattr(sharding, "count_workers", lambda: 2)
    torch.set_num_threads(2)
    # This starts the thread pool, which a forked process must not wait for.
    torch.ones(2**20).exp()
    yield
    torch.set_num_threads(1)


def describe_items(indices):
    total = torch.ones(2**20).sum().item()
    return [(index, os.getpid(), total) for index in indices]


def get_process_ids(sizes, device=CPU):
    return {process_id for _, process_id, _ in sharding.map_shards(describe_items, sizes, device)}


@pytest.mark.parametrize("item_count", [64, 514, 1100])
def test_results_of_workers_are_in_input_order(item_count):
    sizes = [index * 7 % 13 for index in range(item_count)]
    indices, process_ids, totals = zip(
        *sharding.map_shards(describe_items, sizes, CPU), strict=True
    )
    assert indices == tuple(range(item_count))
    assert set(totals) == {2**20}
    assert process_ids.count(os.getpid()) == 1
    assert torch.get_num_threads() == 2


def test_no_fork_for_few_inputs_a_gpu_another_thread_or_a_limit_of_one_thread():
    sizes, expected = [1] * 100, {os.getpid()}
    assert get_process_ids(sizes[:10]) == expected
    assert get_process_ids(sizes, torch.device("cuda")) == expected
    with ThreadPoolExecutor() as executor:
        assert executor.submit(get_process_ids, sizes).result() == expected
    torch.set_num_threads(1)
    assert get_process_ids(sizes) == expected


def test_sharded_answers_equal_serial_ones_and_a_validator_runs_in_this_process(shop, shop_run):
    model = grape_cli.Model(shop_run, "cpu")
    texts = [text for text, _ in shop.pairs] * 8 + ["", "word " * (MAX_TEXT_WORDS + 1)]
    validated_programs = set()
    expected_answers = model.answer(
        texts, beam=3, validator=lambda x: not validated_programs.add(x)
    )
    assert validated_programs >= {program for _, program in shop.pairs}
    for answer, expected in zip(model.answer(texts, beam=3), expected_answers, strict=True):
        assert (answer.program, answer.reason) == (expected.program, expected.reason)
        assert [x.confidence for x in answer.candidates] == pytest.approx(
            [x.confidence for x in expected.candidates], abs=1e-4
        )


def test_sharded_method_names_equal_serial_ones(tmp_path):
    source = "".join(
        f"def get_{x}_{y}(self): return self.{x}_{y}\n" for x in "abcdefgh" for y in "stuvwxyz"
    )
    (path := tmp_path / "getters.py").write_text(source)
    settings = SHALLOW_SETTINGS | {"holdout": 0, "beam": 2}
    torch.set_num_threads(1)
    model = grape_cli.train(
        task="naming",
        grammar="python",
        train=path,
        settings=settings,
        run=tmp_path / "run",
        device="cpu",
    )
    expected_suggestions = model.name_methods(source)
    torch.set_num_threads(2)
    for suggestion, expected in zip(model.name_methods(source), expected_suggestions, strict=True):
        assert suggestion.candidates[0] == pytest.approx(expected.candidates[0], abs=1e-4)

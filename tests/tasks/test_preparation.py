import numpy as np
import pytest

from grape_cli.configs.settings import resolve_settings
from grape_cli.data.benchmarks import load_benchmark
from grape_cli.data.examples import Example
from grape_cli.tasks import preparation
from grape_cli.tasks.base import TextResources
from grape_cli.tasks.preparation import prepare_training_data

DEMO = load_benchmark("demo")
# The last example does not parse.
TRAIN = [*DEMO.splits["train"]()[:200], Example("a", "b")]


def prepare_data(train=TRAIN, **overrides):
    """Return the prepared data in a form that supports `==`."""
    data = prepare_training_data(
        DEMO.spec, train, resolve_settings([], overrides).features, None, TextResources()
    )
    arrays = [array.tolist() for array in (data.example_indices, *vars(data.items).values())]
    return data.vocabulary, data.grammar, arrays


@pytest.fixture
def serial_result(monkeypatch, tmp_path):
    """Prepare the data without workers or caching, then enable both for all later calls."""

    def set_thresholds(seconds):
        monkeypatch.setattr("grape_cli.core.parallel.MAX_SERIAL_SECONDS", seconds)
        monkeypatch.setattr("grape_cli.core.cache.MIN_COMPUTE_SECONDS", seconds)

    monkeypatch.setenv("GRAPE_CACHE", str(tmp_path))
    set_thresholds(1000)
    result = prepare_data()
    set_thresholds(0)
    return result


def test_parallel_and_cached_results_equal_serial_result(serial_result, monkeypatch):
    assert prepare_data() == serial_result
    monkeypatch.delattr(preparation, "build_vocabulary")
    assert prepare_data(seed=5, width=64) == serial_result


def test_changed_data_or_settings_invalidate_cache(serial_result):
    prepare_data()
    assert prepare_data([TRAIN[0]._replace(text="changed"), *TRAIN[1:]]) != serial_result
    changes = {"min_word_count": 9, "window": 8, "mask_digits": True, "fold_rules": False}
    for key, value in changes.items():
        assert prepare_data(**{key: value}) != serial_result


def test_corrupt_cache_entry_is_replaced(serial_result, tmp_path):
    rng = np.random.default_rng(0)
    for should_truncate in False, False, True:
        assert prepare_data() == serial_result
        paths = list(tmp_path.glob("prepared/*"))
        assert paths
        for path in paths:
            data = bytearray(path.read_bytes())
            data[rng.integers(len(data))] ^= 255
            path.write_bytes(data[: len(data) // 2] if should_truncate else data)
    assert prepare_data() == serial_result


def test_cache_respects_size_limit(serial_result, monkeypatch, tmp_path):
    monkeypatch.setattr("grape_cli.core.cache.MAX_CACHE_BYTES", 1)
    prepare_data()
    prepare_data(window=8)
    assert len(list(tmp_path.glob("prepared/*"))) == 1

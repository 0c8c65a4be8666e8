import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.metrics import interval, paired_interval


def test_interval_matches_wilson_bounds():
    assert interval([True] * 8 + [False] * 2) == pytest.approx((49.016, 94.332), abs=1e-3)
    assert interval([False] * 10) == pytest.approx((0, 27.753), abs=1e-3)
    assert interval([]) == (0, 100)


@given(st.lists(st.booleans(), min_size=1))
def test_interval_contains_accuracy(correct):
    low, high = interval(correct)
    assert 0 <= low <= 100 * sum(correct) / len(correct) <= high <= 100


@pytest.mark.parametrize(
    ("seeds", "t"),
    [(2, 12.7062), (3, 4.3027), (4, 3.1824), (5, 2.7764), (10, 2.2622), (101, 1.984)],
)
def test_paired_interval_uses_students_t(seeds, t):
    # Differences of `seeds`, 0, 0, ... have mean 1 and standard error 1.
    b = list(range(seeds))
    assert paired_interval([seeds, *b[1:]], b) == pytest.approx((1 - t, 1 + t), abs=1e-4)


def test_paired_interval_is_infinite_for_one_pair():
    assert paired_interval([2], [1]) == (-math.inf, math.inf)

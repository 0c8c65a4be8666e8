from dataclasses import replace

import pytest
import torch

from grape_cli.data.examples import Example
from grape_cli.training.pipeline import resolve_run_settings


@pytest.mark.parametrize(
    ("distinct_count", "pair_count", "overrides", "has_lexicon", "expected"),
    [
        (8, 1000, {}, False, False),
        (8, 1000, {"encoder": None}, False, False),
        (8, 999, {}, False, True),
        (3, 1000, {}, False, True),
        (8, 1000, {}, True, True),
        (8, 1000, {"encoder": "a/b"}, False, True),
        (8, 1000, {"linking": True}, False, True),
    ],
)
def test_linking_is_off_only_for_many_pairs_that_show_the_rules(
    shop, distinct_count, pair_count, overrides, has_lexicon, expected
):
    dataset = replace(shop.load_dataset(), lexicon=[Example("present", "gift")] * has_lexicon)
    train = [Example(*shop.pairs[index % distinct_count]) for index in range(pair_count)]
    settings = resolve_run_settings(dataset, train, overrides, torch.device("cpu"))
    assert settings.linking == expected

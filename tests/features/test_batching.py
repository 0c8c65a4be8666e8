import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from grape_cli.features.batching import build_epoch_batches


@given(
    st.lists(st.integers(1, 300), min_size=1),
    st.integers(1, 20),
    st.sampled_from(["total", "longest"]),
)
def test_batches_partition_the_examples_within_the_limits(lengths, max_batch_size, bucket_by):
    sizes, max_tokens = np.array(lengths), 200
    batches = build_epoch_batches(
        sizes[:, None], max_batch_size, max_tokens, 0.2, bucket_by, np.random.default_rng(0)
    )
    assert sorted(index for batch in batches for index in batch) == list(range(len(sizes)))
    for batch in batches:
        assert len(batch) <= max_batch_size
        assert len(batch) == 1 or len(batch) * sizes[batch].max() <= max_tokens


def test_bucketing_by_the_longest_sequence_pads_less_than_by_the_total():
    rng = np.random.default_rng(0)
    lengths = rng.geometric(0.1, (4000, 2))

    def count_padded_tokens(bucket_by):
        batches = build_epoch_batches(lengths, 32, 10_000, 0.1, bucket_by, rng)
        return sum(len(batch) * lengths[batch].max(0).sum() for batch in batches)

    assert count_padded_tokens("longest") < 0.9 * count_padded_tokens("total")

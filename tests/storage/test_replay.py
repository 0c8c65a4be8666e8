from grape_cli import load_language
from grape_cli.data.examples import Example
from grape_cli.storage.replay import mix_replayed_pairs


def test_newer_pairs_replace_older_ones_and_dev_stays_unseen(shop):
    def build_examples(count, *texts):
        return [Example(text, f'buy {count} x "pens"') for text in texts]

    train, dev = build_examples(1, "a"), build_examples(1, "b")
    sources = [
        build_examples(2, "a", "b", "c"),
        [*build_examples(3, *"cdef"), Example("g", "sell")],
    ]
    assert mix_replayed_pairs(load_language(shop.grammar), train, dev, sources) == [
        *train * 2,
        *build_examples(2, "c"),
        *build_examples(3, *"def"),
    ]

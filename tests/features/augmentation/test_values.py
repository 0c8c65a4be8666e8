import numpy as np

from grape_cli.features.featurizer import ALIGNED_WORD


def test_value_substitution_preserves_the_other_words_and_copies(shop):
    trainer = shop.build_trainer(swap_values=0.99, cues=True)
    rng, phrase_lengths = np.random.default_rng(0), set()
    original = trainer.corpus.items[3]  # get 5 eggs and 7 figs
    original_aligned_rows = original.copies[original.copies[:, 3] == ALIGNED_WORD, 1]
    for _ in range(30):
        # At progress 1, subtree substitution is off.
        augmented = trainer.augment_item(3, rng, 1)
        is_aligned = augmented.copies[:, 3] == ALIGNED_WORD
        aligned_rows = augmented.copies[is_aligned, 1]
        assert len(aligned_rows)
        assert (augmented.words[aligned_rows] == original.words[original_aligned_rows]).all()
        five_row, eggs_row, seven_row, figs_row = augmented.copies[~is_aligned, 1]
        _, eggs_length, _, figs_length = 1 + augmented.copies[~is_aligned, 2]
        assert (five_row, eggs_row, seven_row, figs_row) == (2, 3, 4 + eggs_length, 5 + eggs_length)
        assert len(augmented.words) == figs_row + figs_length
        context_words = augmented.words[[1, 2, seven_row - 1, seven_row]]
        assert (context_words == original.words[[1, 2, 4, 5]]).all()
        phrase_lengths.add(eggs_length)
    assert len(phrase_lengths) > 2

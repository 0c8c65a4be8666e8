"""Alignment of a text's words with the steps of its derivation, by a hidden Markov model.

The states are the steps, and transitions favour short distances in the derivation tree. The
emission table is fitted by expectation-maximization.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

# IBM Model 1, which ignores the tree, initializes the HMM.
_MODEL1_ITERATIONS, _HMM_ITERATIONS = 3, 5
# A transition's cost for each edge of the tree, and its factor if it goes to an earlier step.
_EDGE_COST, _BACKWARD_FACTOR = 0.7, 0.4
# The prior probability that a word is aligned with no step.
_NULL_PROBABILITY = 0.3
_BATCH_SIZE = 64


class AlignmentInput(NamedTuple):
    """One training pair, or a zero-padded batch of them."""

    # [S] and [T]: ids, from 1, of the words and of the units, which identify the steps' choices.
    words: np.ndarray
    units: np.ndarray
    # [T]: the exclusive end of each step's subtree.
    subtree_ends: np.ndarray
    # [S, T]: True where a step's value can be copied from a word.
    copy_mask: np.ndarray
    # [T]: False for a purely structural step, which emits no word.
    is_emitting: np.ndarray


def build_subtree_mask(subtree_ends: np.ndarray) -> np.ndarray:
    """Return [..., T, T]: 1 where the second step is in the subtree of the first."""
    steps = np.arange(subtree_ends.shape[-1])
    return ((steps >= steps[:, None]) & (steps < subtree_ends[..., None])).astype(np.float32)


def align_pairs(pairs: Sequence[AlignmentInput]) -> list[np.ndarray]:
    """Return each pair's posteriors [S, T]: the probability that a step emits a word."""
    order = sorted(range(len(pairs)), key=lambda index: len(pairs[index].units))
    groups = [order[start : start + _BATCH_SIZE] for start in range(0, len(order), _BATCH_SIZE)]
    batches = [
        AlignmentInput(*map(_stack_padded, zip(*(pairs[index] for index in group), strict=True)))
        for group in groups
    ]
    cell_units, cell_words, batch_cells = _index_cells(batches)
    cell_priors = _compute_association_priors(batches, batch_cells, cell_units, cell_words)
    batch_priors = [cell_priors[cells] for cells in batch_cells]
    for batch, priors in zip(batches, batch_priors, strict=True):
        # A copyable value emits only the words that it can be copied from.
        is_copyable, is_emitting = batch.copy_mask.any(1, keepdims=True), batch.is_emitting[:, None]
        priors[..., 1:] = np.where(is_copyable, batch.copy_mask, priors[..., 1:] * is_emitting)
    table = np.full(len(cell_units), 1 / cell_words.max(), np.float32)
    for iteration in range(_MODEL1_ITERATIONS + _HMM_ITERATIONS):
        uses_transitions = iteration >= _MODEL1_ITERATIONS
        all_posteriors: list[np.ndarray] = []
        counts = np.zeros(len(table), np.float32)
        for batch, cells, priors in zip(batches, batch_cells, batch_priors, strict=True):
            emissions = table[cells]
            emissions[..., 1:][batch.copy_mask] = 1
            posteriors = _compute_posteriors(batch, emissions * priors, uses_transitions)
            all_posteriors.extend(posteriors)
            np.add.at(counts, cells.ravel(), posteriors.ravel())
            if uses_transitions:
                # A step that emits the same word twice is penalized in the next iteration.
                is_same_word = (batch.words[..., None] == batch.words[:, None]).astype(np.float32)
                priors[..., 1:] /= np.maximum(is_same_word @ posteriors[..., 1:], 1) ** 2
        unit_totals = np.bincount(cell_units, counts) + 2
        table = (counts / unit_totals[cell_units] + 1e-7).astype(np.float32)
    by_index = dict(zip(order, all_posteriors, strict=True))
    return [by_index[i][: len(pair.words), 1 : 1 + len(pair.units)] for i, pair in enumerate(pairs)]


def _stack_padded(arrays: Sequence[np.ndarray]) -> np.ndarray:
    stack = np.zeros((len(arrays), *np.max([x.shape for x in arrays], 0)), arrays[0].dtype)
    for row, array in zip(stack, arrays, strict=True):
        row[tuple(map(slice, array.shape))] = array
    return stack


def _index_cells(batches: list[AlignmentInput]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Return each table cell's unit and word, and each batch's cell indices [B, S, 1 + T].

    Id 0 is padding, and also the null unit, which emits the unaligned words.
    """
    keys = [np.pad(x.units, ((0, 0), (1, 0)))[:, None] << 32 | x.words[..., None] for x in batches]
    cells = np.unique(np.concatenate([np.unique(key) for key in keys]))
    return cells >> 32, cells % 2**32, [cells.searchsorted(key) for key in keys]


def _compute_association_priors(
    batches: list[AlignmentInput],
    batch_cells: list[np.ndarray],
    cell_units: np.ndarray,
    cell_words: np.ndarray,
) -> np.ndarray:
    """Return for each cell how far its word raises the probability of its unit, up to 1.

    Without this prior, rare units would be aligned with the function words.
    """

    def count_pairs_by_id(id_batches: Iterable[np.ndarray]) -> np.ndarray:
        rows = (np.sort(x.reshape(len(x), -1)) for x in id_batches)
        return np.bincount(np.concatenate([x[np.diff(x, prepend=-1) > 0] for x in rows]))

    pair_count = sum(len(batch.units) for batch in batches)
    marginals = count_pairs_by_id(batch.units for batch in batches)[cell_units] / (pair_count + 1)
    word_counts = count_pairs_by_id(batch.words for batch in batches)[cell_words]
    conditionals = (count_pairs_by_id(batch_cells) + marginals) / (word_counts + 1)
    associations = ((conditionals - marginals) / (1 - marginals)).clip(0.03, 1) ** 1.5
    return np.where(cell_units > 0, associations, 1).astype(np.float32)


def _compute_posteriors(
    batch: AlignmentInput, emissions: np.ndarray, uses_transitions: bool
) -> np.ndarray:
    """Return [B, S, 1 + T]: each word's distribution over the null unit and the steps."""
    step_mask, word_mask = (batch.units > 0)[:, None], (batch.words > 0)[..., None]
    step_emissions = (1 - _NULL_PROBABILITY) * emissions[..., 1:] * step_mask
    null_emissions = _NULL_PROBABILITY * emissions[..., :1] * step_mask
    weights = totals = np.where(word_mask, step_emissions + null_emissions, step_mask)
    if uses_transitions:
        weights = _run_forward_backward(totals, batch.subtree_ends, step_mask)
    weights = weights / weights.sum(2, keepdims=True) * word_mask / (totals + 1e-30)
    null_posteriors = (weights * null_emissions).sum(2, keepdims=True)
    return np.concatenate([null_posteriors, weights * step_emissions], 2)


def _run_forward_backward(
    emissions: np.ndarray, subtree_ends: np.ndarray, step_mask: np.ndarray
) -> np.ndarray:
    """Return [B, S, T]: the unnormalized state posteriors at each word."""
    subtree_mask = build_subtree_mask(subtree_ends)
    depths = subtree_mask.sum(1)
    distances = depths[:, None] + depths[..., None] - 2 * subtree_mask.swapaxes(1, 2) @ subtree_mask
    transitions = (np.exp(-_EDGE_COST * distances) + 1e-6) * step_mask
    is_backward = np.tri(subtree_ends.shape[1], k=-1, dtype=np.float32)
    transitions *= 1 - (1 - _BACKWARD_FACTOR) * is_backward
    transitions /= transitions.sum(2, keepdims=True)
    forward, backward = emissions.copy(), np.ones_like(emissions)
    for index in range(1, emissions.shape[1]):
        alpha = forward[:, index - 1 : index]
        forward[:, index] *= ((alpha / alpha.sum(2, keepdims=True)) @ transitions)[:, 0]
        beta = (emissions[:, -index] * backward[:, -index])[..., None]
        backward[:, -index - 1] = (transitions @ (beta / beta.sum(1, keepdims=True)))[..., 0]
    return forward * backward

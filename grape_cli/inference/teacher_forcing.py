"""The decoder's output on reference derivations, and the measures that are taken from it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch

from grape_cli.features.batching import split_batches
from grape_cli.nn.batch import PADDING_TARGET, Batch
from grape_cli.nn.ensemble import Ensemble
from grape_cli.nn.treegen import DecoderOutput
from grape_cli.tasks.base import Corpus

_MAX_BATCH_SIZE = 128


class ForcedBatch(NamedTuple):
    item_indices: list[int]
    batch: Batch
    output: DecoderOutput


@torch.no_grad()
def run_teacher_forcing(network: Ensemble, corpus: Corpus) -> Iterator[ForcedBatch]:
    """Run the ensemble's primary member over `corpus`."""
    member = network.eval().primary
    tables = member.compute_tables()
    order = np.argsort(corpus.sizes, kind="stable").tolist()
    max_tokens = network.settings.batch_tokens // 2
    for indices in split_batches(order, corpus.sizes, _MAX_BATCH_SIZE, max_tokens):
        batch = member.collate_examples([corpus.items[index] for index in indices])
        yield ForcedBatch(indices, batch, member(batch, tables))


def compute_mean_loss(network: Ensemble, corpus: Corpus) -> float:
    """Return the negative log-probability of a step."""
    totals = [
        (-output.log_probs.sum().item(), batch.loss_mask.sum().item())
        for _, batch, output in run_teacher_forcing(network, corpus)
    ]
    return sum(loss for loss, _ in totals) / max(sum(step_count for _, step_count in totals), 1)


def count_grammar_errors(network: Ensemble, corpus: Corpus) -> dict[str, float]:
    """Table 3 of the paper: the percentage of steps whose top k choices include an illegal one."""
    error_counts, step_count = dict.fromkeys((1, 3, 5), 0), 0
    for _, batch, output in run_teacher_forcing(network, corpus):
        top_choices = output.choice_log_probs.topk(min(5, output.legal_mask.shape[1])).indices
        is_legal = output.legal_mask.gather(1, top_choices)[batch.targets != PADDING_TARGET]
        step_count += len(is_legal)
        for k in error_counts:
            error_counts[k] += int((~is_legal[:, :k]).any(1).sum())
    return {
        f"grammar_error_top{k}": 100 * error_count / max(step_count, 1)
        for k, error_count in error_counts.items()
    }

"""The reconstruction model: the probability of a text given a derivation.

The decoder's most frequent errors are omitting a part of the text and adding a part that it lacks.
Both lower this probability, so search uses it to rerank candidates.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.configs.settings import Settings
from grape_cli.features.vocabulary import UNKNOWN_ID
from grape_cli.nn import layers
from grape_cli.nn.attention import MASKED_SCORE, CrossAttention, MaskedMemory, Memory
from grape_cli.nn.batch import Batch
from grape_cli.nn.devices import disable_cpu_autocast, upcast_on_cpu
from grape_cli.nn.layers import Dropout, Residual

# Dropping preceding words makes the prediction of the next one depend on the derivation.
_WORD_DROPOUT = 0.25
# Less frequent words are unknown, unless they are copied.
_VOCABULARY_SIZE = 2000


class ReconstructionModel(nn.Module):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.dropout = Dropout(settings.dropout)
        self.step_encoder = Residual(layers.BidirectionalRecurrence(width), settings)
        self.word_decoder = Residual(layers.Recurrence(width, width), settings)
        self.cross_attention = Residual(CrossAttention(width, settings.heads), settings)
        self.feed_forward = Residual(layers.FeedForward(width, 1), settings)
        self.step_norm, self.norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width, bias=False)

    def forward(self, batch: Batch, action_table: Tensor, word_table: Tensor) -> Tensor:
        """Return [B]: the log-probability of each text.

        `action_table` and `word_table` are the forward model's. As in its pointer, one softmax
        covers the vocabulary and the steps that a word can be copied from.
        """
        words, steps = batch.words.packing, batch.steps.packing
        word_ids, word_table = batch.words.rows[:, 0], word_table[:_VOCABULARY_SIZE]
        word_ids = word_ids.where(word_ids < _VOCABULARY_SIZE, UNKNOWN_ID)
        copy_mask = batch.build_copy_mask().to(word_table.dtype)
        action_ids = batch.targets.where(batch.targets >= 0, len(action_table) - 1)
        step_inputs = F.embedding(action_ids, action_table)
        x = F.embedding(word_ids, word_table)
        word_weights = copy_mask / copy_mask.sum(2, keepdim=True).clamp(min=1)
        step_inputs = step_inputs + steps.unpad(_multiply_matrices(word_weights, words.pad(x)))
        memory = Memory(self.step_norm(self.step_encoder(self.dropout(step_inputs), steps)), steps)

        if self.training:
            is_dropped = torch.rand(len(word_ids), 1, device=word_ids.device) < _WORD_DROPOUT
            x = word_table[UNKNOWN_ID].where(is_dropped, x)
        # A copied word gets its step's state, which locates the text's position in the derivation.
        step_weights = copy_mask / copy_mask.sum(1, keepdim=True).clamp(min=1)
        x = x + 0.5 * words.unpad(_multiply_matrices(step_weights.mT, steps.pad(memory.states)))
        x = self.word_decoder(self.dropout(x), words)
        x = self.cross_attention(x, MaskedMemory(memory, words, steps.mask[:, None, None]))
        x = self.norm(self.feed_forward(x))

        scale = x.shape[1] ** -0.5
        queries = words.pad(self.query(x) * scale)
        copy_scores = _multiply_matrices(queries, memory.get_projection(self.key).mT)
        copy_scores = copy_scores.where(copy_mask.any(2)[:, None], MASKED_SCORE)
        target_copies = words.unpad(copy_scores.where(copy_mask.mT.roll(-1, 1) > 0, MASKED_SCORE))
        word_scores = F.linear(x * (2 * scale), word_table)
        # The row after a text's last is a sentinel, whose id serves as the end token.
        target_words = word_scores.gather(1, word_ids.roll(-1)[:, None])
        target_scores = torch.cat([target_words, target_copies], 1).float()
        all_scores = torch.cat([word_scores, words.unpad(copy_scores)], 1).float()
        log_probs = target_scores.logsumexp(1) - all_scores.logsumexp(1)
        return (words.pad(log_probs)[..., 0] * words.mask).sum(1)


def _multiply_matrices(left: Tensor, right: Tensor) -> Tensor:
    with disable_cpu_autocast(left):
        return upcast_on_cpu(left) @ upcast_on_cpu(right)

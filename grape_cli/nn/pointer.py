"""The output layer: one softmax over the actions and the words at which a copy can start."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from grape_cli.configs.settings import Settings
from grape_cli.features.copying import MAX_COPY_LENGTH
from grape_cli.features.vocabulary import Vocabulary
from grape_cli.nn.attention import MASKED_SCORE, Memory
from grape_cli.nn.batch import StepBatch
from grape_cli.nn.devices import disable_cpu_autocast, upcast_on_cpu
from grape_cli.nn.layers import build_embedding_table

_MAX_CHUNK_ELEMENTS = 2**24
_LEXICAL_BIAS_SCALE = 0.5


class Scorer(nn.Module):
    """Scores keys against a state: by dot product, or additively as v · tanh(W1 h + W2 k)."""

    def __init__(self, width: int, is_additive: bool) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.v = nn.Parameter(torch.randn(width) * width**-0.5) if is_additive else None

    def forward(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Map projected states [..., N, D] and projected keys [..., K, D] to [..., N, K]."""
        if self.v is None:
            return (queries * queries.shape[-1] ** -0.5) @ keys.mT
        chunks = queries.split(max(1, _MAX_CHUNK_ELEMENTS // keys.numel()), -2)
        if len(chunks) == 1:
            return self._score_additively(queries, keys)
        # The [N, K, D] tensor is computed in chunks, and recomputed in the backward pass.
        scores = [checkpoint(self._score_additively, x, keys, use_reentrant=False) for x in chunks]
        return torch.cat(scores, -2)

    def _score_additively(self, queries: Tensor, keys: Tensor) -> Tensor:
        assert self.v is not None
        return (queries.unsqueeze(-2) + keys.unsqueeze(-3)).tanh_() @ self.v


class Pointer(nn.Module):
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__()
        width = settings.width
        self.rules = Scorer(width, settings.pointer == "additive")
        self.words = Scorer(width, settings.pointer == "additive")
        # Its product with a state is added to the score of each word that is already covered.
        self.coverage_weights = nn.Parameter(torch.zeros(width)) if settings.coverage else None
        self.max_copy_length = vocabulary.max_copy_length
        self.extent = nn.Sequential(nn.Linear(2 * width, width), nn.GELU())
        self.last_word = nn.Linear(width, width, bias=False)
        self.lengths = build_embedding_table(MAX_COPY_LENGTH, width, 0.02)
        self.transforms = build_embedding_table(len(vocabulary.copy_transforms), width, 0.02)

    def forward(
        self,
        states: Tensor,
        steps: StepBatch,
        action_vectors: Tensor,
        memory: Memory,
    ) -> Tensor:
        """Return scores [N, A + S]: of the actions, and then of the words of each step's text."""
        by_text, queries = steps.by_text, upcast_on_cpu(self.words.query(states))
        word_keys = memory.get_projection(self.words.key)
        with disable_cpu_autocast(states):
            word_scores = by_text.unpad(self.words(by_text.pad(queries), word_keys))
        if self.coverage_weights is not None:
            coverage_scores = (states * self.coverage_weights).sum(1, keepdim=True)
            word_scores = word_scores + steps.coverage_mask * coverage_scores
        bias_queries = None
        if memory.embeddings is not None:
            # Lexical bias: add each action's similarity to the attended words' embeddings.
            with disable_cpu_autocast(states):
                scores = by_text.pad(word_scores).where(memory.mask[:, None], MASKED_SCORE)
                attended = by_text.unpad(scores.softmax(2) @ memory.embeddings)
            bias_queries = attended * _LEXICAL_BIAS_SCALE
        action_scores = self._score_actions(self.rules.query(states), action_vectors, bias_queries)
        return torch.cat([action_scores.float(), word_scores.float()], 1)

    def _score_actions(
        self, queries: Tensor, action_vectors: Tensor, bias_queries: Tensor | None
    ) -> Tensor:
        scale = queries.shape[1] ** -0.5
        if self.rules.v is not None:
            scores = self.rules(queries, self.rules.key(action_vectors))
            return (
                scores
                if bias_queries is None
                else scores + (bias_queries * scale) @ action_vectors.T
            )
        # q · (W a) is (Wᵀ q) · a, so the score and the bias share one product with the actions.
        queries = queries @ self.rules.key.weight
        queries = queries if bias_queries is None else queries + bias_queries
        return (queries * scale) @ action_vectors.T

    def score_copy_extents(
        self, states: Tensor, memory: Memory, text_indices: Tensor, start_words: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For copies from `start_words`, return the log-probabilities of each extra word count
        [M, max_copy_length] and of each copy transform [M, transforms]."""
        start_rows = memory.offsets[text_indices] + start_words
        x = self.extent(torch.cat([states, memory.states.index_select(0, start_rows)], 1))
        transform_log_probs = F.linear(x, self.transforms.weight).float().log_softmax(1)
        if self.max_copy_length == 1:
            return transform_log_probs.new_zeros(len(x), 1), transform_log_probs
        extra_counts = torch.arange(self.max_copy_length, device=x.device)
        end_rows = (start_rows[:, None] + extra_counts).clamp(max=len(memory.states) - 1)
        end_states = F.embedding(end_rows, memory.states)
        end_scores = (end_states * (self.last_word(x) * x.shape[1] ** -0.5)[:, None]).sum(2)
        scores = end_scores.float() + F.linear(x, self.lengths.weight[: self.max_copy_length])
        is_past_end = start_words[:, None] + extra_counts >= memory.mask.sum(1)[text_indices, None]
        return scores.masked_fill(is_past_end, MASKED_SCORE).log_softmax(1), transform_log_probs

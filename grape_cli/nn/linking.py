"""The network's use of the links between words and rules: as reader input and as pointer bias."""

from collections import Counter
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grape_cli.configs.settings import Settings
from grape_cli.features.featurizer import LINK_COLUMNS, Featurizer
from grape_cli.features.link_features import LINK_COUNT, LINK_FEATURE_COUNT, WORD_BYTE_COUNT
from grape_cli.nn.grape import build_index_tensor, register_constants

# The probability that training hides a rule's learned vector, so that its name must identify it.
_ID_DROPOUT = 0.2
# Training scales a word's link features down by up to this fraction.
_LINK_NOISE = 0.4
# The initial weights of a rule's links to the attended words, of its links to the words that no
# step has covered, and of its descendants' links.
_LINK_GAINS = 5.0, 4.0, 2.0
# A covered word's links keep this fraction of their strength.
_COVERED_FRACTION = 0.4
# A link's strength reaches this many levels of rules above its own, and decays at each.
_PROPAGATION_DEPTH, _PROPAGATION_DECAY = 4, 0.9
# The score of omitting an optional part that training never showed.
_UNSEEN_OPTION_BIAS = 3.0


class WordLinks(NamedTuple):
    """[N, K] or, padded, [B, S, K]."""

    rule_ids: Tensor
    strengths: Tensor


class Linking(nn.Module):
    # [R]: True for a rule that a training program uses.
    is_seen: Tensor
    heads: Tensor
    # Siblings are named rules that differ only in their literals.
    sibling_groups: Tensor
    has_siblings: Tensor
    is_empty: Tensor
    # Each rule and a symbol that it uses.
    use_rules: Tensor
    use_symbols: Tensor

    def __init__(self, featurizer: Featurizer, settings: Settings) -> None:
        super().__init__()
        assert featurizer.links is not None
        grammar, symbol_ids = featurizer.actions.grammar, featurizer.actions.symbol_ids
        keys = [
            (rule.lhs, slots) if phrases else rule
            for rule, slots, phrases in zip(
                grammar.rules, grammar.slots, featurizer.links.linker.phrases, strict=True
            )
        ]
        group_sizes = Counter(keys)
        group_ids = {key: index for index, key in enumerate(group_sizes)}
        uses = [
            (rule_id, symbol_ids[x])
            for rule_id, slots in enumerate(grammar.slots)
            for x in slots
            if x in symbol_ids
        ]
        self.symbol_count, width = len(symbol_ids), settings.width
        self.propagates_links = settings.embedding == "grape" and settings.grape_neighbours
        self.register_buffer("is_seen", torch.zeros(len(keys), dtype=torch.bool))
        register_constants(
            self,
            heads=build_index_tensor([symbol_ids[rule.lhs] for rule in grammar.rules]),
            sibling_groups=build_index_tensor([group_ids[key] for key in keys]),
            has_siblings=torch.tensor([group_sizes[key] > 1 for key in keys]),
            is_empty=torch.tensor([not rule.rhs for rule in grammar.rules]),
            use_rules=build_index_tensor([rule_id for rule_id, _ in uses]),
            use_symbols=build_index_tensor([symbol for _, symbol in uses]),
        )
        self.calibration = nn.Sequential(
            nn.Linear(LINK_FEATURE_COUNT, 16), nn.GELU(), nn.Linear(16, 1)
        )
        self.rule_projection = nn.Linear(width, width, bias=False)
        self.linked_word_vector = nn.Parameter(torch.randn(width))
        self.gains = nn.Linear(width, len(_LINK_GAINS))
        nn.init.zeros_(self.gains.weight)
        nn.init.zeros_(self.gains.bias)

    def generalize_rules(self, rule_vectors: Tensor, name_vectors: Tensor | int) -> Tensor:
        """Give an unseen or dropped rule its name's vector plus the mean of its seen siblings."""
        weights = self.is_seen[:, None] + 1e-3
        sums = _sum_groups(
            weights * (rule_vectors - name_vectors), self.sibling_groups, len(weights)
        )
        generic_vectors = (
            sums / _sum_groups(weights, self.sibling_groups, len(weights)) + name_vectors
        )
        is_replaced = ~self.is_seen
        if self.training:
            is_replaced = is_replaced | (torch.rand_like(weights[:, 0]) < _ID_DROPOUT)
        return generic_vectors.where((is_replaced & self.has_siblings)[:, None], rule_vectors)

    def embed_links(self, word_rows: Tensor, rule_vectors: Tensor) -> tuple[Tensor, WordLinks]:
        """Return each word's weighted mean of the rules that it links to [N, D], and its links."""
        columns = word_rows[:, LINK_COLUMNS][:, WORD_BYTE_COUNT:].unflatten(1, (LINK_COUNT, -1))
        rule_ids, features = columns[..., 0], columns[..., 1:] / 100
        if self.training:
            features = features * (1 - _LINK_NOISE * torch.rand_like(features[:, :1, :1]) ** 2)
        strengths = features[..., :2].sum(2) * self.calibration(features)[..., 0].float().sigmoid()
        weights = strengths**2 / (strengths.sum(1, keepdim=True) + 0.1)
        linked_rules = (weights[..., None] * F.embedding(rule_ids, rule_vectors)).sum(1)
        salience = strengths.amax(1, keepdim=True) * self.linked_word_vector
        return 1.5 * self.rule_projection(linked_rules) + 0.5 * salience, WordLinks(
            rule_ids, strengths
        )

    def score_rules(
        self, states: Tensor, attention: Tensor, coverage_mask: Tensor, links: WordLinks
    ) -> tuple[Tensor, Tensor]:
        """Return biases [N, R] from each rule's own links, and from those of its descendants.

        For each step, `attention` is [N, S] and `links` are [N, S, K].
        """
        rule_ids, zeros = (
            links.rule_ids.flatten(1),
            attention.new_zeros(len(states), len(self.heads)),
        )
        attended = zeros.scatter_add(
            1, rule_ids, (attention[..., None] * links.strengths).flatten(1)
        )
        strengths = links.strengths * (1 - (1 - _COVERED_FRACTION) * coverage_mask[..., None])
        uncovered = zeros.scatter_reduce(1, rule_ids, strengths.flatten(1), "amax")
        gains = (0.3 * self.gains(states).float()).tanh().exp().split(1, 1)
        scores = _LINK_GAINS[0] * gains[0] * attended + _LINK_GAINS[1] * gains[1] * uncovered
        is_unseen_symbol = _sum_groups(self.is_seen.float(), self.heads, self.symbol_count) == 0
        scores = scores + _UNSEEN_OPTION_BIAS * (self.is_empty & is_unseen_symbol)
        if not self.propagates_links:
            return scores, zeros
        descendant_strengths = self._propagate_links((attended + uncovered).detach())
        return scores, _LINK_GAINS[2] * gains[2] * descendant_strengths

    def _propagate_links(self, strengths: Tensor) -> Tensor:
        """Return, for each rule, the strongest link of any rule below it in the relation graph."""
        strengths = strengths.T.contiguous()
        descendants = torch.zeros_like(strengths)
        symbol_zeros = strengths.new_zeros(self.symbol_count, strengths.shape[1])
        heads, use_rules = (
            x[:, None].expand(-1, strengths.shape[1]) for x in (self.heads, self.use_rules)
        )
        for _ in range(_PROPAGATION_DEPTH):
            by_symbol = symbol_zeros.scatter_reduce(
                0, heads, strengths.maximum(descendants), "amax"
            )
            uses = _PROPAGATION_DECAY * by_symbol.index_select(0, self.use_symbols)
            descendants = torch.zeros_like(strengths).scatter_reduce_(0, use_rules, uses, "amax")
        return descendants.T


def _sum_groups(x: Tensor, group_ids: Tensor, group_count: int) -> Tensor:
    """Replace each row of `x` by the sum of its group's rows."""
    sums = x.new_zeros(group_count, *x.shape[1:]).index_add(0, group_ids, x)
    return sums.index_select(0, group_ids)

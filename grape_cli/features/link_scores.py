"""The link reranker's features: whether a candidate accounts for the text and for nothing else,
and whether its operands go together as those of the training programs do."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from grape_cli.features.copy_odds import compute_copy_log_odds, count_copies, find_copied_words
from grape_cli.features.copying import Text
from grape_cli.features.link_features import LinkFeaturizer
from grape_cli.features.operand_types import EVENT_KINDS, EventCounts, OperandTypes
from grape_cli.grammar.derivation import Derivation, get_rule_ids
from grape_cli.grammar.rules import Grammar

FEATURE_NAMES = (
    *("omitted_words", "unmentioned_rules", "unmatched_leaves", "repeated_leaves"),
    *(
        "unseen_leaves",
        "length",
        *EVENT_KINDS,
        "agreeing_operands",
        "copy_odds",
        "unseen_structures",
    ),
)
# A link of the first score is a full mention, and one below the second is no evidence.
_FULL_MENTION_SCORE, _MIN_LINK_SCORE = 0.6, 0.25
# The rates of a rule and of a word about which training gives no evidence.
_PRIOR_MENTION_RATE, _PRIOR_USE_RATE = 0.7, 0.8


class LinkStatistics(NamedTuple):
    """Counted on the training pairs."""

    # By rule id: how often the text mentions the rule when the program uses it.
    mention_rates: dict[int, float]
    # By word: how often the program uses a rule that the word links to.
    use_rates: dict[str, float]
    event_counts: EventCounts
    # If the grammar was edited since: each rule's id in training, or a negative one if it is new.
    rule_keys: Sequence[int] | None = None


class LinkScorer:
    def __init__(self, grammar: Grammar, links: LinkFeaturizer, statistics: LinkStatistics) -> None:
        self.grammar, self.links, self.statistics = grammar, links, statistics
        rule_keys = statistics.rule_keys or range(len(grammar.rules))
        self._operand_types = OperandTypes(grammar, links.linker.phrases, rule_keys)
        rule_ids = list(links.linker.columns)
        self._is_leaf = np.array([not grammar.slots[x] for x in rule_ids], bool)
        # A rule's rate backs off to the leaves of its symbol, or to all rules with slots.
        groups = ["" if grammar.slots[x] else grammar.rules[x].lhs for x in rule_ids]
        self._group_ids = np.unique(groups, return_inverse=True)[1].astype(np.int64)
        rates = np.array([statistics.mention_rates.get(rule_keys[x], np.nan) for x in rule_ids])
        self._is_seen = ~np.isnan(rates)
        group_rates = self._average_groups(np.nan_to_num(rates), self._is_seen)
        self._mention_rates = np.where(self._is_seen, rates, group_rates)

    def _average_groups(self, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        group_sums, group_counts = (np.bincount(self._group_ids, x) for x in (sums, counts))
        return ((group_sums + _PRIOR_MENTION_RATE) / (group_counts + 1))[self._group_ids]

    def _count_columns(self, derivation: Derivation) -> Counter[int]:
        columns = self.links.linker.columns
        return Counter(columns[x] for x in get_rule_ids(self.grammar, derivation) if x in columns)

    def fit_statistics(
        self, pairs: Sequence[tuple[Text, Derivation]], words: Collection[str]
    ) -> LinkStatistics:
        """Only `words` get a rate, so that the result holds no private value."""
        mention_sums, rule_counts = np.zeros((2, len(self._is_leaf)))
        use_sums, word_counts = dict[str, float](), Counter[str]()
        for text, derivation in pairs:
            scores, columns = (
                self.links.link_text(text).scores,
                list(self._count_columns(derivation)),
            )
            mention_sums[columns] += (
                scores[:, columns].max(0, initial=0) / _FULL_MENTION_SCORE
            ).clip(max=1)
            rule_counts[columns] += 1
            for word, row in zip(text.lowercase_words, scores, strict=True):
                if word in words and row.max(initial=0) > _MIN_LINK_SCORE:
                    use_sums[word] = use_sums.get(word, _PRIOR_USE_RATE) + float(
                        row[columns].max(initial=0) / row.max()
                    )
                    word_counts[word] += 1
        rates = (mention_sums + self._average_groups(mention_sums, rule_counts)) / (rule_counts + 1)
        return LinkStatistics(
            {
                x: round(float(rates[i]), 3)
                for x, i in self.links.linker.columns.items()
                if rule_counts[i]
            },
            {word: round(use_sums[word] / (count + 1), 3) for word, count in word_counts.items()},
            self._operand_types.count_events(derivation for _, derivation in pairs)
            | count_copies(pairs, words),
        )

    def _penalize_unmatched(self, scores: np.ndarray, columns: np.ndarray) -> float:
        """Match leaves to mentions greedily. A mention serves one leaf of each symbol."""
        penalty, is_free = 0.0, dict[int, np.ndarray]()
        for column in sorted(columns.tolist(), key=lambda x: -scores[:, x].max(initial=0)):
            free_words = is_free.setdefault(self._group_ids[column], np.ones(len(scores), bool))
            word_scores = scores[:, column] * free_words
            if (best_score := word_scores.max(initial=0)) > 0:
                is_near = abs(np.arange(len(scores)) - word_scores.argmax()) <= 1
                free_words &= ~(is_near & (word_scores >= 0.7 * best_score))
            penalty += self._mention_rates[column] * max(0, 1 - best_score / _FULL_MENTION_SCORE)
        return penalty

    def compute_features(self, text: Text, derivations: Sequence[Derivation]) -> np.ndarray:
        """Return [candidates, FEATURE_NAMES]."""
        scores, words = self.links.link_text(text).scores, text.lowercase_words
        use_rates = np.array(
            [self.statistics.use_rates.get(word, _PRIOR_USE_RATE) for word in words]
        )
        best_scores = scores.max(1, initial=0)
        mentions = (scores.max(0, initial=0) / _FULL_MENTION_SCORE).clip(max=1)
        penalties = self._mention_rates * (1 - mentions)
        relative_scores = scores**2 / (best_scores[:, None] + 1e-6)
        copy_log_odds = compute_copy_log_odds(text, self.statistics.event_counts)
        rows = []
        for derivation in derivations:
            counts = self._count_columns(derivation)
            columns, use_counts = np.array([*counts.items()], np.int64).reshape(-1, 2).T
            is_leaf = self._is_leaf[columns]
            # A word that is copied into a value is accounted for, whichever rules it links to.
            is_copied = find_copied_words(text, derivation)
            omitted = ~is_copied * (best_scores**2 - scores[:, columns].max(1, initial=0) ** 2)
            rows.append(
                [
                    use_rates @ omitted,
                    penalties[columns] @ ~is_leaf,
                    self._penalize_unmatched(
                        relative_scores, columns[is_leaf].repeat(use_counts[is_leaf])
                    ),
                    (use_counts - 1) @ is_leaf,
                    (is_leaf & ~self._is_seen[columns]).sum(),
                    len(derivation) / 10,
                    *self._operand_types.compute_penalties(
                        derivation, self.statistics.event_counts
                    ),
                    copy_log_odds @ is_copied,
                    (2 * mentions[columns] - 1) @ (~is_leaf & ~self._is_seen[columns]),
                ]
            )
        return np.array(rows, float).reshape(-1, len(FEATURE_NAMES))

"""Inferring which alternatives of a symbol are interchangeable, since grammars are rarely typed.

A leaf is a named rule without slots. `property: "price" | "city"` allows either anywhere, yet only
one goes with a number. The evidence is the contexts in which training uses each leaf, and names.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from functools import cache

import numpy as np

from grape_cli.features.linking import Linker
from grape_cli.features.rule_text import get_namespace_words, list_literals, split_identifier
from grape_cli.grammar.rules import Grammar

# The rules around a leaf, which stand in for the type that its position requires.
Context = tuple
# Siblings are compared pairwise, so only a sample of a long enumeration takes part.
_MAX_UNUSED_SIBLINGS = 200
_MIN_AGREEMENT_SCORE = 0.25
_CONCENTRATIONS = 2.0 ** np.arange(6, -4, -1)
_NAME_KERNEL_SCALE = 3.0
# A wrong pair does more harm than a missing one, so each occurrence counts this many times.
_EVIDENCE_WEIGHT = 2


class LeafNames:
    """Agreement between the names of leaves of different symbols: `city` and `geo.city.oslo`."""

    def __init__(self, grammar: Grammar, linker: Linker, used_steps: Container[object]) -> None:
        self.grammar, self.linker = grammar, linker
        leaves_by_symbol = defaultdict[str, list[int]](list)
        for rule_id in linker.columns:
            if not grammar.slots[rule_id] and grammar.rules[rule_id].lhs not in grammar.terminals:
                leaves_by_symbol[grammar.rules[rule_id].lhs].append(rule_id)
        for leaves in leaves_by_symbol.values():
            stride = 1 + len(leaves) // _MAX_UNUSED_SIBLINGS
            leaves[:] = [x for i, x in enumerate(leaves) if x in used_steps or i % stride == 0]
        # By leaf: the leaves of its symbol, itself included, and its literal's qualifier.
        self.siblings = {x: leaves for leaves in leaves_by_symbol.values() for x in leaves}
        self.namespaces = {x: get_namespace_words(grammar.rules[x]) for x in self.siblings}
        # The phrases of an operator, such as `less than`, are not a name to agree with.
        self._has_name = np.array(
            [
                bool(split_identifier("".join(list_literals(grammar.rules[x]))))
                for x in linker.columns
            ]
        )
        self._score_agreement = cache(self._compute_agreement_scores)
        self.find_partner = cache(self._find_partner)

    def _compute_agreement_scores(self, rule_id: int) -> np.ndarray:
        """For each named rule: how well this leaf's qualifier, or else its name, mentions it."""
        words = self.namespaces[rule_id]
        if not words or all(self.namespaces[x] == words for x in self.siblings[rule_id]):
            words = self.linker.phrases[rule_id][0]
        has_name = self._has_name[self.linker.columns[rule_id]]
        return self.linker.link_words(words).scores.max(0) * self._has_name * has_name

    def _find_partner(self, rule_id: int, other_id: int) -> int | None:
        """Return the sibling of `other_id` whose name agrees best with `rule_id`, if any does."""
        columns = self.linker.columns
        scores = {
            x: max(
                self._score_agreement(rule_id)[columns[x]],
                self._score_agreement(x)[columns[rule_id]],
            )
            for x in self.siblings[other_id]
        }
        best_id = max(scores, key=lambda x: scores[x] + 0.02 * (x == other_id))
        return best_id if scores[best_id] >= _MIN_AGREEMENT_SCORE else None


class LeafContexts:
    """A Dirichlet-multinomial model of each leaf's contexts, with one concentration per symbol.

    The concentration is high if the symbol's leaves share their contexts, so that any fits any.
    """

    def __init__(self, names: LeafNames, occurrences: Iterable[tuple[int, Context]]) -> None:
        self.names = names
        self._context_counts = defaultdict[int, Counter[Context]](Counter)
        for rule_id, context in occurrences:
            self._context_counts[rule_id][context] += 1
        self._get_concentration = cache(self._fit_concentration)
        self._get_weights = cache(self._compute_weights)

    def get_weights(self, rule_id: int, context: Context) -> dict[int, float]:
        """For each sibling of `rule_id`, return the probability that it fits `context`."""
        return self._get_weights(self.names.siblings[rule_id][0], context)

    def _list_seen_siblings(self, rule_id: int) -> list[int]:
        return [x for x in self.names.siblings[rule_id] if x in self._context_counts]

    def _fit_concentration(self, rule_id: int) -> float:
        """Maximize the leave-one-out likelihood of the contexts. The highest value wins a tie."""
        counters = [self._context_counts[x] for x in self._list_seen_siblings(rule_id)]
        totals = sum(counters, Counter[Context]())
        log_likelihoods = np.zeros(len(_CONCENTRATIONS))
        for counter in counters:
            for context, count in counter.items():
                prior = (totals[context] - 0.5) / totals.total()
                log_likelihoods += count * np.log(
                    (count - 1 + _CONCENTRATIONS * prior) / (counter.total() - 1 + _CONCENTRATIONS)
                )
        return float(_CONCENTRATIONS[log_likelihoods.round(6).argmax()])

    def _compute_weights(self, rule_id: int, context: Context) -> dict[int, float]:
        linker, concentration = self.names.linker, self._get_concentration(rule_id)
        seen_ids = self._list_seen_siblings(rule_id)
        seen_columns = [linker.columns[x] for x in seen_ids]
        has_context = np.array([context in self._context_counts[x] for x in seen_ids])
        weights = {}
        for sibling in self.names.siblings[rule_id]:
            counter = self._context_counts.get(sibling, Counter())
            # The fraction of leaves that occur in the context, weighted by similarity of names.
            similarities = linker.link_words(linker.phrases[sibling][0]).word_similarity.mean(0)
            kernel = np.exp(_NAME_KERNEL_SCALE * similarities[seen_columns])
            is_untyped = concentration / (
                concentration + max(counter.total(), 1) * _EVIDENCE_WEIGHT
            )
            probability = is_untyped + (1 - is_untyped) * (kernel @ has_context / kernel.sum()) * (
                not counter
            )
            weights[sibling] = 1.0 if context in counter else float(probability) ** 2
        return weights

"""Sibling substitution: synthetic pairs in which a rule and its mention are replaced together.

From `thai restaurants` and `cuisine = cuisine.thai`, it makes `chelsea restaurants` and
`district = district.chelsea`. A copied value is likewise replaced by an entry of the lexicon.
"""

import math
import random
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from grape_cli.core.sampling import sample_by_stride
from grape_cli.features.alignment.mentions import Span, find_mentions, to_character_slice
from grape_cli.features.augmentation.leaf_types import Context, LeafContexts, LeafNames
from grape_cli.features.copying import Text
from grape_cli.features.featurizer import Featurizer
from grape_cli.features.linking import STOP_WORDS
from grape_cli.features.operand_types import OperandTypes
from grape_cli.features.rule_text import NUMBER_WORDS, normalize_literal
from grape_cli.grammar.derivation import Derivation, Step, walk_derivation
from grape_cli.grammar.rules import Grammar

Pair = tuple[Text, Derivation]
# The probabilities of replacing a leaf, and a copied value.
_LEAF_RATE, _VALUE_RATE = 0.6, 0.4
# The probabilities of wording a leaf as a training text did, and as a part of its name.
_OBSERVED_PHRASE_RATE, _PARTIAL_PHRASE_RATE = 0.4, 0.3
_MAX_CONTEXT_DEPTH, _MAX_ATTEMPTS = 4, 3
# The work is quadratic in a derivation's length, so the leaves of a longer one are kept.
MAX_STEPS = 400
# The contexts and phrases of leaves are counted on fewer pairs than this.
_MAX_FITTED_PAIRS = 1000


class _Leaf(NamedTuple):
    rule_id: int
    mention: Span | None
    context: Context
    # The step indices of the nearby leaves whose names agree with this one's.
    partners: list[int]


class _Tree:
    """A derivation's structure. A branch is a node with several children that is not a list."""

    def __init__(self, grammar: Grammar, derivation: Derivation) -> None:
        _, self.symbols, self.parents = zip(*walk_derivation(grammar, derivation), strict=True)
        self.children = defaultdict[int, list[int]](list)
        for index, parent in enumerate(self.parents):
            self.children[parent].append(index)
        self._is_helper = [symbol in grammar.helpers for symbol in self.symbols]

    def is_branch(self, index: int) -> bool:
        return len(self.children[index]) > 1 and not self._is_helper[index]

    def list_ancestors(self, index: int) -> list[int]:
        ancestors = []
        while (index := self.parents[index]) >= 0:
            ancestors.append(index)
        return ancestors

    def find_head(self, index: int) -> int:
        """Descend through unit rules and helper rules to their last child."""
        while self.children[index] and not self.is_branch(index):
            index = self.children[index][-1]
        return index


class SiblingSubstitution:
    def __init__(self, featurizer: Featurizer, pairs: Mapping[int, Pair]) -> None:
        assert featurizer.links is not None
        self.featurizer, self.pairs = featurizer, pairs
        self.grammar, self.linker = featurizer.actions.grammar, featurizer.links.linker
        types = OperandTypes(self.grammar, self.linker.phrases, range(len(self.grammar.rules)))
        event_counts = featurizer.vocabulary.link_statistics.event_counts
        self._compute_penalty = lru_cache(2**14)(
            lambda x: types.compute_penalties(x, event_counts)[0]
        )
        used_steps = {step for _, derivation in pairs.values() for step in derivation}
        self.names = LeafNames(self.grammar, self.linker, used_steps)
        # By step index.
        self._get_leaves = cache(lambda index: self._find_leaves(*pairs[index]))
        sample_indices = sample_by_stride(list(pairs), _MAX_FITTED_PAIRS)
        featurizer.links.prepare_texts(pairs[index][0] for index in sample_indices)
        leaves = [(pairs[i][0], x) for i in sample_indices for x in self._get_leaves(i).values()]
        self._contexts = LeafContexts(self.names, ((x.rule_id, x.context) for _, x in leaves))
        self._observed_phrases = defaultdict[int, list[str]](list)
        for text, leaf in leaves:
            if leaf.mention:
                phrase = text.raw[to_character_slice(text, leaf.mention)]
                self._observed_phrases[leaf.rule_id].append(phrase)
        texts_by_value = defaultdict[str, list[str]](list)
        for synonym in featurizer.vocabulary.synonyms:
            texts_by_value[normalize_literal(synonym.value)].append(synonym.text)
        # By terminal: each text in the lexicon with its value.
        self._lexicon = defaultdict[str, list[tuple[str, str]]](list)
        for rule_id, value in featurizer.actions.values.items():
            texts = texts_by_value.get(normalize_literal(value), ())
            self._lexicon[self.grammar.rules[rule_id].lhs] += [(text, value) for text in texts]

    def sample_pair(self, index: int, rng: random.Random) -> Pair:
        """Return a variant of pair `index`, which may equal it."""
        (text, derivation), leaves = self.pairs[index], self._get_leaves(index)
        new_rule_ids: dict[int, int] = {}
        penalty = 0.0
        for step_index in rng.sample(list(leaves), len(leaves)):
            is_replaceable = leaves[step_index].mention and step_index not in new_rule_ids
            if is_replaceable and rng.random() < _LEAF_RATE:
                candidate = new_rule_ids | self._sample_changes(
                    leaves, step_index, new_rule_ids, rng
                )
                new_derivation = tuple(candidate.get(i, x) for i, x in enumerate(derivation))
                # Rejection sampling, against operand types that no training program combines.
                new_penalty = self._compute_penalty(new_derivation)
                if rng.random() < math.exp(min(penalty - new_penalty, 0)):
                    new_rule_ids, penalty = candidate, new_penalty
        steps: list[Step] = [new_rule_ids.get(i, step) for i, step in enumerate(derivation)]
        edits: dict[Span, str] = {}
        for step_index, rule_id in new_rule_ids.items():
            if mention := leaves[step_index].mention:
                edits.setdefault(mention, self._sample_phrase(rule_id, rng))
        if any(self._lexicon.values()):
            self._substitute_values(text, steps, edits, rng)
        characters = list(text.raw)
        for span, phrase in sorted(edits.items(), reverse=True):
            characters[to_character_slice(text, span)] = phrase
        return Text("".join(characters)), tuple(steps)

    def _find_leaves(self, text: Text, derivation: Derivation) -> dict[int, _Leaf]:
        if len(derivation) > MAX_STEPS:
            return {}
        tree, names = _Tree(self.grammar, derivation), self.names
        rule_ids = {
            i: x for i, x in enumerate(derivation) if isinstance(x, int) and x in names.siblings
        }
        mentions = find_mentions(self.grammar, self.linker, text.lowercase_words, rule_ids)
        branches = {i: [*filter(tree.is_branch, tree.list_ancestors(i))][:2] for i in rule_ids}

        def is_partner(index: int, other: int) -> bool:
            return (
                tree.symbols[index] != tree.symbols[other]
                and any(
                    x in branches[b]
                    for a, b in ((index, other), (other, index))
                    for x in branches[a][:1]
                )
                and names.find_partner(rule_ids[index], rule_ids[other]) == rule_ids[other]
            )

        leaves = {}
        for index, rule_id in rule_ids.items():
            partners = [other for other in rule_ids if is_partner(index, other)]
            context: list[object] = []
            for ancestor in tree.list_ancestors(index)[:_MAX_CONTEXT_DEPTH]:
                context.append(derivation[ancestor])
                if tree.is_branch(ancestor):
                    # The types of the later operands, such as a number or a kind of entity.
                    for head in (tree.find_head(x) for x in tree.children[ancestor] if x > index):
                        if head in rule_ids:
                            context.append(head in partners or names.namespaces[rule_ids[head]])
                        else:
                            context.append(
                                derivation[head]
                                if isinstance(derivation[head], int)
                                else tree.symbols[head]
                            )
                    break
            leaves[index] = _Leaf(rule_id, mentions.get(index), tuple(context), partners)
        return leaves

    def _sample_changes(
        self,
        leaves: dict[int, _Leaf],
        step_index: int,
        changed: Mapping[int, int],
        rng: random.Random,
    ) -> dict[int, int]:
        """Return new rule ids by step index, for one leaf and for those that depend on it."""
        weights = self._contexts.get_weights(leaves[step_index].rule_id, leaves[step_index].context)
        for rule_id in rng.choices(list(weights), list(weights.values()), k=_MAX_ATTEMPTS):
            changes = self._propagate_change(leaves, step_index, rule_id)
            if changes and not changes.keys() & changed.keys():
                probabilities = [
                    self._contexts.get_weights(x, leaves[index].context)[x]
                    for index, x in changes.items()
                ]
                if rng.random() * weights[rule_id] <= min(probabilities):
                    return changes
        return {}

    def _propagate_change(
        self, leaves: dict[int, _Leaf], step_index: int, rule_id: int
    ) -> dict[int, int]:
        """Keep partners and leaves with the same mention in agreement, or return nothing."""
        changes, pending, namespaces = {step_index: rule_id}, [step_index], self.names.namespaces
        while pending:
            leaf, new_id = leaves[pending[-1]], changes[pending.pop()]
            if namespaces[new_id] != namespaces[leaf.rule_id] and not leaf.partners:
                return {}
            coreferents = [
                i for i, x in leaves.items() if leaf.mention and x.mention == leaf.mention
            ]
            for other in sorted({*leaf.partners, *coreferents} - changes.keys()):
                old_id = leaves[other].rule_id
                partner = (
                    new_id if old_id == leaf.rule_id else self.names.find_partner(new_id, old_id)
                )
                if partner is None:
                    return {}
                if partner != old_id:
                    changes[other] = partner
                    pending.append(other)
        return changes

    def _substitute_values(
        self, text: Text, steps: list[Step], edits: dict[Span, str], rng: random.Random
    ) -> None:
        """Replace copied values in `steps` by the lexicon's, and add their texts to `edits`."""
        nodes = list(walk_derivation(self.grammar, tuple(steps)))
        for value, symbol in dict.fromkeys(
            (x, symbol) for x, symbol, _ in nodes if isinstance(x, str)
        ):
            spans = {
                (x.start, x.start + x.extra_word_count + 1)
                for x in self.featurizer.find_copies(text, value)
            }
            if len(spans) != 1 or not self._lexicon[symbol] or rng.random() >= _VALUE_RATE:
                continue
            span = spans.pop()
            if all(span[1] <= start or stop <= span[0] for start, stop in edits):
                edits[span], new_value = rng.choice(self._lexicon[symbol])
                for index, node in enumerate(nodes):
                    if node[:2] == (value, symbol):
                        steps[index] = new_value

    def _sample_phrase(self, rule_id: int, rng: random.Random) -> str:
        if self._observed_phrases[rule_id] and rng.random() < _OBSERVED_PHRASE_RATE:
            return rng.choice(self._observed_phrases[rule_id])
        phrases = self.linker.phrases[rule_id]
        words: Sequence[str] = rng.choice(phrases)
        if len(words) > 1 and len(phrases) == 1 and rng.random() < _PARTIAL_PHRASE_RATE:
            start = rng.randrange(len(words))
            part = words[start : rng.randint(start + 1, len(words))]
            scores, columns = self.linker.link_words(part).scores.max(0), self.linker.columns
            best_id = max(self.names.siblings[rule_id], key=lambda x: scores[columns[x]])
            if best_id == rule_id and part[-1] not in STOP_WORDS:
                words = part
        return " ".join(
            NUMBER_WORDS[int(word)]
            if word.isdecimal()
            and len(word) < 3
            and int(word) < len(NUMBER_WORDS)
            and rng.random() < 0.5
            else word
            for word in words
        )

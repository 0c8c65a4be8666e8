"""Synthetic pairs for the structures that training lacks, which are rules with slots.

An analogue replaces a rule's literals and their mention: `(SOUP leek)` and `a leek soup` give
`(PIE leek)` and `a leek pie`, if that parses. Otherwise a subtree is sampled through the rule, put
into words from its names, and substituted for a subtree of a training pair and for its words.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from grape_cli.core.errors import ParseError
from grape_cli.features.alignment.mentions import Span, find_mentions, to_character_slice
from grape_cli.features.augmentation.siblings import MAX_STEPS, Pair
from grape_cli.features.copying import Text
from grape_cli.features.featurizer import Featurizer
from grape_cli.features.rule_text import split_identifier
from grape_cli.grammar.analysis import compute_min_step_counts
from grape_cli.grammar.derivation import Derivation, Step, walk_derivation
from grape_cli.grammar.rules import decode_literal, is_literal
from grape_cli.grammar.sample import sample_terminal_value
from grape_cli.grammar.subtrees import find_subtree_ends
from grape_cli.languages import Language

_MAX_RULE_COUNT, _PAIRS_PER_RULE, _ATTEMPTS_PER_PAIR = 40, 24, 3
# A rule with at most this many training programs gets analogues.
_MAX_ANALOGUE_USE_COUNT = 2
# A sampled subtree takes each symbol's shortest rule below this depth, and above it any rule that
# needs at most this many steps more.
_MAX_RANDOM_DEPTH, _MAX_EXTRA_STEPS = 5, 6
# The probability of wording a rule by a reading or synonym instead of its literals.
_PARAPHRASE_RATE = 0.6
# A rule that texts mention less often than this is implicit, so its name is no cue for it.
_MIN_MENTION_RATE = 0.4


class _Node(NamedTuple):
    """A subtree of a training pair."""

    pair: Pair
    steps: slice
    # The mention of its root rule, and the words from the first mention in it to the last.
    mention: Span | None
    extent: Span | None
    # The end of the last mention of an earlier step.
    previous_stop: int


class StructureSubstitution:
    def __init__(
        self, language: Language, featurizer: Featurizer, pairs: Sequence[Pair], rng: random.Random
    ) -> None:
        assert featurizer.links is not None
        self.language, self.featurizer, self.rng = language, featurizer, rng
        self.grammar, self.linker = language.grammar, featurizer.links.linker
        self._mention_rates = featurizer.vocabulary.link_statistics.mention_rates
        self._step_counts = compute_min_step_counts(self.grammar)
        # The subtrees that can be replaced, by symbol; and the mentioned rules, by their shape.
        self._nodes_by_symbol = defaultdict[str, list[_Node]](list)
        self._nodes_by_shape = defaultdict[tuple, list[_Node]](list)
        # The symbols that some training program nests in themselves.
        self._nested_symbols: set[str] = set()
        for pair in pairs:
            if len(pair[1]) <= MAX_STEPS:
                self._index_nodes(pair)

    def sample_pairs(self, use_counts: Counter[Step]) -> list[list[Pair]]:
        """Return pairs for each structure that few programs use, by `use_counts`."""
        rule_ids = [
            rule_id
            for rule_id, slots in enumerate(self.grammar.slots)
            if use_counts[rule_id] <= _MAX_ANALOGUE_USE_COUNT
            and slots
            and self._count_steps(rule_id) <= MAX_STEPS
        ]
        self.rng.shuffle(rule_ids)
        groups: list[list[Pair]] = []
        covered_ids = {step for step, count in use_counts.items() if count}
        for rule_id in rule_ids[: 4 * _MAX_RULE_COUNT]:
            if pairs := self._collect_pairs(self._iterate_analogues(rule_id)):
                groups.append(pairs)
                covered_ids.update(*(derivation for _, derivation in pairs))
        sampled_groups = (
            self._collect_pairs(self._iterate_sampled_pairs(rule_id))
            for rule_id in rule_ids
            if rule_id not in covered_ids
        )
        groups += islice(filter(None, sampled_groups), _MAX_RULE_COUNT)
        return groups[:_MAX_RULE_COUNT]

    def _collect_pairs(self, attempts: Iterator[Pair | None]) -> list[Pair]:
        pairs = filter(None, islice(attempts, _ATTEMPTS_PER_PAIR * _PAIRS_PER_RULE))
        return list(islice(filter(self._has_derivable_values, pairs), _PAIRS_PER_RULE))

    def _has_derivable_values(self, pair: Pair) -> bool:
        actions = self.featurizer.actions
        return all(
            (actions.symbol_ids[symbol], step) in actions.value_ids
            or self.featurizer.find_copies(pair[0], step)
            for step, symbol, _ in walk_derivation(self.grammar, pair[1])
            if isinstance(step, str)
        )

    def _is_mentioned(self, rule_id: int) -> bool:
        return self._mention_rates.get(rule_id, 1) >= _MIN_MENTION_RATE

    def _count_steps(self, rule_id: int) -> int:
        return sum(self._step_counts.get(x, MAX_STEPS + 1) for x in self.grammar.slots[rule_id])

    def _get_shape(self, rule_id: int) -> tuple[bool, ...]:
        return tuple(map(is_literal, self.grammar.rules[rule_id].rhs))

    def _index_nodes(self, pair: Pair) -> None:
        text, derivation = pair
        named_ids = {
            index: step
            for index, step in enumerate(derivation)
            if isinstance(step, int) and step in self.linker.columns
            if self._is_mentioned(step)
        }
        mentions = find_mentions(self.grammar, self.linker, text.lowercase_words, named_ids)
        for index, step in enumerate(derivation):
            if isinstance(step, str) and (copies := self.featurizer.find_copies(text, step)):
                mentions[index] = copies[0].start, copies[0].start + copies[0].extra_word_count + 1
        # A leaf that the text words in another way would keep its words when it is replaced.
        unaligned = [i for i, x in named_ids.items() if i not in mentions]
        ends = find_subtree_ends(self.grammar, derivation)
        symbols = [symbol for _, symbol, _ in walk_derivation(self.grammar, derivation)]
        for index, (step, symbol) in enumerate(zip(derivation, symbols, strict=True)):
            if symbol in symbols[index + 1 : ends[index]]:
                self._nested_symbols.add(symbol)
            inside = [span for i, span in mentions.items() if index <= i < ends[index]]
            extent = (min(inside)[0], max(x[1] for x in inside)) if inside else None
            previous_stop = max((x[1] for i, x in mentions.items() if i < index), default=0)
            steps = slice(index, ends[index])
            node = _Node(pair, steps, mentions.get(index), extent, previous_stop)
            if isinstance(step, int) and node.mention:
                self._nodes_by_shape[self._get_shape(step)].append(node)
            is_contiguous = not extent or len(inside) == sum(
                extent[0] < stop and start < extent[1] for start, stop in mentions.values()
            )
            if is_contiguous and not any(index <= i < ends[index] for i in unaligned):
                self._nodes_by_symbol[symbol].append(node)

    def _iterate_analogues(self, rule_id: int) -> Iterator[Pair | None]:
        nodes = self._nodes_by_shape.get(self._get_shape(rule_id), [])
        if rule_id not in self.linker.columns or not self._is_mentioned(rule_id):
            return
        for node in self.rng.sample(nodes, len(nodes)):
            (text, derivation), pair = node.pair, None
            tokens = self._list_tokens(derivation, node.steps.start, rule_id)
            with suppress(ParseError):
                new_derivation = self.language.parse(" ".join(tokens))
                if node.mention and new_derivation.count(rule_id) > derivation.count(rule_id):
                    phrase = " ".join(self.rng.choice(self.linker.phrases[rule_id]))
                    pair = _replace_words(text, node.mention, phrase), new_derivation
            yield pair

    def _list_tokens(self, derivation: Derivation, step_index: int, rule_id: int) -> list[str]:
        """Return the program's tokens, with the literals of `rule_id` at `step_index`."""
        tokens, steps, pending = [], enumerate(derivation), [self.grammar.start]
        while pending:
            if is_literal(symbol := pending.pop()):
                tokens.append(decode_literal(symbol))
                continue
            index, step = next(steps)
            if isinstance(step, str):
                tokens.append(step)
            else:
                old, new = (self.grammar.rules[x].rhs for x in (step, rule_id))
                new = new if index == step_index else old
                pending += [y if is_literal(x) else x for x, y in zip(old, new, strict=True)][::-1]
        return tokens

    def _iterate_sampled_pairs(self, rule_id: int) -> Iterator[Pair | None]:
        symbol = self.grammar.rules[rule_id].lhs
        nodes = self._nodes_by_symbol.get(symbol, [])
        if symbol in self._nested_symbols and symbol not in self.grammar.helpers:
            # A symbol such as `expression` stands for many types, so most insertions are ill-typed.
            nodes = [node for node in nodes if node.steps.start == 0]
        while nodes:
            node, pair = self.rng.choice(nodes), None
            (text, derivation), (subtree, words) = node.pair, self._sample_rule(rule_id, 0)
            derivation = (*derivation[: node.steps.start], *subtree, *derivation[node.steps.stop :])
            span = node.extent or (node.previous_stop, node.previous_stop)
            named_ids = [x for x in subtree if isinstance(x, int) and x in self.linker.columns]
            has_cue = bool(words) and all(map(self._is_mentioned, named_ids[:1]))
            with suppress(ParseError):
                if has_cue and self.language.parse(self.language.render(derivation)) == derivation:
                    pair = _replace_words(text, span, " ".join(words)), derivation
            yield pair

    def _sample_rule(self, rule_id: int, depth: int) -> tuple[list[Step], list[str]]:
        """Return the steps of a random subtree that starts with `rule_id`, and its words."""
        steps: list[Step] = [rule_id]
        words: list[str] = []
        phrases = self.linker.phrases[rule_id]
        if phrases and not self._is_mentioned(rule_id):
            phrases = []
        # The rule's own words stay in their positions. A paraphrase goes at the first literal.
        name = list(phrases[0]) if phrases else []
        is_paraphrased = len(phrases) > 1 and self.rng.random() < _PARAPHRASE_RATE
        if is_paraphrased:
            name = list(self.rng.choice(phrases[1:]))
        for symbol in self.grammar.rules[rule_id].rhs:
            if not is_literal(symbol):
                child_steps, child_words = self._sample_symbol(symbol, depth + 1)
                steps += child_steps
                words += child_words
                continue
            parts = split_identifier(decode_literal(symbol))
            count = len(name) if is_paraphrased or not parts else sum(x in name for x in parts)
            words += name[:count]
            del name[:count]
        return steps, name + words

    def _sample_symbol(self, symbol: str, depth: int) -> tuple[list[Step], list[str]]:
        if nodes := self._nodes_by_symbol.get(symbol):
            # The shorter of two samples, since the subtree is added to a complete program.
            node = min(self.rng.choices(nodes, k=2), key=lambda x: x.steps.stop - x.steps.start)
            (text, derivation), extent = node.pair, node.extent
            words = [text.raw[to_character_slice(text, extent)]] if extent else []
            return list(derivation[node.steps]), words
        if symbol in self.grammar.terminals:
            accepts_value = self.language.accepts_value
            value = sample_terminal_value(self.grammar, symbol, accepts_value, self.rng) or ""
            return [value], [value.strip("\"'")]
        step_counts = {x: self._count_steps(x) for x in self.grammar.rule_ids_by_lhs[symbol]}
        max_count = min(step_counts.values()) + _MAX_EXTRA_STEPS * (depth < _MAX_RANDOM_DEPTH)
        rule_ids = [x for x, count in step_counts.items() if count <= max_count]
        return self._sample_rule(self.rng.choice(rule_ids), depth)


def _replace_words(text: Text, span: Span, phrase: str) -> Text:
    """An empty `span` inserts `phrase` before the word at that index."""
    if span[0] == span[1]:
        offset = text.words[span[0] - 1].end if span[0] else 0
        return Text(f"{text.raw[:offset]} {phrase} {text.raw[offset:].lstrip()}".strip())
    characters = to_character_slice(text, span)
    return Text(text.raw[: characters.start] + phrase + text.raw[characters.stop :])

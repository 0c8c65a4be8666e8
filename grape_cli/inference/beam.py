"""The beam of one input: its live hypotheses, and the candidates that they complete."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from grape_cli.core.errors import ParseError
from grape_cli.features.actions import Frontier
from grape_cli.features.copying import Text
from grape_cli.grammar.derivation import Derivation, Step
from grape_cli.nn.attention import MASKED_SCORE
from grape_cli.tasks.base import Task


class SearchOptions(NamedTuple):
    width: int
    # The number of candidates that the caller needs.
    top: int
    # Hypotheses more than this many nats behind the best are pruned.
    margin: float
    length_bonus: float
    # How far behind a candidate, in nats, reranking can still raise another above it; 0 if none.
    rerank_margin: float
    # Whether a program parses. It is slow, so the caller caches it.
    is_valid: Callable[[str], bool]


class Hypothesis(NamedTuple):
    log_prob: float
    frontier: Frontier
    # The decoder's input for the next step, and the words that the last step used.
    step_row: tuple[int, ...]
    source_words: Sequence[int]
    # The steps so far as a linked list, (last, previous), and their number of rules and values.
    history: Any
    derivation_length: int


class Candidate(NamedTuple):
    program: str
    derivation: Derivation
    # Summed over every action sequence that prints this program.
    log_prob: float
    step_count: int


class Beam:
    def __init__(self, task: Task, text: Text, options: SearchOptions) -> None:
        self.featurizer = featurizer = task.featurizer
        self.language, self.text, self.options = task.target_language, text, options
        root = featurizer.actions.root
        first_row = featurizer.build_step_row(featurizer.start_action, root, root)
        self.hypotheses = [Hypothesis(0.0, root, first_row, (), None, 0)]
        # By program. Only those that could prune another are known to parse.
        self.candidates: dict[str, Candidate] = {}
        # By terminal and start word, then by copy id: the value, and whether it is accepted.
        self.copied_values = defaultdict[tuple[int, int], dict[int, tuple[str, bool]]](dict)
        self._get_aligned_words = featurizer.align_words(text)

    def advance(self, expansions: Sequence[dict[Step, float]], step_index: int) -> list[int]:
        """Keep the best of the hypotheses' `expansions`, and return each survivor's parent."""
        featurizer, actions = self.featurizer, self.featurizer.actions
        parents, parent_indices = self.hypotheses, []
        ranked = [
            (parents[parent_index].log_prob + log_prob, parent_index, step)
            for parent_index, log_probs in enumerate(expansions)
            for step, log_prob in log_probs.items()
        ]
        ranked.sort(key=itemgetter(0), reverse=True)
        self.hypotheses = []
        threshold = self._compute_threshold(step_index)
        for log_prob, parent_index, step in ranked:
            if len(self.hypotheses) == self.options.width or log_prob < threshold:
                break
            parent = parents[parent_index]
            if isinstance(step, str):
                source_words = [x.start + 1 for x in featurizer.find_copies(self.text, step)]
                frontier, size = parent.frontier.rest, 1
                rule = featurizer.get_value_rule(parent.frontier.symbol, step, bool(source_words))
                action = rule if rule >= 0 else featurizer.copy_action
            else:
                frontier = actions.advance_frontier(parent.frontier, step, step_index)
                action, source_words, size = step, [], actions.sizes[step]
            history = (step, parent.history)
            if frontier is None:
                self._add_candidate(history, log_prob, step_index + 1)
                threshold = max(threshold, self._compute_threshold(step_index))
                continue
            step_row = featurizer.build_step_row(action, parent.frontier, frontier)
            source_words = source_words or self._get_aligned_words(step)
            length = parent.derivation_length + size
            self.hypotheses.append(
                Hypothesis(log_prob, frontier, step_row, source_words, history, length)
            )
            parent_indices.append(parent_index)
            threshold = max(threshold, log_prob - self.options.margin)
        return parent_indices

    def estimate_cutoff(self, expansions: Sequence[dict[Step, float]], step_index: int) -> float:
        """Return a log-probability below which `advance` would keep no further expansion."""
        log_probs = sorted(
            parent.log_prob + log_prob
            for parent, steps in zip(self.hypotheses, expansions, strict=True)
            # A step that completes the program takes no slot, and the program may be invalid.
            if parent.frontier.rest is not None
            for log_prob in steps.values()
        )
        width, margin = self.options.width, self.options.margin
        return max(
            self._compute_threshold(step_index),
            log_probs[-1] - margin if log_probs else -math.inf,
            log_probs[-width] if len(log_probs) >= width else -math.inf,
        )

    def _compute_threshold(self, step_index: int) -> float:
        """Log-probabilities only fall, so a hypothesis below this one cannot reach the top."""
        options = self.options
        if len(self.candidates) < options.top:
            return MASKED_SCORE / 2
        scores = sorted(
            candidate.log_prob + options.length_bonus * (candidate.step_count - step_index - 1)
            for candidate in self.candidates.values()
        )
        if not options.rerank_margin:
            return scores[-options.top]
        last_score = scores[-options.width] if len(scores) >= options.width else -math.inf
        return max(scores[-options.top] - min(options.rerank_margin, options.margin), last_score)

    def _add_candidate(self, history: Any, log_prob: float, step_count: int) -> None:
        steps = []
        while history:
            step, history = history
            steps.append(step)
        derivation = self.featurizer.actions.unfold_steps(reversed(steps))
        try:
            program = self.language.render(derivation)
        except ParseError:
            return
        rank = sum(other.log_prob >= log_prob for other in self.candidates.values())
        if rank < self.options.top and not self.options.is_valid(program):
            return
        known = self.candidates.get(program, Candidate(program, derivation, -math.inf, step_count))
        self.candidates[program] = known._replace(log_prob=add_log_probs(log_prob, known.log_prob))


def add_log_probs(a: float, b: float) -> float:
    return max(a, b) + math.log1p(math.exp(-abs(a - b)))

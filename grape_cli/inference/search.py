"""Beam search over legal steps, batched across inputs."""

from collections.abc import Sequence
from functools import cache, cached_property, partial

import numpy as np
import torch
from torch import Tensor

from grape_cli.features.copying import Text
from grape_cli.features.link_scores import LinkScorer
from grape_cli.grammar.derivation import Step
from grape_cli.inference.beam import Beam, Candidate, Hypothesis, SearchOptions, add_log_probs
from grape_cli.inference.decoding import IncrementalDecoder
from grape_cli.nn.attention import MASKED_SCORE
from grape_cli.nn.ensemble import Ensemble
from grape_cli.tasks.base import ModelInput, Task

# Below this, a hypothesis is cut short as soon as it is longer than 99% of the training programs.
_MIN_LOG_PROB = -25.0
# Finished texts are dropped, which copies the memory, when fewer than this fraction are active.
_MIN_ACTIVE_FRACTION = 0.7
# Several copies can spell one value, so they are summed down to this many nats below the cutoff.
_COPY_SUM_MARGIN = 2.0

# Each live hypothesis with its beam, and each one's next steps with their log-probabilities.
Rows = list[tuple[Beam, Hypothesis]]
Expansions = list[dict[Step, float]]


class BeamSearch:
    def __init__(self, task: Task, network: Ensemble) -> None:
        self.task, self.network = task, network.eval()
        self.actions, self.vocabulary = task.featurizer.actions, task.featurizer.vocabulary
        with torch.no_grad():
            self.tables = [member.compute_tables() for member in network.members]
        self._accepts_value = cache(task.target_language.accepts_value)

    @cached_property
    def link_scorer(self) -> LinkScorer:
        links = self.task.featurizer.links
        assert links is not None
        return LinkScorer(self.actions.grammar, links, self.vocabulary.link_statistics)

    def find_candidates(
        self, inputs: Sequence[ModelInput], options: SearchOptions
    ) -> list[list[Candidate]]:
        """Return each input's candidates, unordered. There are none if no program parses."""
        beams = active_beams = [Beam(self.task, text, options) for text, _ in inputs]
        decoder = IncrementalDecoder(
            self.network, self.tables, [x.rows for x in inputs], options.width
        )
        while rows := [(beam, x) for beam in active_beams for x in beam.hypotheses]:
            live_indices = [index for index, beam in enumerate(active_beams) if beam.hypotheses]
            if len(live_indices) < _MIN_ACTIVE_FRACTION * len(active_beams):
                decoder.select_texts(live_indices)
                active_beams = [active_beams[index] for index in live_indices]
            row_counts = [len(beam.hypotheses) for beam in active_beams]
            log_probs = decoder.score_steps([x for _, x in rows], np.array(row_counts))
            expansions = self._expand_rows(rows, decoder, log_probs, options)
            parent_rows: list[int] = []
            offset = 0
            for beam, row_count in zip(active_beams, row_counts, strict=True):
                if row_count:
                    parents = beam.advance(
                        expansions[offset : offset + row_count], decoder.step_index
                    )
                    parent_rows += [offset + parent for parent in parents]
                    offset += row_count
            decoder.advance(parent_rows)
        return [list(beam.candidates.values()) for beam in beams]

    def _expand_rows(
        self, rows: Rows, decoder: IncrementalDecoder, log_probs: Tensor, options: SearchOptions
    ) -> Expansions:
        """Return each row's most probable next steps, summing all ways to produce one value."""
        actions, vocabulary = self.actions, self.vocabulary
        thresholds = (log_probs.amax(1, keepdim=True) - options.margin).clamp_(min=MASKED_SCORE / 2)
        scores, ids = log_probs[:, : len(actions)].topk(min(options.width + 1, len(actions)))
        is_kept = scores > thresholds
        is_kept[:, 0] = scores[:, 0] > MASKED_SCORE / 2
        expansions: Expansions = [{} for _ in rows]
        columns = is_kept.nonzero()[:, 0].tolist(), ids[is_kept].tolist(), scores[is_kept].tolist()
        for row, action, score in zip(*columns, strict=True):
            expansions[row][actions.values.get(action, action)] = score
        for row, (_, hypothesis) in enumerate(rows):
            max_length = 2 * vocabulary.max_step_count + 50
            if hypothesis.log_prob < _MIN_LOG_PROB:
                max_length = vocabulary.p99_step_count
            symbol = hypothesis.frontier.symbol
            if hypothesis.derivation_length > max_length and not actions.is_terminal[symbol]:
                action = actions.shortest_completions[symbol]
                expansions[row] = {action: log_probs[row, action].item()}
        word_log_probs = log_probs[:, len(actions) :]
        scores, start_words = word_log_probs.topk(min(options.width + 4, word_log_probs.shape[1]))
        # Each row's best start word comes first, since its copies rule out most of the others.
        is_first = scores > thresholds
        is_first[:, 1:] = False
        row_thresholds = [MASKED_SCORE / 2] * len(rows)
        self._add_copies(expansions, rows, decoder, start_words, is_first, row_thresholds, options)
        if (is_remaining := (scores > MASKED_SCORE / 2) & ~is_first).any():
            row_thresholds = _compute_copy_thresholds(rows, expansions, decoder.step_index)
            is_remaining &= scores > torch.tensor(row_thresholds, device=scores.device)[:, None]
            self._add_copies(
                expansions, rows, decoder, start_words, is_remaining, row_thresholds, options
            )
        return expansions

    def _add_copies(
        self,
        expansions: Expansions,
        rows: Rows,
        decoder: IncrementalDecoder,
        start_words: Tensor,
        is_selected: Tensor,
        row_thresholds: Sequence[float],
        options: SearchOptions,
    ) -> None:
        row_indices, ranks = is_selected.nonzero(as_tuple=True)
        if not len(row_indices):
            return
        transforms, start_words = self.vocabulary.copy_transforms, start_words[row_indices, ranks]
        log_probs = decoder.score_copies(row_indices, start_words)
        scores, copy_ids = log_probs.topk(min(options.width + len(transforms), log_probs.shape[1]))
        columns: list[list] = [x.tolist() for x in (row_indices, start_words, scores, copy_ids)]
        for row, start_word, row_scores, row_copy_ids in zip(*columns, strict=True):
            (beam, hypothesis), row_expansions = rows[row], expansions[row]
            best_score = max(row_expansions.values(), default=MASKED_SCORE)
            threshold = max(best_score - options.margin, row_thresholds[row])
            symbol = hypothesis.frontier.symbol
            values = beam.copied_values[symbol, start_word]
            for score, copy_id in zip(row_scores, row_copy_ids, strict=True):
                if score < threshold:
                    break
                if copy_id not in values:
                    values[copy_id] = self._spell_copy(beam.text, symbol, start_word, copy_id)
                value, is_accepted = values[copy_id]
                if value in row_expansions:
                    row_expansions[value] = add_log_probs(row_expansions[value], score)
                elif is_accepted:
                    row_expansions[value] = score
                    threshold = max(threshold, score - options.margin)

    def _spell_copy(
        self, text: Text, symbol: int, start_word: int, copy_id: int
    ) -> tuple[str, bool]:
        """Return the copy's value, and whether the terminal `symbol` accepts it."""
        transforms = self.vocabulary.copy_transforms
        extra_word_count, transform_index = divmod(copy_id, len(transforms))
        is_accepted = partial(self._accepts_value, self.actions.symbols[symbol])
        value = text.spell_copy(
            start_word - 1, extra_word_count, transforms[transform_index], is_accepted
        )
        return value, is_accepted(value)


def _compute_copy_thresholds(rows: Rows, expansions: Expansions, step_index: int) -> list[float]:
    """Return the log-probability below which a copy cannot change each row's beam."""
    thresholds: list[float] = []
    while (start := len(thresholds)) < len(rows):
        beam = rows[start][0]
        beam_expansions = expansions[start : start + len(beam.hypotheses)]
        cutoff = beam.estimate_cutoff(beam_expansions, step_index) - _COPY_SUM_MARGIN
        thresholds += [
            max(
                cutoff - hypothesis.log_prob,
                max(steps.values(), default=MASKED_SCORE) - beam.options.margin,
                MASKED_SCORE / 2,
            )
            for hypothesis, steps in zip(beam.hypotheses, beam_expansions, strict=True)
        ]
    return thresholds

"""From examples to ranked programs: batching, search, reranking and spacing."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import batched, islice
from typing import NamedTuple

import numpy as np
import torch

from grape_cli.core.errors import GrapeError, ParseError
from grape_cli.data.examples import Example, Split
from grape_cli.data.readers.methods import MethodExamples
from grape_cli.data.splits import select_examples
from grape_cli.features.batching import split_batches
from grape_cli.features.copying import Text
from grape_cli.features.spacing import apply_spacing
from grape_cli.grammar.derivation import Derivation
from grape_cli.inference.beam import SearchOptions
from grape_cli.inference.reranking import (
    RERANKERS,
    Prediction,
    get_reranker_weights,
    rerank_candidates,
    sort_by_expected_f1,
)
from grape_cli.inference.search import BeamSearch
from grape_cli.inference.sharding import map_shards
from grape_cli.inference.teacher_forcing import run_teacher_forcing
from grape_cli.nn.ensemble import Ensemble
from grape_cli.tasks.base import ModelInput, Task

# An input with no candidate that parses is searched again, unpruned and at least this wide.
_RETRY_BEAM_WIDTH = 20
# Bounds on a batch. Pruning leaves most beams far from full, so it allows more of them.
_MAX_HYPOTHESES, _MAX_PRUNED_HYPOTHESES, _MAX_BATCH_TOKENS = 320, 1280, 2**14
# Methods are encoded this many at a time, which bounds memory.
_METHOD_CHUNK_SIZE = 4096

# Whether a program is acceptable to the user.
Validator = Callable[[str], object]


class Ranking(NamedTuple):
    """The result of searching one input."""

    text: Text
    # Best first. There are none if search found no program that parses and is accepted.
    predictions: list[Prediction]
    # The derivation of the best prediction.
    derivation: Derivation


def predict_programs(
    task: Task, network: Ensemble, examples: Split, beam_width: int, top: int = 1
) -> list[list[Prediction]]:
    """Return 1 to `top` distinct programs for each example, best first. All of them parse."""
    search, width = BeamSearch(task, network), max(beam_width, top)

    def predict_texts(indices: Sequence[int]) -> list[list[Prediction]]:
        inputs = task.encode_inputs(select_examples(examples, indices))
        rankings = rank_programs(search, inputs, width, top)
        return [x.predictions or [build_fallback_prediction(search, x.text)] for x in rankings]

    def predict_names(indices: Sequence[int]) -> list[list[Prediction]]:
        results = []
        for chunk in batched(indices, _METHOD_CHUNK_SIZE):
            inputs = task.encode_inputs(select_examples(examples, chunk))
            rankings = rank_programs(search, inputs, width, width)
            results += [sort_by_expected_f1(x.predictions)[:top] for x in rankings]
        return results

    if isinstance(examples, MethodExamples):
        return map_shards(predict_names, examples.methods.node_counts.tolist(), network.device)
    return map_shards(predict_texts, [len(x.text) for x in examples], network.device)


@torch.inference_mode()
def rank_programs(
    search: BeamSearch,
    inputs: Sequence[ModelInput],
    beam_width: int,
    top: int,
    validator: Validator | None = None,
) -> list[Ranking]:
    if search.task.input_kind == "none":
        raise GrapeError(
            "this run was trained without text, so it has embeddings but cannot predict from text. "
            "Train on pairs, starting from it with --init-from."
        )
    settings, sizes = search.network.settings, np.array([len(rows) for _, rows in inputs])
    results = [Ranking(text, [], ()) for text, _ in inputs]
    rerank_margin = max((RERANKERS[x].margin for x in get_reranker_weights(search)), default=0)
    for width, is_pruned in (beam_width, top == 1), (max(beam_width, _RETRY_BEAM_WIDTH), False):
        order = np.argsort(sizes, kind="stable").tolist()
        pending = [index for index in order if not results[index].predictions]
        batch_size = max(1, (_MAX_PRUNED_HYPOTHESES if is_pruned else _MAX_HYPOTHESES) // width)
        for indices in split_batches(pending, sizes, batch_size, _MAX_BATCH_TOKENS):
            format_program = cache(partial(_format_program, search))
            options = SearchOptions(
                width=width,
                top=top,
                margin=settings.margin if is_pruned else math.inf,
                length_bonus=settings.length_bonus,
                rerank_margin=rerank_margin,
                is_valid=cache(partial(_is_valid, search, format_program, validator)),
            )
            batch = [inputs[index] for index in indices]
            groups = list(zip(batch, search.find_candidates(batch, options), strict=True))
            for index, ((text, _), candidates), reranked in zip(
                indices, groups, rerank_candidates(search, groups), strict=True
            ):
                if best := list(islice((x for x in reranked if options.is_valid(x.program)), top)):
                    results[index] = Ranking(
                        text,
                        [Prediction(format_program(program), x) for program, x in best],
                        next(x.derivation for x in candidates if x.program == best[0].program),
                    )
    return results


def _format_program(search: BeamSearch, program: str) -> str:
    return apply_spacing(search.task.target_language, search.vocabulary.spacing, program)


def _is_valid(
    search: BeamSearch,
    format_program: Callable[[str], str],
    validator: Validator | None,
    program: str,
) -> bool:
    try:
        search.task.target_language.check_prediction(program)
    except ParseError:
        return False
    # The language still has this program's parse, which formatting needs too.
    formatted_program = format_program(program)
    return validator is None or bool(validator(formatted_program))


def build_fallback_prediction(search: BeamSearch, text: Text) -> Prediction:
    """Return the run's fixed short program, for a text that has no candidate."""
    program = search.vocabulary.fallback_program
    corpus = search.task.encode_examples([Example(text.raw, program)])
    outputs = run_teacher_forcing(search.network, corpus)
    return Prediction(program, sum(x.output.log_probs.sum().item() for x in outputs))

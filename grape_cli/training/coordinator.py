"""Rank 0's part of training: it validates, writes checkpoints and reports failures."""

import logging
import shlex
from collections.abc import Callable
from functools import partial

import torch

from grape_cli.core.errors import GrapeError, Interrupted
from grape_cli.core.files import delete_partial_files
from grape_cli.data.examples import Split
from grape_cli.data.splits import select_examples
from grape_cli.embeddings.table import Embeddings
from grape_cli.inference.confidence import extract_features, fit_calibration, write_calibration
from grape_cli.inference.prediction import rank_programs
from grape_cli.inference.scoring import list_metrics, score_predictions, score_split
from grape_cli.inference.search import BeamSearch
from grape_cli.inference.teacher_forcing import compute_mean_loss
from grape_cli.metrics import Metric
from grape_cli.nn.devices import is_out_of_memory
from grape_cli.storage.checkpoints import get_weights, read_tensors, save_tensors, set_weights
from grape_cli.storage.runs import (
    EMBEDDINGS_FILE,
    HISTORY_FILE,
    MODEL_FILE,
    RESUME_FILE,
    Run,
    get_best_dev_score,
)
from grape_cli.storage.schema import TrainerStateRecord, ValidationRecord
from grape_cli.storage.splits import get_embedded_split_path
from grape_cli.tasks.base import Corpus
from grape_cli.training.trainer import DivergenceError, Trainer, TrainerState
from grape_cli.training.worker import serialize_job

_MAX_VALIDATION_EXAMPLES = 1000
# Calibration searches as many dev examples as give this many hypotheses in all members' beams.
_CALIBRATION_HYPOTHESES, _MIN_CALIBRATION_EXAMPLES = 3000, 100

_logger = logging.getLogger("grape")


def select_validation_examples(dev: Split) -> Split:
    return _sample_evenly(dev, _MAX_VALIDATION_EXAMPLES)


def _sample_evenly(examples: Split, max_count: int) -> Split:
    """Take evenly spaced examples, because a file is often sorted by kind or by source."""
    count = min(len(examples), max_count)
    return select_examples(examples, [index * len(examples) // count for index in range(count)])


def save_snapshot(run: Run, trainer: Trainer) -> None:
    tensors, state = trainer.get_snapshot()
    save_tensors(run.path / RESUME_FILE, tensors, state.model_dump())


def load_snapshot(run: Run, trainer: Trainer) -> None:
    with read_tensors(run.path / RESUME_FILE) as (tensors, header):
        trainer.restore_snapshot(tensors, TrainerStateRecord.model_validate(header))


def run_coordinator(
    run: Run,
    trainer: Trainer,
    dev: Split,
    report_progress: Callable[[TrainerState], None],
    user_metric: Metric | None,
) -> None:
    """Train to the end of the budget, calibrate, and delete the files that only resuming needs."""
    metrics = list_metrics(trainer.task, user_metric)[:1]
    dev_corpus = trainer.task.encode_examples(dev)

    def save_checkpoint(should_validate: bool) -> None:
        if should_validate:
            _validate_checkpoint(run, trainer, dev, dev_corpus, metrics)
        save_snapshot(run, trainer)

    _log_start(run, trainer)
    try:
        with trainer.group.broadcast_job(partial(serialize_job, trainer, run.manifest)):
            trainer.run_training(save_checkpoint, report_progress)
    except Interrupted as stop:
        command = f"grape train --resume --run {shlex.quote(str(run.path))}"
        raise Interrupted(f"{stop} Continue with: {command}", stop.signal_number) from None
    except DivergenceError as error:
        raise GrapeError(
            f"{error} {_describe_checkpoint(run)} Train again with a lower learning_rate."
        ) from None
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise GrapeError(
            f"out of memory at step {trainer.state.step_count}. {_describe_checkpoint(run)} Free "
            "some memory and add --resume, or train again with more gradient_accumulation_steps."
        ) from None
    if dev and trainer.task.input_kind == "text":
        _calibrate_checkpoint(run, trainer, dev, metrics)
    (run.path / RESUME_FILE).unlink()
    if train_path := get_embedded_split_path(run, "train"):
        train_path.unlink()
    delete_partial_files(run.path)


def _calibrate_checkpoint(
    run: Run, trainer: Trainer, dev: Split, metrics: list[str | Metric]
) -> None:
    """Fit the confidence of the kept checkpoint, which replaces the weights of `trainer`."""
    task, network, beam_width = trainer.task, trainer.network, trainer.settings.beam
    with read_tensors(run.path / MODEL_FILE) as (weights, _):
        set_weights(network, weights)
    max_count = _CALIBRATION_HYPOTHESES // (beam_width * len(network.members))
    examples = _sample_evenly(dev, max(max_count, _MIN_CALIBRATION_EXAMPLES))
    search = BeamSearch(task, network)
    rankings = rank_programs(search, task.encode_inputs(examples), beam_width, 1)
    programs = [x.predictions[0].program if x.predictions else None for x in rankings]
    correct = score_predictions(task, programs, examples, metrics).correct
    write_calibration(run, fit_calibration(extract_features(search, rankings), correct))


def _validate_checkpoint(
    run: Run, trainer: Trainer, dev: Split, dev_corpus: Corpus, metrics: list[str | Metric]
) -> None:
    state, task, network = trainer.state, trainer.task, trainer.network.eval()
    dev_score = dev_loss = None
    if dev:
        dev_score = score_split(task, network, dev, metrics, 1).headline_score
        dev_loss = compute_mean_loss(network, dev_corpus)
    # The later weights win a tie, and always win without a dev split.
    is_best = dev_score is None or dev_score >= (get_best_dev_score(state.history) or 0)
    if is_best:
        _build_embeddings(trainer).save(run.path / EMBEDDINGS_FILE)
        save_tensors(run.path / MODEL_FILE, get_weights(network))
    assert state.loss is not None
    state.history.append(
        ValidationRecord(
            step=state.step_count,
            progress=state.progress,
            examples_seen=state.examples_seen,
            train_seconds=state.train_seconds,
            loss=state.loss,
            epoch=trainer.epochs,
            dev_loss=dev_loss,
            dev_score=dev_score,
            best=is_best,
        )
    )
    run.write_records(HISTORY_FILE, state.history)


@torch.no_grad()
def _build_embeddings(trainer: Trainer) -> Embeddings:
    graph = trainer.task.graph
    vectors = trainer.network.primary.embedding().detach().cpu().numpy()
    embeddings = Embeddings(
        vectors,
        graph.grammar,
        trainer.corpus.node_counts,
        trainer.settings.model_dump(),
        graph.tokens,
    )
    return embeddings.mask_private_values(trainer.task.featurizer.vocabulary.private_rule_ids)


def _log_start(run: Run, trainer: Trainer) -> None:
    step_count, process_count = trainer.state.step_count, trainer.group.size
    parameter_count = sum(parameter.numel() for parameter in trainer.network.parameters())
    action = (
        f"Resuming {run.path} from step {step_count:,}" if step_count else f"Training {run.path}"
    )
    _logger.info(
        f"{action}: {len(trainer.train):,} examples, {len(trainer.task.graph.grammar.rules):,} "
        f"rules, {parameter_count:,} parameters, on {trainer.device}"
        + (f", in {process_count} processes" if process_count > 1 else "")
    )


def _describe_checkpoint(run: Run) -> str:
    if run.has_checkpoint:
        return f"The last good checkpoint is kept in {run.path}."
    return "No checkpoint had been saved."

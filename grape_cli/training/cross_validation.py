"""Estimating a run's accuracy from its training pairs alone."""

import logging
import random
from collections.abc import Callable

from grape_cli.core.errors import GrapeError
from grape_cli.data.splits import select_examples
from grape_cli.inference.answers import Answer, answer_examples
from grape_cli.inference.confidence import DEFAULT_CALIBRATION
from grape_cli.inference.evaluation import EvaluationOptions, EvaluationResult, evaluate_model
from grape_cli.inference.model import Model
from grape_cli.inference.search import BeamSearch
from grape_cli.storage.splits import load_split
from grape_cli.tasks.base import TextResources
from grape_cli.training import pipeline
from grape_cli.training.distributed import ProcessGroup
from grape_cli.training.trainer import Trainer, TrainerState

DEFAULT_FOLD_COUNT = 4

_logger = logging.getLogger("grape")


def assign_folds(texts: list[str], fold_count: int) -> list[int]:
    """Return each text's fold. Equal texts share one, so that none is scored after training."""
    distinct_texts = list(dict.fromkeys(texts))
    if not 2 <= fold_count <= len(distinct_texts):
        raise GrapeError(
            f"cross-validation needs from 2 folds up to the number of distinct texts, "
            f"{len(distinct_texts):,}, not {fold_count}"
        )
    random.Random(0).shuffle(distinct_texts)
    folds_by_text = {text: index % fold_count for index, text in enumerate(distinct_texts)}
    return [folds_by_text[text] for text in texts]


def cross_validate(
    model: Model,
    fold_count: int,
    options: EvaluationOptions,
    report_progress: Callable[[TrainerState], None] = lambda state: None,
) -> EvaluationResult:
    """Train from scratch with the run's settings once for each fold, and predict that fold."""
    if model.task.input_kind != "text":
        raise GrapeError("cross-validation needs a run that was trained on pairs")
    if model.run.manifest.data is None:
        raise GrapeError(f"{model.run.path} does not record its training data. Train it again.")
    settings, vocabulary = model.run.settings, model.task.featurizer.vocabulary
    resources = TextResources(vocabulary.encoder_spec, model.task.word_encoder, vocabulary.synonyms)
    examples = load_split(model.run, "train")
    folds, answers = assign_folds([x.text for x in examples], fold_count), dict[int, Answer]()
    answer_options = options.build_answer_options(model.run)
    for fold in range(fold_count):
        _logger.info(f"Training fold {fold + 1} of {fold_count}.")
        train = select_examples(examples, [index for index, x in enumerate(folds) if x != fold])
        test_indices = [index for index, x in enumerate(folds) if x == fold]
        task, corpus = pipeline.fit_vocabulary(model.task.spec, train, settings, None, resources)
        network = pipeline.initialize_network(task, corpus, settings, None)
        trainer = Trainer(task, network, train, corpus, ProcessGroup(str(model.network.device)))
        trainer.run_training(report_progress=report_progress)
        test = select_examples(examples, test_indices)
        fold_answers = answer_examples(
            BeamSearch(task, network), test, answer_options, DEFAULT_CALIBRATION
        )
        answers.update(zip(test_indices, fold_answers, strict=True))
    return evaluate_model(model, examples, options, [answers[x] for x in range(len(examples))])

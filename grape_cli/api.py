"""`grape train` and `grape evaluate` as functions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grape_cli.configs.settings import merge_settings, validate_settings
from grape_cli.data.sources import DataSource
from grape_cli.inference import DEFAULT_MIN_CONFIDENCE
from grape_cli.inference.evaluation import (
    EvaluationOptions,
    evaluate_model,
    load_evaluation_split,
    read_test_split,
)
from grape_cli.inference.model import Model
from grape_cli.metrics import load_metric
from grape_cli.metrics.user_functions import FunctionReference, load_validator
from grape_cli.training.cross_validation import cross_validate
from grape_cli.training.distributed import ProcessGroup
from grape_cli.training.pipeline import TrainingRequest, train_run


def train(
    *,
    settings: Mapping[str, Any] | None = None,
    run: str | Path | None = None,
    device: str = "auto",
    resume: bool = False,
    init_from: str | Path | None = None,
    metric: FunctionReference | None = None,
    **data: Any,
) -> Model:
    """Train, and return the best checkpoint. `data` takes the command's options for data.

    `metric` chooses the checkpoint: a function of a predicted and a reference program.
    """
    converted_settings = validate_settings(settings or {}).model_dump()
    request = TrainingRequest(
        dataset=DataSource.from_options(data).load_dataset() if data or not resume else None,
        overrides=merge_settings({key: converted_settings[key] for key in settings or {}}),
        run_directory=Path(run) if run else None,
        resume=resume,
        init_from=Path(init_from) if init_from else None,
        group=ProcessGroup(device),
        metric=load_metric(metric),
    )
    return Model(train_run(request).run, device)


def evaluate(
    model: Model,
    split: str = "test",
    *,
    test: Any = None,
    text_column: str | None = None,
    program_column: str | None = None,
    beam: int | None = None,
    by_examples: bool = False,
    folds: int | None = None,
    metric: FunctionReference | None = None,
    validator: FunctionReference | None = None,
    min_confidence: float = DEFAULT_MIN_CONFIDENCE,
) -> dict[str, Any]:
    """Score one of the run's splits, the data in `test`, or its training pairs in `folds` folds."""
    options = EvaluationOptions(
        beam_width=beam,
        by_examples=by_examples,
        metric=load_metric(metric),
        validator=load_validator(validator),
        min_confidence=min_confidence,
    )
    if folds is not None:
        return cross_validate(model, folds, options).summary
    if test is None:
        examples = load_evaluation_split(model.run, split)
    else:
        source = DataSource.from_options(
            {"test": test, "text_column": text_column, "program_column": program_column}
        )
        examples = read_test_split(model.run, source)
    return evaluate_model(model, examples, options).summary

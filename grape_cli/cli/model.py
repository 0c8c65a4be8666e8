"""`grape evaluate` and `grape predict`."""

__lazy_modules__ = [
    "grape_cli.cli.answers",
    "grape_cli.cli.progress",
    "grape_cli.data.benchmarks",
    "grape_cli.data.examples",
    "grape_cli.data.sources",
    "grape_cli.inference.answers",
    "grape_cli.inference.evaluation",
    "grape_cli.inference.model",
    "grape_cli.metrics",
    "grape_cli.metrics.user_functions",
    "grape_cli.reports.evaluation_report",
    "grape_cli.reports.maps",
    "grape_cli.reports.page",
    "grape_cli.storage.output_paths",
    "grape_cli.storage.runs",
    "grape_cli.training.cross_validation",
]

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from grape_cli.cli.answers import (
    answer_standard_input,
    print_answer_json,
    print_answer_text,
    print_method_names,
)
from grape_cli.cli.options import (
    Device,
    Force,
    Json,
    ProgramColumn,
    RunDirectory,
    TextColumn,
    open_run,
)
from grape_cli.cli.output import print_json, print_message, print_text
from grape_cli.cli.progress import show_training_progress
from grape_cli.core.errors import GrapeError, import_extra
from grape_cli.core.files import write_atomic
from grape_cli.data.benchmarks import get_benchmark
from grape_cli.data.examples import Split
from grape_cli.data.sources import DataSource
from grape_cli.inference import DEFAULT_MIN_CONFIDENCE
from grape_cli.inference.answers import AnswerOptions
from grape_cli.inference.evaluation import (
    EvaluationOptions,
    EvaluationResult,
    evaluate_model,
    load_evaluation_split,
    read_test_split,
)
from grape_cli.inference.model import Model, build_text_examples
from grape_cli.metrics import load_metric
from grape_cli.metrics.user_functions import load_validator
from grape_cli.reports.evaluation_report import format_evaluation
from grape_cli.reports.maps import is_plot, render_coverage_page
from grape_cli.reports.page import find_script_path
from grape_cli.storage.output_paths import check_destination, require_suffix
from grape_cli.storage.runs import Run
from grape_cli.training.cross_validation import DEFAULT_FOLD_COUNT, cross_validate

BeamWidth = Annotated[
    int | None, typer.Option("--beam", min=1, max=1000, help="The beam width. Default: the run's.")
]
EditedGrammar = Annotated[
    str | None,
    typer.Option("--grammar", help="An edited version of the run's grammar, to use instead."),
]
Lexicon = Annotated[
    list[Path] | None, typer.Option("--lexicon", help="Synonyms to add to the run's.")
]
MetricOption = Annotated[
    str | None,
    typer.Option(
        "--metric",
        metavar="MODULE:FUNCTION",
        help="Your function of (prediction, reference): True, False or a score from 0 to 1.",
    ),
]
ValidatorOption = Annotated[
    str | None,
    typer.Option(
        "--validator",
        metavar="MODULE:FUNCTION",
        help="Your function of a program. Candidates for which it is false or raises are dropped.",
    ),
]
MinConfidence = Annotated[
    float,
    typer.Option(
        min=0,
        max=1,
        help="Abstain below this confidence. The default refuses off-topic text and lost values; "
        "0 answers every text that has words.",
    ),
]
_PREDICTION_FIELDS = ["text", "gold", "prediction", "correct"]


def evaluate_run(
    run_directory: RunDirectory = None,
    split: Annotated[
        str | None, typer.Option(help="One of the run's splits. Default: test.")
    ] = None,
    test: Annotated[
        list[Path] | None, typer.Option(help="Score this data instead. Repeat it to add files.")
    ] = None,
    test_text: Annotated[
        list[Path] | None, typer.Option(help="Instead of --test: its texts.")
    ] = None,
    test_programs: Annotated[
        list[Path] | None, typer.Option(help="Instead of --test: its programs.")
    ] = None,
    text_column: TextColumn = None,
    program_column: ProgramColumn = None,
    fold_count: Annotated[
        int | None,
        typer.Option(
            "--folds", min=2, help="Cross-validate on the training pairs: train this many times."
        ),
    ] = None,
    grammar: EditedGrammar = None,
    lexicon: Lexicon = None,
    beam_width: BeamWidth = None,
    metric: MetricOption = None,
    validator: ValidatorOption = None,
    min_confidence: MinConfidence = DEFAULT_MIN_CONFIDENCE,
    plot: Annotated[
        Path | None, typer.Option(help="Draw accuracy against coverage: a .png, .svg or .html.")
    ] = None,
    predictions: Annotated[
        Path | None, typer.Option(help="Write each prediction here, as JSON Lines.")
    ] = None,
    grammar_errors: Annotated[
        bool,
        typer.Option("--grammar-errors", help="Count illegal rules; needs grammar_mask=false."),
    ] = False,
    by_examples: Annotated[
        bool,
        typer.Option(
            "--by-examples", help="Choose among 20 regexes by the data's example strings."
        ),
    ] = False,
    device: Device = "auto",
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Score a run.

    \b
    Examples:
      grape evaluate
      grape evaluate --test more.tsv --predictions predictions.jsonl
      grape evaluate --metric checks:has_same_rows --plot coverage.png
    """
    run = open_run(run_directory)
    path_options = {"test": test, "test_text": test_text, "test_programs": test_programs}
    paths = {name: value for name, value in path_options.items() if value}
    source = DataSource(paths=paths, text_column=text_column, program_column=program_column)
    if split and paths:
        raise GrapeError("give --split or --test, not both")
    if (text_column or program_column) and not test:
        raise GrapeError("--text-column and --program-column name the columns of --test")
    input_paths = [
        *(path for value in paths.values() for path in value),
        *run.list_data_paths(),
        *(lexicon or ()),
        *([Path(grammar)] if grammar else []),
    ]
    if predictions:
        if run.manifest.kind in ("programs", "sampled"):
            raise GrapeError("this run was trained without text, so it makes no predictions")
        check_destination(predictions, force, _is_predictions_file, input_paths)
    if plot:
        if run.manifest.kind != "pairs":
            raise GrapeError("--plot needs a run that was trained on pairs")
        if predictions and plot.resolve() == predictions.resolve():
            raise GrapeError(f"--plot and --predictions are both {plot}")
        render_plot = _load_plot_renderer(plot)
        check_destination(plot, force, is_plot, input_paths)
    options = EvaluationOptions(
        beam_width=beam_width,
        by_examples=by_examples,
        with_grammar_errors=grammar_errors,
        metric=load_metric(metric),
        validator=load_validator(validator),
        min_confidence=min_confidence,
    )
    has_other_options = bool(split or paths or grammar or lexicon or by_examples or grammar_errors)
    if fold_count and has_other_options:
        raise GrapeError(
            "--folds scores the run's training pairs, and takes no other data or grammar"
        )
    if not (fold_count or has_other_options) and _has_only_training_pairs(run):
        print_message("This run has no test or dev split. Cross-validating on its training pairs.")
        fold_count = min(DEFAULT_FOLD_COUNT, run.manifest.splits["train"])
    if fold_count:
        split = f"train in {fold_count} folds"
        with show_training_progress() as report:
            result = cross_validate(Model(run, device), fold_count, options, report)
    else:
        split, examples = _read_examples(run, split, source)
        model = Model(run, device, grammar=grammar, lexicon=lexicon or ())
        result = evaluate_model(model, examples, options)
    if predictions:
        write_atomic(predictions, _format_predictions(result))
    if plot:
        write_atomic(plot, render_plot(result.summary["coverage_curve"]))
    if run.manifest.benchmark and (note := get_benchmark(run.manifest.benchmark).note):
        print_message(f"note: {note}")
    summary = {"run": str(run.path), "split": split} | result.summary
    if as_json:
        print_json(summary)
    else:
        for line in format_evaluation(summary):
            print_text(line)


def _load_plot_renderer(path: Path) -> Callable[[Any], bytes | str]:
    suffix = require_suffix(path, (".png", ".svg", ".html"))
    if suffix == ".html":
        find_script_path("plotly")
        return render_coverage_page
    import_extra("matplotlib", "plot")
    images = import_extra("grape_cli.reports.images", "plot")
    return partial(images.render_coverage_image, suffix=suffix)


def _format_predictions(result: "EvaluationResult") -> str:
    scores, lines = result.scores, []
    for index, example in enumerate(result.examples):
        values = example.text, example.program, scores.predictions[index], scores.correct[index]
        row: dict[str, Any] = dict(zip(_PREDICTION_FIELDS, values, strict=True))
        if result.confidences:
            row["confidence"] = result.confidences[index]
        lines.append(f"{json.dumps(row)}\n")
    return "".join(lines)


def _has_only_training_pairs(run: "Run") -> bool:
    manifest = run.manifest
    has_other_split = any(size for name, size in manifest.splits.items() if name != "train")
    return manifest.kind == "pairs" and manifest.data is not None and not has_other_split


def _read_examples(run: "Run", split: str | None, source: "DataSource") -> "tuple[str, Split]":
    """Return the name and the examples of the data to score."""
    if paths := source.paths:
        name = ", ".join(map(str, paths.get("test") or paths.get("test_programs", [])))
        return name, read_test_split(run, source)
    if not split and not run.manifest.splits.get("test") and run.manifest.splits.get("dev"):
        print_message("This run has no test split. Scoring dev, which chose its checkpoint.")
        split = "dev"
    return split or "test", load_evaluation_split(run, split or "test")


def _is_predictions_file(head: bytes) -> bool:
    try:
        fields = list(json.loads(head.partition(b"\n")[0]))
        return fields in (_PREDICTION_FIELDS, [*_PREDICTION_FIELDS, "confidence"])
    except (ValueError, TypeError):
        return False


def predict_texts(
    texts: Annotated[
        list[str] | None,
        typer.Argument(metavar="[TEXT]...", help="Default: the lines of standard input."),
    ] = None,
    run_directory: RunDirectory = None,
    top: Annotated[
        int,
        typer.Option(
            min=1,
            max=1000,
            help="Show this many programs, each with its confidence and log-probability.",
        ),
    ] = 1,
    min_confidence: MinConfidence = DEFAULT_MIN_CONFIDENCE,
    validator: ValidatorOption = None,
    grammar: EditedGrammar = None,
    lexicon: Lexicon = None,
    beam_width: BeamWidth = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Print a program for each text. A naming run takes source files and names their methods.

    Where the model abstains, the line is empty and the reason goes to standard error. Each line of
    standard input is answered as it arrives.

    \b
    Example:
      grape predict "show the names of customers in Oslo" --top 3
    """
    run = open_run(run_directory)
    model = Model(run, device, grammar=grammar, lexicon=lexicon or ())
    if run.manifest.kind == "naming":
        if validator:
            raise GrapeError("--validator needs a run that was trained on pairs")
        print_method_names(model, texts or [], top, beam_width, as_json)
        return
    options = AnswerOptions(
        beam_width or run.settings.beam, top, min_confidence, load_validator(validator)
    )
    print_answer = print_answer_json if as_json else partial(print_answer_text, top=top)
    if not texts:
        answer_standard_input(model, options, print_answer)
        return
    examples = build_text_examples(model.check_texts(texts))
    for example, answer in zip(examples, model.answer_examples(examples, options), strict=True):
        print_answer(example, answer)

"""CLI commands end to end, and the same operations through the Python API."""

import os
import statistics
import tempfile
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import grape_cli as grape
from benchmarks.speed import inputs
from benchmarks.speed.inputs import AUTOMATION_GRAMMAR_PATH
from benchmarks.speed.timing import measure_grape, measure_python, print_measurement, time_call
from grape_cli.embeddings.neighbours import find_nearest_rows

_ONE_STEP_SETTINGS = {"steps": 1, "validations": 1, "holdout": 0}


def _format_settings(settings: dict[str, Any]) -> list[str]:
    return [f"--set={key}={value}" for key, value in settings.items()]


@cache
def train_automation_model(device: str) -> grape.Model:
    return grape.train(
        train=inputs.write_pairs(2000),
        grammar=AUTOMATION_GRAMMAR_PATH,
        settings={"steps": 200, "validations": 1},
        device=device,
    )


def _measure_feature(
    name: str,
    arguments: Sequence[object],
    api_call: Callable[[], object] | None = None,
    stdin: str = "",
) -> None:
    command = measure_grape(*arguments, stdin=stdin)
    with (
        tempfile.TemporaryDirectory() as empty_directory,
        patch.dict(os.environ, GRAPE_CACHE=empty_directory),
    ):
        api_details = f"API {time_call(api_call):.3g} s" if api_call else ""
    details = f"{command.peak_megabytes:5,.0f} MB  {api_details}"
    print_measurement(name, command.seconds, "s", details)


def _measure_grammar_features(rule_count: int, device: str) -> None:
    path, run_directory = inputs.write_grammar(rule_count), f"sampled-{rule_count}"
    size_label, settings = f"{rule_count:,} rules", {"steps": 10, "validations": 1}
    run_option = f"--run={run_directory}"
    load_embeddings = partial(grape.Embeddings.load, f"{run_directory}/embeddings.safetensors")
    _measure_feature(
        f"build-graph, {size_label}",
        ["build-graph", path],
        lambda: grape.RelationGraph(grape.load_language(path).grammar).edge_count,
    )
    _measure_feature(
        f"train 10 steps, {size_label}",
        ["train", "--grammar", path, run_option, "--device", device, *_format_settings(settings)],
        lambda: grape.train(grammar=path, settings=settings, device=device),
    )
    _measure_feature(
        f"export, {size_label}",
        ["export", f"{rule_count}.safetensors", run_option],
        lambda: load_embeddings().save("exported.safetensors"),
    )
    _measure_feature(
        f"neighbours, {size_label}",
        ["neighbours", 1, run_option],
        lambda: find_nearest_rows(load_embeddings().vectors, 1, 10),
    )
    _measure_feature(f"probe, {size_label}", ["probe", run_option])
    _measure_feature(f"plot, {size_label}", ["plot", f"{rule_count}.png", run_option])


def _measure_parsing(path: Path, statement_count: int) -> None:
    program = "when a_b > 1 then " + " ; ".join(["stop a_b"] * statement_count)
    _measure_feature(
        f"parse {path.suffix}, {statement_count:,} statements",
        ["parse", path],
        partial(grape.load_language(path).parse, program),
        program,
    )


def _measure_program_features(program_count: int, model: grape.Model, device: str) -> None:
    programs = [program for _, program in inputs.generate_pairs(program_count, seed=1)]
    path = Path(f"programs-{program_count}.txt")
    path.write_text("\n".join(programs))
    options = "--programs", path, "--run", model.run.path
    _measure_feature(
        f"tokenize, {program_count:,} programs",
        ["tokenize", *options, "-o", path.with_suffix(".jsonl")],
        lambda: list(map(grape.RuleTokenizer.from_run(model.run.path).encode, programs)),
    )
    _measure_feature(
        f"embed, {program_count:,} programs",
        ["embed", *options, "--device", device, "-o", path.with_suffix(".safetensors")],
        lambda: model.embed_programs(programs),
    )


def _measure_few_shot(device: str) -> None:
    """The defaults for a few pairs, but for the budget. They download the encoder."""
    settings, run_option = {"steps": 100, "members": 1}, "--run=few-shot"
    data = "--grammar", AUTOMATION_GRAMMAR_PATH, "--train", inputs.write_pairs(40)
    _measure_feature(
        "train 100 steps, 40 pairs",
        ["train", *data, run_option, "--device", device, *_format_settings(settings)],
    )
    model = grape.Model("few-shot", device)
    for text_count in 1, 200:
        texts = [text for text, _ in inputs.generate_pairs(text_count, seed=1)]
        _measure_feature(
            f"predict with linking, {text_count:,} texts",
            ["predict", run_option, "--device", device],
            partial(model.search, texts),
            "\n".join(texts),
        )


def _measure_pair_features(pair_count: int, model: grape.Model, device: str) -> None:
    path = inputs.write_pairs(pair_count, seed=1)
    texts = [text for text, _ in inputs.generate_pairs(pair_count, seed=1)]
    model_options = "--run", model.run.path, "--device", device
    _measure_feature(
        f"check, {pair_count:,} pairs",
        ["check", "--grammar", AUTOMATION_GRAMMAR_PATH, "--train", path],
    )
    _measure_feature(
        f"predict, {pair_count:,} texts",
        ["predict", *model_options],
        lambda: model.search(texts),
        "\n".join(texts),
    )
    _measure_feature(
        f"evaluate, {pair_count:,} pairs",
        ["evaluate", "--test", path, *model_options],
        lambda: grape.evaluate(model, test=path),
    )


def _measure_naming(file_count: int, device: str) -> None:
    options: dict[str, Any] = {
        "task": "naming",
        "grammar": "python",
        "train": inputs.write_python_sources(file_count),
        "device": device,
    }
    flags = [f"--{key}={value}" for key, value in options.items()]
    _measure_feature(
        f"train naming 1 step, {inputs.FUNCTIONS_PER_FILE * file_count:,} methods",
        ["train", *flags, *_format_settings(_ONE_STEP_SETTINGS)],
        lambda: grape.train(**options, settings=_ONE_STEP_SETTINGS),
    )


def measure_features(device: str) -> None:
    """Each command with an empty cache, and its API call in a process that has imported torch."""
    model = train_automation_model(device)
    for rule_count in 100, 3000:
        _measure_grammar_features(rule_count, device)
    for path in AUTOMATION_GRAMMAR_PATH, inputs.write_antlr_grammar():
        for statement_count in 1, 10_000:
            _measure_parsing(path, statement_count)
    for pair_count in 20, 2000:
        _measure_pair_features(pair_count, model, device)
        _measure_program_features(pair_count, model, device)
    _measure_few_shot(device)
    for file_count in 2, 500:
        _measure_naming(file_count, device)


def measure_startup(device: str) -> None:
    """Commands against `import torch`, in 5 rounds, since a shared machine's speed drifts."""
    run_directory = train_automation_model(device).run.path
    [(text, _)] = inputs.generate_pairs(1, seed=2)
    commands = [
        ["--help"],
        ["export", "exported.safetensors", f"--run={run_directory}"],
        ["neighbours", "1", f"--run={run_directory}"],
        ["predict", text, f"--run={run_directory}", "--device", device],
    ]
    rounds = [
        [
            measure_python("-c", "import torch").seconds,
            *(measure_grape(*x).seconds for x in commands),
        ]
        for _ in range(5)
    ]
    import_seconds, *command_seconds = map(statistics.median, zip(*rounds, strict=True))
    print_measurement("import torch", import_seconds, "s")
    for (name, *_), seconds in zip(commands, command_seconds, strict=True):
        print_measurement(name, seconds, "s", f"{seconds / import_seconds:.2f} of import torch")


def measure_grammar_loading(_device: str) -> None:
    """`build-graph` against `lark.Lark.open`, each including interpreter startup."""
    paths = [inputs.write_grammar(100), inputs.write_grammar(2000)]
    if grammars_directory := os.environ.get("GRAPE_GRAMMARS"):
        paths.append(Path(grammars_directory, "lark/sqlite.lark"))
    lark_source = "import lark, sys; lark.Lark.open(sys.argv[1])"
    typer_source = "import lark, typer\ndef main(path: str): pass\ntyper.run(main)"
    typer_seconds = measure_python("-c", typer_source, "x", repeat_count=5).seconds
    print_measurement("An empty typer command that imports lark", typer_seconds, "s")
    for path in paths:
        grape_seconds = measure_grape("build-graph", path, repeat_count=3).seconds
        lark_seconds = measure_python("-c", lark_source, path, repeat_count=3).seconds
        details = f"lark {lark_seconds:.2f} s: {lark_seconds / grape_seconds:.1f}x"
        print_measurement(path.name, grape_seconds, "s", details)

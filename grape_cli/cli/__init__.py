"""The `grape` command. Its modules import their dependencies lazily, so that it starts quickly."""

import gc
import io
import sys
from typing import Annotated

import typer

from grape_cli.cli import check, compare, embed, graph, model, runs, tokenize, train, vectors
from grape_cli.cli.options import Command
from grape_cli.cli.output import log_to_stderr, print_message
from grape_cli.core.errors import GrapeError, Interrupted
from grape_cli.core.version import __version__

_GC_THRESHOLD = 100_000

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("build-graph", cls=Command)(graph.build_graph)
app.command("parse", cls=Command)(check.parse_program)
app.command("check", cls=Command)(check.check_data)
app.command("train", cls=Command)(train.train_model)
app.command("compare", cls=Command)(compare.compare_models)
app.command("runs", cls=Command)(runs.show_runs)
app.command("evaluate", cls=Command)(model.evaluate_run)
app.command("predict", cls=Command)(model.predict_texts)
app.command("export", cls=Command)(vectors.export_vectors)
app.command("tokenize", cls=Command)(tokenize.tokenize_programs)
app.command("embed", cls=Command)(embed.embed_program_files)
app.command("neighbours", cls=Command)(vectors.show_neighbours)
app.command("plot", cls=Command)(vectors.plot_vectors)
app.command("probe", cls=Command)(vectors.probe_vectors)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"grape {__version__}")
        raise typer.Exit


@app.callback()
def parse_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Embed a grammar's rules, and turn text into programs.

    \b
    Example:
      grape build-graph demo
      grape train --dataset demo
      grape export embeddings.safetensors
    """


def main() -> None:
    # Imports and preprocessing allocate millions of long-lived objects, and few cycles.
    gc.set_threshold(_GC_THRESHOLD)
    # Input and output are UTF-8 in every locale.
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        with log_to_stderr():
            app(prog_name="grape")
    except Interrupted as stop:
        print_message(str(stop))
        sys.exit(128 + stop.signal_number)
    except GrapeError as error:
        print_message(f"error: {error}")
        sys.exit(1)
    except OSError as error:
        location = f"{error.filename}: " if error.filename else ""
        print_message(f"error: {location}{error.strerror or error}")
        sys.exit(1)

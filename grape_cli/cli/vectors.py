"""The commands that need only the vectors: `export`, `neighbours`, `plot` and `probe`."""

__lazy_modules__ = [
    "grape_cli.embeddings.export",
    "grape_cli.embeddings.neighbours",
    "grape_cli.embeddings.probes",
    "grape_cli.embeddings.programs",
    "grape_cli.embeddings.table",
    "grape_cli.reports.maps",
    "grape_cli.reports.page",
    "grape_cli.storage.output_paths",
]

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from grape_cli.cli.graph import choose_node
from grape_cli.cli.options import Force, Json, RunDirectory, open_run
from grape_cli.cli.output import print_json, print_message, print_text
from grape_cli.core.errors import GrapeError, import_extra
from grape_cli.core.files import write_atomic
from grape_cli.core.formatting import format_count
from grape_cli.embeddings.export import export_embeddings
from grape_cli.embeddings.neighbours import find_nearest_rows
from grape_cli.embeddings.probes import run_probes
from grape_cli.embeddings.programs import ProgramEmbeddings, is_program_file
from grape_cli.embeddings.table import Embeddings, load_run_embeddings
from grape_cli.reports.maps import (
    build_curves,
    build_map,
    is_plot,
    render_curves_page,
    render_map_page,
)
from grape_cli.reports.page import find_script_path
from grape_cli.storage.output_paths import check_destination, require_suffix

ExportPath = Annotated[Path | None, typer.Option("--from", help="An export, instead of a run.")]
NoValues = Annotated[
    bool, typer.Option("--no-values", help="Leave out the rules that training added for values.")
]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The random seed.")]

_PROBE_TITLES = {
    "same_lhs": "Neighbours share the left-hand symbol",
    "same_parent": "Neighbours share a parent",
    "shared_rhs": "Neighbours share a right-hand symbol",
    "edge": "Held-out edges rank above non-edges",
}


def export_vectors(
    file: Annotated[
        Path, typer.Argument(help=".safetensors, .tsv (TensorBoard), or .txt or .vec (word2vec).")
    ],
    run_directory: RunDirectory = None,
    export_path: ExportPath = None,
    normalize: Annotated[
        bool, typer.Option("--normalize", help="Scale each vector to length 1.")
    ] = False,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a run's embeddings to a file. Values from a single training program are masked.

    \b
    Example:
      grape export embeddings.safetensors
      grape export vectors.tsv --from embeddings.safetensors
    """
    embeddings = _load_embeddings(run_directory, export_path)[1].mask_private_values()
    embeddings = embeddings.normalize() if normalize else embeddings
    files = list(map(str, export_embeddings(embeddings, file, force)))
    row_count, width = embeddings.vectors.shape
    unused = [x for x, count in zip(embeddings.labels, embeddings.counts, strict=True) if not count]
    if as_json:
        return print_json({"files": files, "rows": row_count, "width": width, "unused": unused})
    noun = "symbol" if embeddings.tokens else "rule"
    vectors = format_count(row_count, f"{noun} vector")
    print_text(f"Wrote {vectors} of width {width} to {' and '.join(files)}")
    if unused:
        print(f"Training never used {format_count(len(unused), noun)} (--json lists them).")
    else:
        print(f"Training used every {noun}.")


def show_neighbours(
    query: Annotated[str, typer.Argument(help="A rule's or program's id, or part of its label.")],
    top: Annotated[int, typer.Option(min=1, help="The number of neighbours.")] = 10,
    run_directory: RunDirectory = None,
    export_path: ExportPath = None,
    as_json: Json = False,
) -> None:
    """List the rules nearest to a rule, or the programs nearest to one, by cosine similarity.

    \b
    Example:
      grape neighbours 7
      grape neighbours 'expr -> Call' --top 5 --from embeddings.safetensors
      grape neighbours src/main.py --from programs.safetensors
    """
    if export_path and export_path.is_file() and not run_directory:
        with export_path.open("rb") as file:
            if is_program_file(file.read(1024)):
                return _show_program_neighbours(export_path, query, top, as_json)
    _, embeddings = _load_embeddings(run_directory, export_path)
    labels, counts = embeddings.labels, embeddings.counts
    query_row = choose_node(embeddings.graph, query)
    neighbours = find_nearest_rows(embeddings.vectors, query_row, top)
    if not counts[query_row]:
        print_message(f"Training never used {labels[query_row]}")
    if as_json:
        return print_json(
            [
                {"id": row, "label": labels[row], "similarity": similarity, "count": counts[row]}
                for row, similarity in neighbours
            ]
        )
    print_text(f"Nearest to {query_row}: {labels[query_row]}\n\nsimilarity     id     uses  label")
    for row, similarity in neighbours:
        print_text(f"{similarity:10.3f}  {row:5}  {counts[row]:7,}  {labels[row]}")


def _show_program_neighbours(path: Path, query: str, top: int, as_json: bool) -> None:
    programs = ProgramEmbeddings.load(path)
    query_row, *other_rows = programs.find_rows(query)
    description = f"{query_row}: {programs.describe_row(query_row)}"
    if other_rows:
        print_message(f"{1 + len(other_rows):,} rows match; using {description}")
    neighbours = find_nearest_rows(programs.vectors, query_row, top)
    if as_json:
        return print_json(
            [
                {"id": row, "label": programs.labels[row], "similarity": similarity}
                | ({"name": programs.names[row]} if programs.names[row] else {})
                for row, similarity in neighbours
            ]
        )
    print_text(f"Nearest to {description}\n\nsimilarity       id  origin")
    for row, similarity in neighbours:
        print_text(f"{similarity:10.3f}  {row:7}  {programs.describe_row(row)}")


def plot_vectors(
    file: Annotated[Path, typer.Argument(help="A .png, .svg or .html file.")],
    run_directories: Annotated[
        list[Path] | None,
        typer.Option("--run", help="A run; repeat it to compare. Default: the newest."),
    ] = None,
    export_paths: Annotated[
        list[Path] | None, typer.Option("--from", help="An export; repeat it to compare.")
    ] = None,
    curves: Annotated[
        bool, typer.Option("--curves", help="Draw training curves instead of a map.")
    ] = False,
    match: Annotated[str, typer.Option(help="Map only the labels that contain this.")] = "",
    labels: Annotated[int, typer.Option(min=0, help="The maximum number of labels.")] = 40,
    points: Annotated[
        int, typer.Option(min=1, max=20_000, help="The maximum number of points.")
    ] = 2000,
    no_values: NoValues = False,
    seed: Seed = 0,
    force: Force = False,
) -> None:
    """Draw a t-SNE map of the embeddings, or training curves.

    \b
    Example:
      grape plot map.html
      grape plot both.png --run runs/demo-001 --run runs/demo-002
      grape plot curves.svg --curves
    """
    suffix = require_suffix(file, (".png", ".svg", ".html"))
    check_destination(file, force, is_plot)
    if curves and export_paths:
        raise GrapeError("--curves needs a run: an export has no training history")
    if is_page := suffix == ".html":
        find_script_path("plotly")
    else:
        import_extra("matplotlib", "plot")
        images = import_extra("grape_cli.reports.images", "plot")

    directories: Sequence[Path | None] = run_directories or []
    if not directories and not export_paths:
        directories = [None]
    if curves:
        charts = build_curves([open_run(directory) for directory in directories])
        content = (
            render_curves_page(charts) if is_page else images.render_curves_image(charts, suffix)
        )
    else:
        tables = [_load_embeddings(directory, None, no_values) for directory in directories]
        tables += [_load_embeddings(None, path, no_values) for path in export_paths or []]
        maps = [build_map(title, embeddings, points, match, seed) for title, embeddings in tables]
        content = (
            render_map_page(maps, labels)
            if is_page
            else images.render_map_image(maps, labels, suffix)
        )
    write_atomic(file, content)
    print_text(f"Wrote {file}")


def probe_vectors(
    run_directory: RunDirectory = None,
    export_path: ExportPath = None,
    top: Annotated[int, typer.Option(min=1, help="The number of neighbours to test.")] = 5,
    frequent: Annotated[
        int, typer.Option(min=1, help="The number of uses in training that makes a rule frequent.")
    ] = 10,
    no_values: NoValues = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure how much of the grammar's structure the embeddings preserve.

    \b
    Example:
      grape probe
      grape probe --from embeddings.safetensors --no-values
    """
    title, embeddings = _load_embeddings(run_directory, export_path, no_values)
    results = run_probes(embeddings, top, frequent, seed)
    if as_json:
        return print_json(
            {
                probe: {
                    group: {"score": x.score, "chance": x.chance, "cases": x.case_count}
                    for group, x in groups.items()
                }
                for probe, groups in results.items()
            }
        )
    noun = "symbol" if embeddings.tokens else "rule"
    print_text(f"{title}: {format_count(len(embeddings.vectors), noun)}")
    for probe, groups in results.items():
        print(f"\n{_PROBE_TITLES[probe]:40}  score  chance  {noun + 's':>7}")
        for group, result in groups.items():
            scores = (
                f"{result.score:5.1f}  {result.chance:6.1f}"
                if result.case_count
                else "    -       -"
            )
            print(f"  {group:38}  {scores}  {result.case_count:7,}")
    print(f"\nScores are percentages. A frequent {noun} had {frequent} or more uses in training.")
    print("Edges are held out from the probe's fitting only: Grape itself is given every edge.")


def _load_embeddings(
    run_directory: Path | None, export_path: Path | None, no_values: bool = False
) -> tuple[str, Embeddings]:
    """Return a title and the vectors of a run or an export."""
    if run_directory and export_path:
        raise GrapeError("give --run or --from, not both")
    if export_path:
        if export_path.is_dir():
            raise GrapeError(f"{export_path} is a directory. Name a run with --run.")
        path, embeddings = export_path, Embeddings.load(export_path)
    else:
        run = open_run(run_directory)
        path, embeddings = run.path, load_run_embeddings(run)
    layer_name = embeddings.settings.get("embedding")
    title = f"{path} ({layer_name})" if layer_name else str(path)
    return title, embeddings.drop_value_rules() if no_values else embeddings

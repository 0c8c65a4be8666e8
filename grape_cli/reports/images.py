"""Maps and curves as PNG or SVG. Importing this needs the `plot` extra."""

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.lines import Line2D
from matplotlib.transforms import Bbox

from grape_cli.core.formatting import escape_unprintable, truncate_middle
from grape_cli.reports.maps import DEFAULT_COLOUR, GENERATOR, Curve, EmbeddingMap, build_palette

# Dollar signs are literal, an SVG has text elements, and the output is deterministic.
_STYLE: dict = {
    "text.parse_math": False,
    "text.usetex": False,
    "svg.fonttype": "none",
    "svg.hashsalt": GENERATOR,
}
_MAX_LABEL_LENGTH = 44


class PlotFigure:
    """A figure with its charts in rows of two."""

    def __init__(self, suffix: str, chart_count: int, chart_size: tuple[float, float]) -> None:
        self.format = suffix[1:]
        column_count, row_count = min(chart_count, 2), math.ceil(chart_count / 2)
        figure_size = (chart_size[0] * column_count, chart_size[1] * row_count)
        self.figure = Figure(figsize=figure_size, dpi=130, layout="constrained")
        self.canvas = FigureCanvasAgg(self.figure)
        self.axes = [
            self.figure.add_subplot(row_count, column_count, index + 1)
            for index in range(chart_count)
        ]
        font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
        self.glyphs = font.get_charmap()

    def format_label(self, text: str, max_length: int = _MAX_LABEL_LENGTH) -> str:
        """A PNG escapes characters that its font lacks; an SVG uses the viewer's fonts."""
        if self.format == "png":
            text = "".join(char if ord(char) in self.glyphs else ascii(char)[1:-1] for char in text)
        return truncate_middle(escape_unprintable(text), max_length)

    def set_legend_labels(self, legend: Legend, names: Sequence[str]) -> None:
        # Set after construction, which drops any entry whose name starts with an underscore.
        for entry, name in zip(legend.get_texts(), names, strict=True):
            entry.set_text(self.format_label(name, 32))

    def encode_image(self) -> bytes:
        metadata = (
            {"Software": GENERATOR}
            if self.format == "png"
            else {"Creator": GENERATOR, "Date": None}
        )
        file = io.BytesIO()
        self.figure.savefig(file, format=self.format, metadata=metadata)
        return file.getvalue()


@contextmanager
def _apply_style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


@_apply_style()
def render_map_image(maps: Sequence[EmbeddingMap], max_labels: int, suffix: str) -> bytes:
    plot = PlotFigure(suffix, len(maps), (10 if len(maps) == 1 else 7.5, 7.5))
    colours = build_palette(maps)
    for axes, embedding_map in zip(plot.axes, maps, strict=True):
        x, y = zip(*embedding_map.points, strict=True)
        marker_size = min(45, max(8, 15000 / len(x)))
        axes.scatter(
            x,
            y,
            marker_size,
            [colours.get(group, DEFAULT_COLOUR) for group in embedding_map.groups],
            linewidths=0,
        )
        axes.set(title=plot.format_label(embedding_map.title, 70), xticks=[], yticks=[])
        axes.margins(0.08)
    entries = list(colours.items())
    if any(group not in colours for embedding_map in maps for group in embedding_map.groups):
        entries.append(("(others)", DEFAULT_COLOUR))
    handles = [Line2D([], [], color=colour, marker="o", linestyle="") for _, colour in entries]
    legend = plot.figure.legend(
        handles,
        ["."] * len(handles),
        loc="outside lower center",
        ncols=4 if len(maps) == 1 else 6,
        frameon=False,
        fontsize=9,
    )
    plot.set_legend_labels(legend, [name for name, _ in entries])
    # Labels are placed in pixels, so the layout is frozen first.
    plot.canvas.draw()
    plot.figure.set_layout_engine("none")
    for axes, embedding_map in zip(plot.axes, maps, strict=True):
        _label_points(plot, axes, embedding_map, max_labels)
    return plot.encode_image()


def _label_points(
    plot: PlotFigure, axes: Axes, embedding_map: EmbeddingMap, max_labels: int
) -> None:
    """Label points in order, each at the first corner where it overlaps no other label."""
    # Two boxes for each label: its text and its point.
    occupied_boxes: list[Bbox] = []
    axes_box = axes.get_window_extent()
    background = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.8}
    for label, (x, y) in list(zip(embedding_map.labels, embedding_map.points, strict=True))[
        : 10 * max_labels
    ]:
        left, bottom = axes.transData.transform((x, y))
        point_box = Bbox.from_bounds(left - 5, bottom - 5, 10, 10)
        if len(occupied_boxes) == 2 * max_labels or point_box.count_overlaps(occupied_boxes):
            continue
        text = axes.annotate(
            plot.format_label(label),
            (x, y),
            (0, 0),
            textcoords="offset points",
            size=8,
            bbox=background,
        )
        for x_sign, y_sign in ((1, 1), (-1, 1), (1, -1), (-1, -1)):
            text.set(ha="left" if x_sign > 0 else "right", va="bottom" if y_sign > 0 else "top")
            text.set_position((3 * x_sign, 3 * y_sign))
            text_box = text.get_window_extent().padded(5)
            if (
                axes_box.contains(*text_box.min)
                and axes_box.contains(*text_box.max)
                and not text_box.count_overlaps(occupied_boxes)
            ):
                occupied_boxes += [text_box, point_box]
                axes.plot(x, y, "o", markersize=7, markerfacecolor="none", color="#222", mew=0.7)
                break
        else:
            text.remove()


@_apply_style()
def render_curves_image(charts: dict[str, list[Curve]], suffix: str) -> bytes:
    plot = PlotFigure(suffix, len(charts), (6, 4.5))
    for axes, (title, curves) in zip(plot.axes, charts.items(), strict=True):
        lines = []
        for curve in curves:
            style = ".--" if curve.is_dashed else ".-"
            lines += axes.plot(curve.steps, curve.values, style, color=curve.colour)
            if curve.best_index is not None:
                best_point = curve.steps[curve.best_index], curve.values[curve.best_index]
                axes.plot(*best_point, "*", color=curve.colour, markersize=13)
        axes.set(title=title, xlabel="step (★ the checkpoint kept)")
        axes.grid(alpha=0.3)
        plot.set_legend_labels(
            axes.legend(lines, ["."] * len(lines)), [curve.name for curve in curves]
        )
    return plot.encode_image()


@_apply_style()
def render_coverage_image(points: Sequence[Mapping[str, float]], suffix: str) -> bytes:
    plot = PlotFigure(suffix, 1, (7, 4.5))
    (axes,) = plot.axes
    axes.plot([x["coverage"] for x in points], [x["accuracy"] for x in points], ".-")
    for point in points[::-2]:
        position = point["coverage"], point["accuracy"]
        label = f"{point['min_confidence']:.2f}"
        axes.annotate(label, position, (3, 5), textcoords="offset points", size=8)
    axes.set(
        title="Accuracy against coverage, labelled with --min-confidence",
        xlabel="coverage (% answered)",
        ylabel="accuracy (%)",
        xlim=(0, 107),
    )
    axes.margins(y=0.1)
    axes.grid(alpha=0.3)
    return plot.encode_image()

"""Draws a chart as an image with no script in it, for Markdown and HTML."""

import io
import math
import threading
import warnings

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from skillway_skills.reports.content import Plot

_MOST_LABELS, _LONGEST_LABEL = 24, 30
_ONE_AT_A_TIME = threading.Lock()  # Matplotlib's settings are global.


def draw(plot: Plot) -> bytes:
    with _ONE_AT_A_TIME, matplotlib.rc_context(), warnings.catch_warnings():
        # Text is left for the viewer's fonts to draw, and "$5 to $9" is not mathematics.
        matplotlib.rc("svg", fonttype="none", hashsalt="the same every time")
        matplotlib.rc("text", parse_math=False)
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(figsize=(8, 4.2), layout="constrained")
        (_pie if plot.kind == "pie" else _series)(figure.add_subplot(), plot)
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return file.getvalue()


def _pie(axes: Axes, plot: Plot) -> None:
    values = [value or 0 for value in plot.series[0][1]]
    axes.pie(values, labels=list(map(_short, plot.labels)), autopct="%.0f%%")


def _series(axes: Axes, plot: Plot) -> None:
    places, width = range(len(plot.labels)), 0.8 / len(plot.series)
    for index, (_, cells) in enumerate(plot.series):
        values = [math.nan if cell is None else cell for cell in cells]
        if plot.kind == "line":
            axes.plot(values, marker=".")
        else:
            axes.bar([place - 0.4 + (index + 0.5) * width for place in places], values, width)
    ticks = places[:: math.ceil(len(places) / _MOST_LABELS)]
    axes.set_xticks(ticks, [_short(plot.labels[tick]) for tick in ticks])
    if sum(len(plot.labels[tick]) for tick in ticks) > 70:
        axes.tick_params("x", labelrotation=45, labelrotation_mode="xtick")
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.spines[["top", "right"]].set_visible(False)
    names = [_short(name) for name, _ in plot.series]
    axes.legend(axes.containers or axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1))


def _short(label: str) -> str:
    return label if len(label) <= _LONGEST_LABEL else label[: _LONGEST_LABEL - 1] + "…"

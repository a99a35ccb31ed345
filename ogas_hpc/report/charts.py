"""The look that all charts share, and their way into the page."""

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ogas_hpc.report.words import figure, percent

BLUE, ORANGE, GREEN, RED, GREY, INK = (
    "#2563b8", "#e08214", "#1b8a6b", "#c0322b", "#9aa3ad", "#1d2733",
)  # fmt: skip
HALF, FULL = 5.3, 11.0
"""Inches, for a chart that takes half of the page's width or all of it."""
FLOOR = 1e-9
"""Where an error of zero is drawn on a log scale."""

_STYLE = {
    "text.parse_math": False,  # Users' names may hold dollar signs.
    "svg.fonttype": "none",
    "font.size": 9,
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#c5ccd3",
    "axes.labelcolor": "#4a5665",
    "axes.titlesize": 9.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#edf0f3",
    "xtick.color": "#c5ccd3",
    "ytick.color": "#c5ccd3",
    "xtick.labelcolor": "#4a5665",
    "ytick.labelcolor": "#4a5665",
    "text.color": INK,
    "legend.frameon": False,
    "lines.linewidth": 1.7,
    "lines.markersize": 3.5,
}


@contextmanager
def style() -> Iterator[None]:
    """Ours alone, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(_STYLE, after_reset=True), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # The browser draws the text, in its fonts.
        yield


def panel(xlabel: str, ylabel: str, height: float = 2.9) -> tuple[Figure, Axes]:
    chart = Figure((HALF, height))
    return chart, chart.add_subplot(xlabel=xlabel, ylabel=ylabel)


def panels(count: int, height: float = 2.5) -> tuple[Figure, list[Axes]]:
    """Side by side over the page's width, each as wide as if there were at least three."""
    chart = Figure((FULL, height))
    row = chart.subplots(1, max(count, 3), squeeze=False)[0]
    for spare in row[count:]:
        spare.set_axis_off()
    return chart, list(row[:count])


def logarithmic(axis: Axis, *, percents: bool = True) -> None:
    """Call it once the data are drawn: the ticks depend on their range."""
    assert axis.axes
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})  # type: ignore[attr-defined]
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    if decades < 0.8:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.8 else (1,)))
    axis.set_minor_locator(NullLocator())
    text = percent if percents else figure
    axis.set_major_formatter(FuncFormatter(lambda value, _: text(value, 3)))


def whole_numbers(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))


def legend_above(chart: Figure, axes: Axes) -> None:
    chart.legend(*axes.get_legend_handles_labels(), loc="outside upper left", ncols=5)


def svg(chart: Figure) -> Markup:
    """Matplotlib escapes the text in it."""
    text = io.StringIO()
    unsaid = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    chart.savefig(text, format="svg", dpi=130, metadata=unsaid)
    return Markup("".join(text.getvalue().partition("<svg")[1:]))

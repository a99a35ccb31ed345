"""Truth, prediction and error side by side: lines in 1D, images in 2D and 3D."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from ogas_hpc.domain import Array
from ogas_hpc.report import flatten
from ogas_hpc.report.charts import BLUE, FULL, INK, RED
from ogas_hpc.report.words import clipped

_MOST_VERTICES = 2000
_LARGEST = 1e30


def draw(
    truth: Array, prediction: Array, labels: Sequence[str], positions: Array | None
) -> tuple[Figure, str]:
    """Return a row for each field, and a sentence on the view where that needs one."""
    prediction = np.nan_to_num(prediction, nan=_LARGEST).clip(-_LARGEST, _LARGEST)
    fields = np.stack([truth, prediction, prediction - truth], axis=1).astype(float)
    labels = [clipped(label, 24) for label in labels]
    if positions is None and truth.ndim <= 2:
        fields = fields.reshape(len(fields), 3, -1)
        return _lines(fields, labels, np.arange(fields.shape[-1]), "grid point"), ""
    if positions is not None and len(positions) == 1:
        order = np.argsort(positions[0])
        return _lines(fields[..., order], labels, positions[0, order], "position"), ""
    view = flatten.grid(fields) if positions is None else flatten.mesh(fields, positions)
    return _images(view, labels), view.caption


def _lines(fields: Array, labels: Sequence[str], places: Array, axis: str) -> Figure:
    stride = 1 + len(places) // _MOST_VERTICES
    fields, places = fields[..., ::stride], places[::stride]
    chart = Figure((FULL, 0.7 + 1.5 * len(fields)))
    rows = chart.subplots(len(fields), 2, squeeze=False, sharex=True)
    marker = "o" if len(places) < 20 else None
    for (left, right), (truth, prediction, error), label in zip(rows, fields, labels, strict=True):
        left.plot(places, truth, c=INK, alpha=0.25, lw=4, label="solver", marker=marker)
        left.plot(places, prediction, c=BLUE, lw=1.3, label="surrogate", marker=marker)
        left.set_ylabel(label)
        right.axhline(0, c=INK, lw=0.5)
        right.plot(places, error, c=RED, lw=1.3, label="surrogate − solver", marker=marker)
    for top, bottom in zip(rows[0], rows[-1], strict=True):
        top.legend(loc="lower left", bbox_to_anchor=(0.08, 1), ncols=2, borderaxespad=0)
        bottom.set_xlabel(axis)
    return chart


def _images(view: flatten.View, labels: Sequence[str]) -> Figure:
    left, right, bottom, top = view.extent
    aspect = float(np.clip((top - bottom) / (right - left), 0.18, 1.25))
    height = min(3.05 * aspect, 2.6, 10 / len(labels))
    chart = Figure((FULL, 0.3 + (height + 0.14) * len(labels)))
    rows = chart.subplots(len(labels), 3, squeeze=False)
    for row, images, label in zip(rows, view.images, labels, strict=True):
        low, high = np.nanmin(images[0]), np.nanmax(images[0])
        reach = np.nanmax(np.abs(images[2])) or 1.0
        scales = [("viridis", low, high)] * 2 + [("RdBu_r", -reach, reach)]
        drawn = []
        for axes, image, (colours, least, most) in zip(row, images, scales, strict=True):
            limits = {"vmin": least, "vmax": most}
            drawn.append(axes.imshow(image.T, colours, origin="lower", aspect="auto", **limits))
            axes.set(xticks=[], yticks=[], box_aspect=aspect, facecolor="#dfe3e8")
            axes.spines[:].set_visible(False)
        for column in (1, 2):
            bar = chart.colorbar(drawn[column], row[column].inset_axes((1.025, 0, 0.035, 1)))
            bar.outline.set_visible(False)
            bar.ax.locator_params(nbins=4 if height > 1 else 3)
            bar.ax.yaxis.set_major_formatter("{x:.4g}")
        row[0].set_ylabel(label)
    for axes, title in zip(rows[0], ("solver", "surrogate", "surrogate − solver"), strict=True):
        axes.set_title(title)
    return chart

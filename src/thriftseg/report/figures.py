"""Line charts. Names never enter a chart: the page sets captions and legends as HTML, where any text is inert."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from thriftseg.report.intervals import Estimate

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3d3d3d", "#8c6d31"]
"""Mostly Okabe and Ito's, which readers with colour blindness can tell apart. A chart has at most this many lines."""
MOST_POINTS = 200

_STYLE = {
    "svg.hashsalt": "thriftseg",  # element ids are random otherwise
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#aab2bd",
    "axes.labelcolor": "#566070",
    "axes.formatter.useoffset": False,
    "axes.grid": True,
    "grid.color": "#eceff3",
    "xtick.color": "#566070",
    "ytick.color": "#566070",
}

Curve = Sequence[tuple[int, float]]


@dataclass(frozen=True)
class Chart:
    caption: str
    source: str


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def curve_chart(caption: str, curves: list[Curve]) -> Chart:
    with matplotlib.style.context(["default", _STYLE]):
        figure, axes = _figure(3.8, 2.6)
        for curve, colour in zip(curves, COLOURS, strict=False):
            if curve:
                axes.plot(*thinned(curve).T, color=colour, linewidth=1.5, marker="." if len(curve) < 12 else "")
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
        axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))
        axes.set_xlabel("step")
        return Chart(caption, _svg(figure))


def labels_chart(series: list[dict[int, Estimate]]) -> Chart:
    with matplotlib.style.context(["default", _STYLE]):
        figure, axes = _figure(8.0, 3.6)
        for points, colour in zip(series, COLOURS, strict=False):
            budgets = list(points)
            low, mean, high = np.array([(point.low, point.mean, point.high) for point in points.values()]).T
            axes.plot(budgets, mean, color=colour, marker="o", markersize=5)
            axes.vlines(budgets, low, high, color=colour, linewidth=4, alpha=0.3)
        ticks = sorted({budget for points in series for budget in points})
        axes.set_xscale("log")
        axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
        axes.minorticks_off()
        axes.set(xlabel="labelled images", ylabel="test mIoU")
        return Chart("Test mIoU against labels, with 95% intervals", _svg(figure))


def thinned(curve: Curve) -> np.ndarray:
    """A long curve as the means of equal stretches."""
    points = np.array(curve, dtype=np.float64)
    if len(points) <= MOST_POINTS:
        return points
    return np.array([stretch.mean(axis=0) for stretch in np.array_split(points, MOST_POINTS)])


def _figure(width: float, height: float) -> tuple[Figure, Axes]:
    """Fixed margins: a layout engine would draw each chart twice."""
    figure = Figure(figsize=(width, height))
    figure.subplots_adjust(left=0.6 / width, right=1 - 0.2 / width, bottom=0.45 / height, top=1 - 0.1 / height)
    return figure, figure.add_subplot()


def _svg(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return data_uri(buffer.getvalue(), "image/svg+xml")

"""Figures 1 and 2 of Gómez Hidalgo (2002), redrawn from our points beside the published hulls."""

from collections.abc import Iterable, Sequence
from io import BytesIO
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ubefilter.reproduction.lingspam import Result
from ubefilter.reproduction.lingspam_published import LEARNERS, TABLE_2, TABLE_3
from ubefilter.roc.hull import Corner, Point, convex_hull

METHODS = {"threshold": "Threshold", "weighting": "Weighting", "metacost": "MetaCost"}


def figure_1(result: Result) -> bytes:
    """For each learner, the curve of each method, and their hull. A PNG image."""
    figure = Figure(figsize=(11, 8), layout="constrained")
    figure.suptitle("Figure 1. Cost-sensitive methods on Ling-Spam")
    for axes, (code, published) in zip(figure.subplots(2, 2).flat, TABLE_2.items(), strict=True):
        points = [point for point in result.paper if point.learner == code]
        for method, name in METHODS.items():
            _curve(axes, [point for point in points if point.method == method], name)
        _hulls(axes, points, published)
        _finish(axes, LEARNERS[code], lowest_recall=0.5)
    return _png(figure)


def figure_2(result: Result) -> bytes:
    """The hull of each learner, and of all of them. A PNG image."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplots()
    for code, name in LEARNERS.items():
        _curve(axes, [point for point in result.paper if point.learner == code], name)
    _curve(axes, result.own, "ubefilter's own (not in the hull)", marker="s")
    _hulls(axes, result.paper, TABLE_3)
    _finish(axes, "Figure 2. Learners on Ling-Spam", lowest_recall=0.7)
    return _png(figure)


def _curve(axes: Axes, points: Sequence[Point], label: str, marker: str = "o") -> None:
    if points:
        _line(axes, convex_hull(points), label=label, marker=marker, markersize=4, linewidth=1.2)


def _hulls(axes: Axes, points: Sequence[Point], published: Sequence[Corner]) -> None:
    _line(axes, convex_hull(points), label="Hull", color="0.82", linewidth=6, zorder=1)
    _line(axes, published, label="Published hull", color="black", linestyle="--", marker="x")


def _line(axes: Axes, hull: Iterable[Corner], **style: Any) -> None:
    rates = [(0.0, 0.0), *((corner.fp_rate, corner.tp_rate) for corner in hull), (1.0, 1.0)]
    axes.plot(*zip(*rates, strict=True), **style)


def _finish(axes: Axes, title: str, lowest_recall: float) -> None:
    # The top left corner of ROC space is where the classifiers differ.
    axes.set(title=title, xlim=(-0.002, 0.12), ylim=(lowest_recall, 1.005))
    axes.set(xlabel="False-positive rate", ylabel="True-positive rate")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")


def _png(figure: Figure) -> bytes:
    image = BytesIO()
    figure.savefig(image, format="png", dpi=110)
    return image.getvalue()

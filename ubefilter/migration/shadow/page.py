"""The comparison as one HTML page, in the style of the training report."""

from jinja2 import ChoiceLoader, PackageLoader
from matplotlib.ticker import MaxNLocator

from ubefilter.migration.shadow.comparison import PER, Comparison
from ubefilter.model.model import REQUIRED
from ubefilter.trainer.report.charts import COLOURS, as_svg, new_figure
from ubefilter.trainer.report.page import environment

MAX_LISTED = 100
MAX_POINTS = 1500
"""Of each kind in the chart of scores."""
SCORE_RANGE = (-15.0, 25.0)

_OURS, _OLD, _UNPROVED, _AGREED = COLOURS[0], COLOURS[5], "#59636e", "#c5cad1"


def render(comparison: Comparison) -> bytes:
    pages = environment()
    assert pages.loader is not None
    pages.loader = ChoiceLoader([PackageLoader(__package__, "."), pages.loader])
    page = pages.get_template("comparison.html").render(
        comparison=comparison,
        cost_chart=_cost_chart(comparison),
        score_chart=_score_chart(comparison),
        per=PER,
        max_listed=MAX_LISTED,
    )
    return page.encode()


def _cost_chart(comparison: Comparison) -> str:
    with new_figure(height=2.6) as figure:
        axes = figure.subplots()
        ranges = [each.cost for each in comparison.costs.values()]
        names, values = list(comparison.costs), [each.value for each in ranges]
        axes.barh(names, values, height=0.55, color=[_OLD, _OURS, COLOURS[4]], zorder=2)
        reach = [[r.value - r.lower for r in ranges], [r.upper - r.value for r in ranges]]
        axes.errorbar(values, names, xerr=reach, fmt="k.", capsize=4, label="Likely range")
        axes.set(
            xlabel=f"Cost of {PER:,} messages, in missed spam (lower is better)", xlim=(0, None)
        )
        axes.invert_yaxis()
        return as_svg(figure, axes)


def _score_chart(comparison: Comparison) -> str | None:
    """None if the old filter's headers hold no score."""
    everything, old, ours = (
        comparison.deliveries.messages,
        comparison.only_old,
        comparison.only_ours,
    )
    if all(each.old_score is None for each in everything):
        return None
    agreed = [each for each in everything if each.old_flagged == each.our_flagged]
    kinds = [
        ("They agreed", _AGREED, ".", [m for m in agreed if m.is_spam in (None, m.our_flagged)]),
        ("Both proved wrong", "k", "x", [m for m in agreed if m.is_spam is (not m.our_flagged)]),
        ("Unproved disagreement", _UNPROVED, "+", old.unproved + ours.unproved),
        ("ubefilter proved right", _OURS, "o", old.ubefilter_right + ours.ubefilter_right),
        ("The old filter proved right", _OLD, "s", old.old_right + ours.old_right),
    ]
    low, high = SCORE_RANGE
    with new_figure(height=5.2) as figure:
        axes = figure.subplots()
        for label, colour, marker, messages in kinds:
            points = [
                [min(max(score, low), high) for score in (each.old_score, each.our_score)]
                for each in messages[:: len(messages) // MAX_POINTS + 1]
                if each.old_score is not None
            ]
            if points:
                across, up = zip(*points, strict=True)
                axes.plot(across, up, marker, color=colour, label=label, markersize=5)
        axes.axhline(REQUIRED, color="k", linewidth=1, linestyle="--", label="Our tagging point")
        axes.set(xlabel="The old filter's score", ylabel="ubefilter's score")
        axes.xaxis.set_major_locator(MaxNLocator(steps=[1, 5, 10]))
        return as_svg(figure, axes)

"""The comparison of Gómez Hidalgo (2002) on Ling-Spam, run by the trainer's own engine.

As in the paper, a point is the plain count over ten folds, and the hull is drawn through those
same points. The trainer's guards against a lucky winner are left out.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from ubefilter.config.limits import Limits
from ubefilter.errors import UbefilterError
from ubefilter.learners.base import Flags
from ubefilter.learners.threshold import cheapest_threshold
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.labelled import LabelledMessage
from ubefilter.reproduction.lingspam_corpus import PARTS, LingSpamMessage
from ubefilter.reproduction.lingspam_published import LEARNERS, TABLE_4, Scenario
from ubefilter.roc.hull import Conditions, Corner, Point, cheapest, convex_hull
from ubefilter.roc.metrics import Confusion
from ubefilter.trainer.comparison import Comparison, HeldOutScores, compare
from ubefilter.trainer.corpus import read_corpus
from ubefilter.trainer.family import classifier_name
from ubefilter.trainer.folds import Fold
from ubefilter.trainer.recipe import Recipe
from ubefilter.trainer.workers import Workers

OWN_FAMILIES = ("ngram", "ga-svm")


@dataclass(frozen=True, slots=True)
class Measured(Point):
    learner: str
    method: str


@dataclass(frozen=True, slots=True)
class Result:
    ham: int
    spam: int
    paper: list[Measured]
    """The paper's learners."""
    own: list[Measured]
    paper_in_hindsight: list[Measured]
    own_in_hindsight: list[Measured]
    """In hindsight, one threshold is chosen on all ten folds, as when reading a ROC curve."""
    paper_seconds: float
    """Wall time to read the messages and compare the paper's learners."""

    def line_ups(self) -> dict[str, list[Measured]]:
        """The sets of points for which Tables 3 and 4 are worked out."""
        return {
            "paper": self.paper,
            "paper_in_hindsight": self.paper_in_hindsight,
            "with_own": self.paper + self.own,
            "with_own_in_hindsight": self.paper_in_hindsight + self.own_in_hindsight,
        }

    def hulls_by_learner(self) -> dict[str, list[Corner]]:
        """Table 2, with Rocchio too."""
        points = {code: [each for each in self.paper if each.learner == code] for code in LEARNERS}
        return {code: convex_hull(own) for code, own in points.items() if own}

    def scenarios(self, points: Iterable[Point]) -> list[Scenario]:
        """Table 4."""
        hull, lines = convex_hull(points), []
        for ratio in (line.cost_ratio for line in TABLE_4):
            slope = Conditions(ratio, self.spam / (self.ham + self.spam)).slope
            best = cheapest(hull, slope)
            counts = Confusion.at_rates(best.fp_rate, best.tp_rate, self.ham, self.spam)
            measures = counts.weighted_accuracy(ratio), counts.total_cost_ratio(ratio)
            found = best.classifier, round(counts.fp), counts.recall, counts.precision
            lines.append(Scenario(ratio, slope, *found, *measures))
        return lines


def run_lingspam(
    messages: Sequence[LingSpamMessage], recipe: Recipe, limits: Limits, workers: Workers
) -> Result:
    start = time.monotonic()
    folds = _folds(messages)
    vectors = read_corpus(map(_labelled, messages), recipe.features, limits, workers).vectors

    def run(own: bool) -> list[Comparison]:
        names = tuple(name for name in recipe.families if (name in OWN_FAMILIES) == own)
        return [compare(vectors, folds, replace(recipe, families=names), workers)] if names else []

    def points(comparisons: list[Comparison], hindsight: bool = False) -> list[Measured]:
        return [p for each in comparisons for p in measure(each, recipe.cost_ratios, hindsight)]

    papers = run(own=False)
    paper_points = points(papers)
    seconds = time.monotonic() - start
    ours = run(own=True)
    ham, spam = np.bincount(vectors.is_spam).tolist()
    in_hindsight = points(papers, hindsight=True), points(ours, hindsight=True)
    return Result(ham, spam, paper_points, points(ours), *in_hindsight, seconds)


def measure(comparison: Comparison, ratios: Sequence[float], hindsight: bool) -> Iterator[Measured]:
    """A point for each learner, method and cost ratio."""
    for trial in comparison.trials:
        variant = trial.variant
        for ratio in ratios if variant.cost_ratio is None else [variant.cost_ratio]:
            counts = Confusion.count(_flag(comparison, trial, ratio, hindsight), comparison.is_spam)
            name = classifier_name(variant, ratio)
            yield Measured(name, counts.fp_rate, counts.recall, variant.learner, variant.method)


def _flag(comparison: Comparison, trial: HeldOutScores, ratio: float, hindsight: bool) -> Flags:
    """Threshold needs a validation set: for each fold, the held-out scores of the other nine."""
    scores = trial.scores
    if trial.variant.cost_ratio is not None:
        return scores > 0

    def threshold(among: Flags) -> float:
        spam = comparison.is_spam[among]
        return cheapest_threshold(scores[among], spam, np.ones(len(spam)), ratio)

    if hindsight:
        return scores > threshold(np.ones(len(scores), dtype=bool))
    folds = range(comparison.fold.max() + 1)
    return (
        scores > np.array([threshold(comparison.fold != each) for each in folds])[comparison.fold]
    )


def _folds(messages: Sequence[LingSpamMessage]) -> list[Fold]:
    if len({(message.part, message.is_spam) for message in messages}) < 2 * len(PARTS):
        raise UbefilterError(
            "each part of Ling-Spam has both good mail and spam (spmsg*.txt), but here one "
            "doesn't. Unpack the corpus again, and keep the names of its files."
        )
    parts = np.array([message.part for message in messages])
    return [Fold(np.flatnonzero(parts != part), np.flatnonzero(parts == part)) for part in PARTS]


def _labelled(message: LingSpamMessage) -> LabelledMessage:
    # Not through LabelledMail, which would drop the duplicates that the paper kept.
    raw = message.text.encode("latin-1")
    return LabelledMessage(
        source=f"part{message.part}",
        raw=raw,
        is_spam=message.is_spam,
        identity=identity(raw),
        arrived=None,
        corrected=False,
    )

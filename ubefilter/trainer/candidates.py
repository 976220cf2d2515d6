"""From held-out scores to points in ROC space, one for each variant and cost ratio.

Among hundreds of candidates, some make no false positive by luck. Three things deny them the
win: a message near the threshold counts in part on both sides; each learner is charged the
false positives that its ranking of all the mail implies, on PRIOR_HAM imagined messages; and
every learner but the favourite is charged one more error of each kind. The favourite is the
recipe's first learner that ranks as well as the best, give or take one message.

Two more allow for time. Later folds count for more, since their fits are more like the final one.
And a few weeks' mail lacks many kinds of mail, so each learner is charged for its errors on some.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, ndtr, ndtri

from ubefilter.learners.base import Flags, Floats
from ubefilter.roc.hull import Conditions, Point
from ubefilter.roc.metrics import Confusion, auc
from ubefilter.trainer.comparison import Comparison, HeldOutScores
from ubefilter.trainer.family import classifier_name

PRIOR_HAM = 100
UNFAMILIAR_HAM, UNFAMILIAR_HAM_SCORE = 5, 0.0
UNFAMILIAR_SPAM, UNFAMILIAR_SPAM_SCORE = 20, 0.3
"""So many imagined messages score about as mail does that is like none learnt. They keep a few
odd messages from deciding a small site's threshold, and were chosen on forward splits."""
BANDWIDTH = 0.07
"""How near is near, on the anchored scale. The benchmark `bounds` chose it."""
THRESHOLDS = 200


@dataclass(frozen=True, slots=True)
class Candidate(Point):
    trial: HeldOutScores
    threshold: float

    def confusion(self, comparison: Comparison, among: Flags | slice = slice(None)) -> Confusion:
        """Its plain counts on the validation mail."""
        flagged = self.trial.scores[among] > self.threshold
        return Confusion.count(flagged, comparison.is_spam[among])


class Candidates:
    """Counts are kept by fold, so the candidates can be judged on any set of folds.

    With `by_worst_fold`, the false-positive rate is that of the fold where it is highest.
    """

    def __init__(
        self,
        comparison: Comparison,
        cost_ratios: Sequence[float],
        spam_rate: float,
        by_worst_fold: bool = False,
    ) -> None:
        self._comparison = comparison
        self.by_worst_fold = by_worst_fold
        self._slopes = {ratio: Conditions(ratio, spam_rate).slope for ratio in cost_ratios}
        self._folds = int(comparison.fold.max()) + 1
        self._cell = 2 * comparison.fold + comparison.is_spam
        self._sizes = self._by_fold_and_class(np.ones(len(self._cell)))
        self._curves = [self._curve(trial) for trial in comparison.trials]

    def judged_on(self, held_out: int | None = None) -> list[Candidate]:
        """Every candidate, by all folds but one. Thresholds too are chosen without that fold."""
        used = np.arange(self._folds) != held_out
        ham, spam = self._sizes[used].sum(axis=0).clip(min=1)
        recency = np.arange(1.0, self._folds + 1)[:, None] ** (not self.by_worst_fold)
        weights = recency * (ham, spam) / (recency * self._sizes)[used].sum(axis=0).clip(min=1)
        areas = self._areas(used[self._comparison.fold])
        good_enough = max(areas.values()) - 1 / min(ham, spam)
        favourite = next(learner for learner, area in areas.items() if area >= good_enough)
        candidates: list[Candidate] = []
        for trial, thresholds, flagged in self._curves:
            false, true = (flagged * weights)[:, used].sum(axis=1).T
            if self.by_worst_fold:
                false = ham * (flagged[:, used, 0] / self._sizes[used, 0]).max(axis=1)
            elif trial.is_graded:
                tagged = self.flagged(trial, UNFAMILIAR_HAM_SCORE - thresholds)
                missed = self.flagged(trial, thresholds - UNFAMILIAR_SPAM_SCORE)
                false = (false + UNFAMILIAR_HAM * tagged).clip(max=ham)
                true = true * spam / (spam + UNFAMILIAR_SPAM * missed)
            if trial.variant.learner != favourite:
                false, true = (false + 1).clip(max=ham), (true - 1).clip(min=0)
            tp_rates = (true / spam).clip(max=1)
            # The distance between two unit normals that have this AUC.
            separation = np.sqrt(2) * ndtri(areas[trial.variant.learner])
            implied = ndtr(ndtri(tp_rates.clip(0, 1 - 0.5 / spam)) - separation)
            fp_rates = (false + PRIOR_HAM * implied) / (ham + PRIOR_HAM)
            candidates += self._points(trial, thresholds, fp_rates, tp_rates)
        return candidates

    def flagged(self, trial: HeldOutScores, margins: Floats) -> Floats:
        """How much each message counts as flagged, by how far it passes the threshold."""
        return np.asarray(expit(margins / BANDWIDTH) if trial.is_graded else margins > 0, float)

    def _points(
        self, trial: HeldOutScores, thresholds: Floats, fp_rates: Floats, tp_rates: Floats
    ) -> Iterator[Candidate]:
        own = trial.variant.cost_ratio
        for ratio in self._slopes if own is None else [own]:
            at = int(np.argmax(tp_rates - self._slopes[ratio] * fp_rates))
            name = classifier_name(trial.variant, ratio)
            fp_rate, tp_rate = float(fp_rates[at]), float(tp_rates[at])
            yield Candidate(name, fp_rate, tp_rate, trial, float(thresholds[at]))

    def _curve(self, trial: HeldOutScores) -> tuple[HeldOutScores, Floats, Floats]:
        """Its thresholds, highest first, and the messages flagged by threshold, fold and class."""
        thresholds = _thresholds(trial) if trial.variant.cost_ratio is None else np.zeros(1)
        flagged = [
            self._by_fold_and_class(self.flagged(trial, trial.scores - each)) for each in thresholds
        ]
        return trial, thresholds, np.array(flagged)

    def _by_fold_and_class(self, weights: Floats) -> Floats:
        totals = np.bincount(self._cell, weights, minlength=2 * self._folds)
        return totals.astype(np.float64).reshape(-1, 2)

    def _areas(self, among: Flags) -> dict[str, float]:
        """Each learner's best AUC, in the recipe's order."""
        is_spam = self._comparison.is_spam[among]
        pairs = max(int(is_spam.sum()) * int((~is_spam).sum()), 1)
        best: dict[str, float] = {}
        for trial in self._comparison.trials:
            area = np.nan_to_num(auc(trial.scores[among], is_spam), nan=0.5)
            learner = trial.variant.learner
            best[learner] = max(best.get(learner, 0.5), min(area, 1 - 0.5 / pairs))
        return best


def _thresholds(trial: HeldOutScores) -> Floats:
    values = np.unique(trial.scores)
    between = (values[:-1] + values[1:]) / 2 if len(values) > 1 else values + 1
    spread = between[:: len(between) // THRESHOLDS + 1]
    if trial.is_graded:
        # An even grid too: the best threshold often lies in a gap between the classes.
        spread = np.concatenate([spread, np.linspace(-1.5, 1.5, THRESHOLDS)])
    return np.unique(spread)[::-1]

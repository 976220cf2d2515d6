"""What each message is used for, by where it lies to the period that holds both classes."""

from dataclasses import dataclass, replace

import numpy as np

from ubefilter.learners.base import Flags
from ubefilter.mailboxes.period import MIN_IN_PERIOD, Period, common_period
from ubefilter.trainer.corpus import Vectors

SLIGHT_SURPLUS = 0.25
"""Up to this share of a class's mail in the period, its mail from outside is simply learnt."""


@dataclass(frozen=True, eq=False)
class Timeline:
    """Each array has one entry for each message."""

    period: Period | None
    within: Flags
    """Only this mail is validated on, anchors a fit, and counts for the spam rate."""
    learnt: Flags
    surplus: Flags
    """Mail from outside the period that may teach a fit its era in place of its class."""
    final_only: Flags
    """Good mail newer than the period. A fold that learnt it would hide false positives."""

    @classmethod
    def undivided(cls, vectors: Vectors) -> "Timeline":
        nothing = np.zeros_like(vectors.is_spam)
        return cls(None, ~nothing, vectors.weights > 0, nothing, nothing)

    @classmethod
    def of(cls, vectors: Vectors, known: Period | None = None) -> "Timeline":
        """`known` serves if this mail is too little to show the period."""
        is_spam, arrived, learnt = vectors.is_spam, vectors.arrived, vectors.weights > 0
        if (period := common_period(arrived, is_spam) or known) is None:
            return cls.undivided(vectors)
        within, is_newer = period.holds(arrived), arrived > period.end
        surplus = np.zeros_like(within)
        for own in (learnt & ~is_spam, learnt & is_spam):
            size, newer = int((own & within).sum()), np.flatnonzero(own & is_newer)
            outside = own & ~within & ~vectors.corrected
            # No validation can show the worth of the newest mail, which is most like the next.
            outside[newer[np.argsort(-arrived[newer], kind="stable")[:size]]] = False
            if size >= MIN_IN_PERIOD and outside.sum() > SLIGHT_SURPLUS * size:
                surplus |= outside
        return cls(period, within, learnt, surplus, is_newer & ~is_spam & ~surplus)

    def without_surplus(self) -> "Timeline":
        return replace(self, learnt=self.learnt & ~self.surplus)

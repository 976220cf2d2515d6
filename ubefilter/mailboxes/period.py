"""The stretch of time for which a site has kept both its good mail and its spam.

An inbox reaches back for years and Junk for a month. Only within their common period do the
folders show how much of the mail is spam, and what tells the two apart other than their age.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Times = Sequence[float | None] | NDArray[np.float64]
"""When each message arrived, in Unix time. An undated one has None or NaN."""
Flags = NDArray[np.bool_]

MIN_IN_PERIOD = 20
"""Of each class, or half of a class that has fewer than twice as many."""
SCARCE = 0.2
"""A class is missing from a stretch where its share is below this much of its share elsewhere."""
MIN_EVIDENCE = 8.0
"""As a log likelihood ratio. Between equal classes, it takes about 12 of one in a row."""


@dataclass(frozen=True, slots=True)
class Period:
    """From the arrival of its first message to that of its last."""

    start: float
    end: float

    def holds(self, times: Times) -> Flags:
        """Which messages arrived in it. An undated one did not."""
        arrived = np.asarray(times, dtype=np.float64)
        return (self.start <= arrived) & (arrived <= self.end)


def common_period(times: Times, is_spam: Sequence[bool] | Flags) -> Period | None:
    """None if too little of a class is dated, or if the classes hardly overlap in time.

    Stretches that lack a class are cut from both ends. Only the order of the messages counts, so
    a few stray dates, or a trickle of old corrections, do not stretch the period.
    """
    arrived, labels = np.asarray(times, dtype=np.float64), np.asarray(is_spam, dtype=np.bool_)
    needed = np.clip(np.bincount(labels, minlength=2) / 2, 1, MIN_IN_PERIOD)
    order = np.argsort(arrived)[: np.count_nonzero(~np.isnan(arrived))]
    while (np.bincount(labels[order], minlength=2) >= needed).all():
        head_evidence, head = _one_sided_start(arrived[order], labels[order])
        tail_evidence, tail = _one_sided_start(arrived[order[::-1]], labels[order[::-1]])
        if max(head_evidence, tail_evidence) < MIN_EVIDENCE:
            return Period(float(arrived[order[0]]), float(arrived[order[-1]]))
        order = order[head:] if head_evidence >= tail_evidence else order[:-tail]
    return None


def _one_sided_start(arrived: NDArray[np.float64], is_spam: Flags) -> tuple[float, int]:
    """The evidence for the likeliest opening stretch that lacks a class, and its length."""
    size, total = len(is_spam), int(is_spam.sum())
    before, spam = np.arange(1, size), np.cumsum(is_spam)[:-1]
    share, share_after = spam / before, (total - spam) / (size - before)
    lacks_spam = (share < 0.5) & (share < SCARCE * share_after)
    lacks_ham = (share > 0.5) & (1 - share < SCARCE * (1 - share_after))
    gain = before * _log_likelihood(share) + (size - before) * _log_likelihood(share_after)
    gain -= size * _log_likelihood(np.array(total / size))
    gain[~(lacks_spam | lacks_ham) | (arrived[:-1] == arrived[1:])] = 0
    return float(gain.max()), int(gain.argmax()) + 1


def _log_likelihood(share: NDArray[np.float64]) -> NDArray[np.float64]:
    """Of one label, on average, where this share of them is spam."""
    share = share.clip(1e-12, 1 - 1e-12)
    return np.asarray(share * np.log(share) + (1 - share) * np.log1p(-share))

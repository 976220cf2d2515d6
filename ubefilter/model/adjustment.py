"""What a quick run adds to a model's score, so that the latest corrections count at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.traits.catalogue import TRAITS, for_every_trait
from ubefilter.model.guard import guarded
from ubefilter.model.scorer import Features, Scorer, require

MAX_SLOTS = 1 << 26


@dataclass(frozen=True, eq=False)
class Adjustment(Scorer):
    """A linear classifier whose score is in points, on top of any other scorer.

    Each view of the message adds its slots' weights over the length of the scaled view.
    """

    kind = "adjustment"

    bounds: tuple[int, ...]
    """View `n` has the slots from `bounds[n]` up to `bounds[n + 1]`."""
    slots: NDArray[np.uint32]
    rows: NDArray[np.float16]
    """The weight and the squared scale of each of `slots`."""
    unknown: float
    """The squared scale of any other slot."""
    lowest: tuple[float, ...]
    """The least that each view can add, which limits what padding with good text can buy."""
    intercept: float
    ignored: float
    """A rise of up to this many points counts for nothing."""
    header_views: tuple[int, ...] = ()
    """If given, the guard weighs these views against the others."""
    trait_votes: tuple[float, ...] = ()
    """If given, one for each trait. Their sum counts only if it accuses the message."""
    body_bonus: float | None = None
    """If given, the message also gets the score of its body alone plus this, if that is more.
    The starter adds up header and body, so a borrowed header would otherwise still help spam."""

    def __post_init__(self) -> None:
        require(len(self.bounds) == len(self.lowest) + 1 > 1, "views")
        require(sorted(self.bounds) == list(self.bounds) and self.bounds[-1] <= MAX_SLOTS, "views")
        require(self.rows.shape == (len(self.slots), 2) and np.isfinite(self.rows).all(), "rows")
        require(self.slots.dtype == np.uint32 and (self.slots < self.bounds[-1]).all(), "slots")
        require(self.unknown > 0 and (self.rows[:, 1] > 0).all(), "scales")
        require(len(self.trait_votes) <= len(TRAITS), "traits")

    @cached_property
    def _table(self) -> tuple[NDArray[np.uint32], NDArray[np.float32]]:
        """Each slot's row number, and the rows. The first is that of an unknown slot."""
        numbers = np.zeros(self.bounds[-1], np.uint32)
        numbers[self.slots] = np.arange(1, len(self.slots) + 1)
        return numbers, np.concatenate([[[0, self.unknown]], self.rows], dtype=np.float32)

    @cached_property
    def _trait_votes(self) -> list[float]:
        return for_every_trait(self.trait_votes)

    def prepare(self) -> None:
        _ = self._table

    def score(self, document: Features, header_points: float = 0.0) -> float:
        """`header_points` are those that the adjusted scorer gave for the header."""
        slots = document.slots
        edges = slots.searchsorted(self.bounds).tolist()
        views = [view for view in range(len(self.lowest)) if edges[view] < edges[view + 1]]
        numbers, rows = self._table
        rows = rows.take(numbers.take(slots[: edges[-1]]), axis=0)
        totals = np.add.reduceat(rows, [edges[view] for view in views]).tolist() if views else []
        sides = [0.0, 0.0]
        for view, (weight, square) in zip(views, totals, strict=True):
            sides[view in self.header_views] += max(weight / square**0.5, self.lowest[view])
        points = guarded(sides[1], sides[0], 0.0 if self.header_views else None)
        if self.body_bonus is not None:
            points = max(points, 2 * sides[0] - header_points + self.body_bonus)
        points += self.intercept
        if self.trait_votes:
            points += max(sum([self._trait_votes[trait] for trait in document.traits]), 0.0)
        return max(points - self.ignored, min(points, 0.0))

"""Kernel ridge regression on the views of a bounded sample of messages, with numpy alone.

One inverse gives the fit, and for each message the score of a fit that never saw it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.schema import Schema, Slots
from ubefilter.model.adjustment import Adjustment
from ubefilter.retraining.examples import Floats

SHARES = {
    "grams": 1.0,
    "words": 1.0,
    "opening": 0.6,
    "links": 0.5,
    "subject": 0.5,
    "headers": 0.5,
    "form": 2.0,
    "hidden": 0.0,
}
"""What each view counts for in the likeness of two messages."""
BIAS = 0.1
"""The likeness that any two messages have."""
NOISE = 0.02
"""The variance of a label of weight 1, where that of an unknown message's score is 1."""

_COMMON = 24
"""A slot that is in more messages than this is counted faster by a matrix product."""
_COLUMNS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class _View:
    """The slots that the messages have in one view, each with the message that has it."""

    slots: Slots
    squares: Floats
    """For each of `slots`, its squared scale."""
    columns: NDArray[np.int32]
    """Places in `slots`, in order."""
    rows: NDArray[np.int32]
    inverse_lengths: Floats
    """One for each message; 0 if its view is empty."""

    def likeness(self) -> Floats:
        """The cosine of each pair of messages."""
        size, counts = len(self.inverse_lengths), np.bincount(self.columns)
        is_common = counts[self.columns] > _COMMON
        shared = np.zeros((size, size), np.float32)
        for places, squares in self._rare_pairs(np.flatnonzero(~is_common), counts.cumsum()):
            np.add.at(shared.reshape(-1), places, squares)
        shared += shared.T
        for block in self._common_blocks(np.flatnonzero(is_common), counts > _COMMON):
            shared += block.T @ block
        cosines = shared * self.inverse_lengths * self.inverse_lengths[:, None]
        np.fill_diagonal(cosines, self.inverse_lengths > 0)
        return cosines

    def _rare_pairs(
        self, cells: NDArray[np.intp], ends: NDArray[np.intp]
    ) -> Iterator[tuple[NDArray[np.int32], NDArray[np.float32]]]:
        size, squares = len(self.inverse_lengths), self.squares.astype(np.float32)
        for step in count(1):
            if not len(cells := cells[cells + step < ends[self.columns[cells]]]):
                return
            yield self.rows[cells] * size + self.rows[cells + step], squares[self.columns[cells]]

    def _common_blocks(
        self, cells: NDArray[np.intp], is_common: NDArray[np.bool_]
    ) -> Iterator[NDArray[np.float32]]:
        numbers, total = (is_common.cumsum() - 1)[self.columns[cells]], int(is_common.sum())
        for first in range(0, total, _COLUMNS_AT_ONCE):
            last = min(first + _COLUMNS_AT_ONCE, total)
            span = slice(*numbers.searchsorted([first, last]))
            block = np.zeros((last - first, len(self.inverse_lengths)), np.float32)
            scales = np.sqrt(self.squares[self.columns[cells[span]]])
            block[numbers[span] - first, self.rows[cells[span]]] = scales
            yield block


class Regression:
    """A narrow one carries over to near-copies only: it has no bias, and scales slots by idf.

    A guarded one fits the header and the body apart, each to half of the points. So either can
    give a spam away when the other is disguised.
    """

    def __init__(
        self,
        slots: Sequence[Slots],
        weights: Floats,
        schema: Schema,
        is_narrow: bool = False,
        header_weights: Floats | None = None,
    ) -> None:
        """With `header_weights`, it is guarded, and `weights` are those for the body."""
        self._bounds, self._bias = schema.bounds, 0.0 if is_narrow else BIAS
        self._unknown = float(_idf(np.zeros(1), len(slots))[0] ** 2) if is_narrow else 1.0
        edges = [own.searchsorted(schema.bounds) for own in slots]
        self._views = [
            _view([own[at[n] : at[n + 1]] for own, at in zip(slots, edges, strict=True)], is_narrow)
            for n in range(len(schema.views))
        ]
        filled = np.array([np.mean(view.inverse_lengths > 0) for view in self._views])
        is_header = np.array([view.origin == "header" for view in schema.views])
        # A subject alone is no match for the body.
        by_side = [weights]
        if header_weights is not None and filled[schema.numbers["form"]]:
            by_side.append(header_weights)
        self.is_guarded = len(by_side) > 1
        self._side_of = (is_header & self.is_guarded).astype(int)
        self._shares = np.array([SHARES[view.name] for view in schema.views])
        # Mail without headers must not seem less like itself than other mail does.
        self._shares /= np.bincount(self._side_of, self._shares * filled)[self._side_of].clip(1e-9)
        kernels = [np.diag(NOISE / each) + self._bias for each in by_side]
        for side, share, view in zip(self._side_of, self._shares, self._views, strict=True):
            if share and len(view.slots):
                kernels[side] += share * view.likeness()
        self._inverses = np.linalg.inv(kernels)

    def held_out(self, points: Floats, by_body: bool = False) -> Floats:
        """What each message gains, if all the others are to gain these points."""
        pushes = self._pushes(points)
        sides = points / len(pushes) - pushes / self._inverses.diagonal(axis1=1, axis2=2)
        if not self.is_guarded:
            return np.asarray(sides[0])
        constants = self._bias * pushes.sum(axis=1, keepdims=True)
        halves = sides - constants
        return np.asarray(2 * (halves[0] if by_body else halves.max(axis=0)) + constants.sum())

    def _pushes(self, points: Floats) -> Floats:
        """One row for each side."""
        return np.asarray(self._inverses @ points / len(self._inverses))

    def adjustment(self, points: Floats, start: float = 0.0, ignored: float = 0.0) -> Adjustment:
        """Each message gains about its points, and all mail gains `start` besides."""
        pushes, rows, lowest = self._pushes(points), [], []
        for side, share, view in zip(self._side_of, self._shares, self._views, strict=True):
            weights = share * view.squares
            weights *= np.bincount(view.columns, (pushes[side] * view.inverse_lengths)[view.rows])
            votes = np.bincount(view.rows, weights[view.columns], len(points))
            lowest.append(round(float((votes * view.inverse_lengths).min(initial=0)), 3))
            rows.append(np.column_stack([weights, view.squares]))
        return Adjustment(
            bounds=tuple(self._bounds.tolist()),
            slots=np.concatenate([view.slots for view in self._views]),
            rows=np.concatenate(rows).astype(np.float16),
            unknown=self._unknown,
            lowest=tuple(lowest),
            intercept=round(start + self._bias * float(pushes.sum()), 3),
            ignored=round(ignored, 3),
            header_views=tuple(np.flatnonzero(self._side_of).tolist()),
        )


def _view(slots: Sequence[Slots], by_rarity: bool) -> _View:
    size = len(slots)
    cells = np.concatenate([own.astype(np.int64) << 32 | row for row, own in enumerate(slots)])
    cells.sort()
    is_first = np.diff(cells >> 32, prepend=-1) > 0
    columns, rows = is_first.cumsum(dtype=np.int32) - 1, cells.astype(np.int32)
    counts = np.bincount(columns)
    squares = _idf(counts, size) ** 2 if by_rarity else np.ones(len(counts))
    lengths = np.sqrt(np.bincount(rows, squares[columns], size))
    inverse_lengths = np.divide(1, lengths, out=np.zeros(size), where=lengths > 0)
    return _View((cells[is_first] >> 32).astype(np.uint32), squares, columns, rows, inverse_lengths)


def _idf(counts: Floats | NDArray[np.intp], messages: int) -> Floats:
    return np.asarray(np.log((messages + 1) / (counts + 1)) + 1)

"""A table with a row of weights for each slot of the hashed vector."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ubefilter.features.formats import SCHEMAS
from ubefilter.features.schema import Slots
from ubefilter.model.scorer import require


class HashedWeights(Struct, dict=True, eq=False):
    """A row holds a weight and a squared scale for each linear classifier, or member, in turn."""

    known: NDArray[np.uint8]
    """One bit a slot: whether it has a row."""
    rows: NDArray[np.float16]
    unknown: NDArray[np.float16]
    """For each view, the row of a slot that has none of its own."""
    schema: int

    def __post_init__(self) -> None:
        schema = SCHEMAS[self.schema]
        require(self.known.shape == (schema.width // 8,), "hash width")
        require(0 < self.members <= 8 and self.rows.shape[1] % 2 == 0, "members")
        require(self.rows.dtype == self.unknown.dtype == np.float16, "precision")
        require(len(self.rows) == np.bitwise_count(self.known).sum(), "rows")
        require(self.unknown.shape == (len(schema.views), 2 * self.members), "views")

    @property
    def members(self) -> int:
        return int(self.rows.shape[1]) // 2

    def fill(self, table: NDArray[np.float16]) -> None:
        """Write every slot's row into a table of zeros."""
        # A row is copied several times as quickly if numpy takes it for one value.
        row = np.dtype((np.void, 2 * self.members * table.itemsize))
        target, rows, unknown = (each.view(row)[:, 0] for each in (table, self.rows, self.unknown))
        bounds = SCHEMAS[self.schema].bounds
        for view in np.flatnonzero(self.unknown.any(axis=1)):
            target[bounds[view] : bounds[view + 1]] = unknown[view]
        target[np.unpackbits(self.known).view(np.bool_)] = rows

    @cached_property
    def _rows_before(self) -> NDArray[np.int32]:
        counts = np.bitwise_count(self.known)
        return np.asarray(counts.cumsum(dtype=np.int32) - counts)

    def look_up(self, slots: Slots) -> NDArray[np.float16]:
        byte = slots >> 3
        bits_so_far = self.known[byte] >> (7 - (slots & 7))
        is_known = (bits_so_far & 1) == 1
        own = self._rows_before[byte] + np.bitwise_count(bits_so_far) - 1
        rows = self.unknown[SCHEMAS[self.schema].bounds.searchsorted(slots, side="right") - 1]
        rows[is_known] = self.rows[own[is_known]]
        return rows


class JointWeights:
    """The rows of several tables side by side, so that a slot costs one visit to memory."""

    def __init__(self, parts: Sequence[HashedWeights]) -> None:
        self._parts = parts
        self._table: NDArray[np.float16] | None = None
        """Single precision would save 5% of a message's time, and cost a worker 20 MiB."""

    def prepare(self) -> None:
        """Build the full table, which takes longer than judging a few messages without it."""
        if self._table is None:
            widths = [2 * part.members for part in self._parts]
            table = np.zeros((SCHEMAS[self._parts[0].schema].width, sum(widths)), np.float16)
            columns = np.split(table, np.cumsum(widths), axis=1)
            for part, own in zip(self._parts, columns, strict=False):
                part.fill(own)
            self._table = table

    def look_up(self, slots: Slots) -> NDArray[np.float32]:
        if self._table is not None:
            return self._table.take(slots, axis=0).astype(np.float32)
        return np.concatenate([part.look_up(slots) for part in self._parts], -1, dtype=np.float32)

"""A table with a row of weights for each slot of the hashed vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.formats import SCHEMAS
from ubefilter.features.schema import Slots
from ubefilter.model.scorer import require


@dataclass(frozen=True, eq=False)
class HashedWeights:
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
        require(len(self.rows) == np.bitwise_count(self.known).sum(), "rows")
        require(self.unknown.shape == (len(schema.views), 2 * self.members), "views")

    @property
    def members(self) -> int:
        return int(self.rows.shape[1]) // 2

    def prepare(self) -> None:
        _ = self._table

    @cached_property
    def _table(self) -> NDArray[np.float32]:
        schema = SCHEMAS[self.schema]
        table = np.zeros((schema.width, 2 * self.members), np.float32)
        # The pages of a view that has no weights are never written, so they take no memory.
        for view in np.flatnonzero(self.unknown.any(axis=1)):
            table[schema.bounds[view] : schema.bounds[view + 1]] = self.unknown[view]
        table[np.unpackbits(self.known).view(np.bool_)] = self.rows
        return table

    @cached_property
    def _rows_before(self) -> NDArray[np.int32]:
        counts = np.bitwise_count(self.known)
        return np.asarray(counts.cumsum(dtype=np.int32) - counts)

    def look_up(self, slots: Slots) -> NDArray[np.float32]:
        """From the full table once it is prepared; building that takes longer than one message."""
        if "_table" in vars(self):
            return self._table.take(slots, axis=0)
        byte = slots >> 3
        bits_so_far = self.known[byte] >> (7 - (slots & 7))
        is_known = (bits_so_far & 1) == 1
        own = self._rows_before[byte] + np.bitwise_count(bits_so_far) - 1
        rows = self.unknown[SCHEMAS[self.schema].bounds.searchsorted(slots, side="right") - 1]
        rows[is_known] = self.rows[own[is_known]]
        return rows.astype(np.float32)

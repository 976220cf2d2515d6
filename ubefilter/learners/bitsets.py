"""A training set as bitsets, so that trees can count weighted presence quickly.

A set of rows is a Python int, one bit a row. Rows of one class and weight lie side by side,
padded to whole words, so a word's weight is its population count times a single number.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ubefilter.learners.base import Flags, Floats, Matrix, by_class, presence

Rows: TypeAlias = int


@dataclass(frozen=True, slots=True)
class Subset:
    """Some rows, and the weight of each class among them."""

    rows: Rows
    ham: float
    spam: float

    @property
    def weight(self) -> float:
        return self.ham + self.spam

    @property
    def errors(self) -> float:
        """The weight that a leaf here gets wrong."""
        return min(self.ham, self.spam)

    @property
    def spam_probability(self) -> float:
        return self.spam / self.weight

    def __add__(self, other: "Subset") -> "Subset":
        return Subset(self.rows | other.rows, self.ham + other.ham, self.spam + other.spam)


class Bitsets:
    def __init__(self, X: Matrix, spam: Flags, weights: Floats) -> None:
        signed, group, sizes = np.unique(
            np.where(spam, weights, -weights), return_inverse=True, return_counts=True
        )
        # When most rows have a weight of their own, wide words would be mostly padding.
        self._word = np.dtype("<u8" if sizes.mean() >= 8 else "u1")
        width = 8 * self._word.itemsize
        words = -(-sizes // width)
        padding = words * width - sizes
        place = np.empty(len(spam), dtype=np.intp)
        place[np.argsort(group, kind="stable")] = np.arange(len(spam))
        place += (padding.cumsum() - padding)[group]
        word_of, bit_of = place // width, (1 << (place % width).astype(self._word))

        cells = presence(X)
        terms = np.diff(cells.indptr)
        self._words = np.zeros((words.sum(), X.shape[1]), dtype=self._word)
        cell_words = (word_of * X.shape[1]).repeat(terms) + cells.indices
        np.add.at(self._words.reshape(-1), cell_words, bit_of.repeat(terms))
        self._weights = by_class(signed > 0, np.abs(signed)).repeat(words, axis=1)
        self._columns: dict[int, Rows] = {}

        occupied = np.zeros(words.sum(), dtype=self._word)
        np.add.at(occupied, word_of, bit_of)
        self._size = occupied.nbytes
        self.everything = self.subset(int.from_bytes(occupied.tobytes(), "little"))

    def having(self, feature: int) -> Rows:
        if feature not in self._columns:
            self._columns[feature] = int.from_bytes(self._words[:, feature].tobytes(), "little")
        return self._columns[feature]

    def subset(self, rows: Rows) -> Subset:
        ham, spam = self._weights.dot(np.bitwise_count(self._as_words(rows))).tolist()
        return Subset(rows, ham, spam)

    def count(self, rows: Rows) -> Floats:
        """For ham and for spam, the weight of these rows that has each feature."""
        mask = self._as_words(rows)
        used = mask.nonzero()[0]
        words = self._words.take(used, axis=0)
        words &= mask.take(used)[:, None]
        counts: Floats = self._weights.take(used, axis=1).dot(np.bitwise_count(words))
        return counts

    def _as_words(self, rows: Rows) -> NDArray[np.uint64]:
        return np.frombuffer(rows.to_bytes(self._size, "little"), self._word)

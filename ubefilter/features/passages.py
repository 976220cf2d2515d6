"""All of a message's text as short passages that overlap, so that each can be judged alone.

The lengths here are part of model format 2.
"""

from typing import TypeVar

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from ubefilter.features.schema import Schema, Slots, is_first
from ubefilter.features.tokenizers import Hashes, with_pairs

PASSAGE_TOKENS = 48

_Number = TypeVar("_Number", bound=np.generic)


class Passages(Struct, frozen=True):
    """One row a passage."""

    slots: Slots
    """In order."""
    is_first: NDArray[np.bool_]

    @classmethod
    def of(cls, tokens: Hashes, schema: Schema) -> "Passages":
        slots = cut(word_slots(tokens, schema))
        slots.sort()
        return cls(slots, is_first(slots))


def word_slots(tokens: Hashes, schema: Schema) -> Slots:
    """Those of the tokens and their pairs, in the order of the text."""
    return schema.place(schema.numbers["words"], with_pairs(tokens))


def cut(values: NDArray[_Number]) -> NDArray[_Number]:
    """One row a passage, from a value for each token and pair. Each starts halfway down the last.

    The last passage ends with the text, so that all have one length.
    """
    # With the pairs, half a passage has as many values as a whole one has tokens.
    length, step = min(len(values), 2 * PASSAGE_TOKENS - 1), PASSAGE_TOKENS
    shape, size = (-((length - len(values)) // step), length), values.itemsize
    earlier = np.ndarray(shape, values.dtype, values, 0, (step * size, size))
    return np.concatenate([earlier, values[None, len(values) - length :]])

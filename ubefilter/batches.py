"""Messages in groups that are worth one task, yet small enough to hold in memory."""

from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar


class _HasRaw(Protocol):
    @property
    def raw(self) -> bytes: ...


M = TypeVar("M", bound=_HasRaw)


def in_batches(messages: Iterable[M], size: int, count: int | None = None) -> Iterator[list[M]]:
    """A batch ends once it has `size` bytes, or `count` messages. No batch is empty."""
    batch: list[M] = []
    held = 0
    for message in messages:
        batch.append(message)
        held += len(message.raw)
        if held >= size or len(batch) == count:
            yield batch
            batch, held = [], 0
    if batch:
        yield batch

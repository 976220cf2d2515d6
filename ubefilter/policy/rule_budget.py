"""The CPU time that the rules may use on one message.

RE2 is linear, but at worst each byte of text costs a step for each instruction of the pattern,
and a search cannot be interrupted. Nearly all searches are far quicker than their worst case, so
none is refused for it. One whose worst case does not fit goes through the text in batches, if no
match can cross them, or else runs in a child process that can be stopped.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate, zip_longest

from msgspec import Struct

from ubefilter.isolation import isolated, stop_after
from ubefilter.lazy import cached_property

RULES_SHARE = 0.25
"""Of `limits.cpu_seconds`. It is half of what gets a stage killed."""
STEP_SECONDS = 10e-9
"""For one instruction on one byte, once RE2's cache has stopped helping."""
SEARCH_SHARE = 0.25
"""Of the time that is left, for one search whose worst case does not fit."""
CALL_SECONDS = 5e-6
"""For one search of a short text."""
BATCH_BYTES = 4096


class Text:
    """A field in UTF-8. If it has pieces, they are its lines, and a match must lie within one."""

    def __init__(self, whole: bytes, pieces: Sequence[bytes] = ()) -> None:
        self.whole, self.pieces = whole, pieces

    @classmethod
    def of(cls, pieces: Sequence[bytes]) -> "Text":
        return cls(b"\n".join(pieces), pieces)

    @cached_property
    def starts(self) -> list[int]:
        """Where each piece lies in the whole."""
        return list(accumulate((len(piece) + 1 for piece in self.pieces), initial=0))

    @cached_property
    def batches(self) -> "list[Text]":
        groups: list[list[bytes]] = []
        room = 0
        for piece in self.pieces:
            if (room := room - len(piece) - 1) < 0:
                groups.append([])
                room = BATCH_BYTES - len(piece)
            groups[-1].append(piece)
        return list(map(Text.of, groups)) or [self]

    @cached_property
    def longest_batch(self) -> "Text":
        return max(self.batches, key=lambda batch: len(batch.whole))


class Search(Struct, frozen=True):
    rule: str
    text: Text
    is_in: Callable[[Text], bool]
    instructions: int

    def worst_seconds(self, text: Text) -> float:
        return len(text.whole) * self.instructions * STEP_SECONDS + len(text.pieces) * CALL_SECONDS


class RuleBudget:
    def __init__(self, cpu_seconds: float) -> None:
        self._end = time.thread_time() + RULES_SHARE * cpu_seconds

    @property
    def left(self) -> float:
        return self._end - time.thread_time()

    def affords(self, worst_seconds: float) -> bool:
        return worst_seconds <= self.left / 2

    def results(self, searches: Sequence[Search]) -> Iterator[tuple[str, bool | None]]:
        """Whether each rule's pattern is found, or None if it ran out of time.

        The cheapest go first, so that a costly one takes nothing from them.
        """
        unbounded = []
        for search in sorted(searches, key=lambda search: search.worst_seconds(search.text)):
            if not search.instructions or self.affords(search.worst_seconds(search.text)):
                yield search.rule, search.is_in(search.text)
            elif search.worst_seconds(search.text.longest_batch) <= (1 - SEARCH_SHARE) * self.left:
                yield search.rule, self._in_batches(search)
            else:
                unbounded.append(search)
        if unbounded:
            yield from self._apart(unbounded)

    def _in_batches(self, search: Search) -> bool | None:
        reserved = (1 - SEARCH_SHARE) * self.left
        for batch in search.text.batches:
            if self.left < reserved:
                return None
            if search.is_in(batch):
                return True
        return False

    def _apart(self, searches: Sequence[Search]) -> Iterator[tuple[str, bool | None]]:
        results: list[bool | None] = []
        with suppress(OSError):  # Without a new process, these searches are left out.
            while (rest := searches[len(results) :]) and (left := self.left) > 0:
                found, _, seconds = isolated(partial(_in_turn, rest, left), left)
                self._end -= seconds
                # The child ends at the first search that runs long, and the next child skips it.
                results += [*found, None][: len(rest)]
        return zip_longest((search.rule for search in searches), results)


def _in_turn(searches: Sequence[Search], seconds: float) -> Iterator[bool]:
    end = time.thread_time() + seconds
    for search in searches:
        if (left := end - time.thread_time()) <= 0:
            return
        stop_after(SEARCH_SHARE * left)
        yield search.is_in(search.text)

"""Reading mail that the store has not met yet. This runs on the workers, away from the store."""

import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from ubefilter.mailboxes.arrival import MAX_FIELDS
from ubefilter.mailboxes.facts import Facts
from ubefilter.mailboxes.folders import is_seen
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.labels import labelled
from ubefilter.mailboxes.mbox import is_marked_read
from ubefilter.mailboxes.roles import FolderNames, Role
from ubefilter.mailboxes.storage import StoredMessage, read_file
from ubefilter.mailboxes.tally import Tally
from ubefilter.message.headers import split_message
from ubefilter.state.sealed_ids import Deliveries
from ubefilter.state.store.labelling import Kind

MAX_KEPT_BYTES = 1024 * 1024
"""Of one spam. What follows is nearly always an attachment, which no schema reads."""

T = TypeVar("T")


def pack(raw: bytes) -> bytes:
    return zlib.compress(raw[:MAX_KEPT_BYTES], 3)


class Run(Protocol):
    """Calls a function on each tuple of arguments, perhaps in parallel, and keeps their order."""

    def __call__(
        self, function: Callable[..., T], arguments: list[tuple[Any, ...]]
    ) -> Iterable[T]: ...


class Found(NamedTuple):
    """A message that is new to its folder."""

    folder: int
    kind: Kind
    name: bytes
    place: bytes
    """What follows the folder's path in the message's."""
    stamp: str
    message: StoredMessage | str
    """A path, if it has a file to itself."""

    @property
    def raw(self) -> bytes:
        """What must be sent to a worker."""
        return b"" if isinstance(self.message, str) else self.message.raw


class Reading(NamedTuple):
    skipped: str | None = None
    sent_keys: bytes | None = None
    identity: bytes | None = None
    facts: bytes | None = None
    arrived: float | None = None
    packed: bytes | None = None
    is_seen: bool | None = None
    judged: float | None = None
    deliveries: Deliveries | None = None


@dataclass(frozen=True, slots=True)
class Reader:
    """The layers above say what to note of received and of sent mail."""

    names: FolderNames
    facts: Callable[[StoredMessage], Facts]
    sent_keys: Callable[[bytes], bytes]
    deliveries: Callable[[bytes], Deliveries]
    keeps_spam: bool
    is_digest: Callable[[bytes], bool]

    def read_all(self, batch: list[Found]) -> list[Reading]:
        return [self._read(found) for found in batch]

    def _read(self, found: Found) -> Reading:
        tally, is_spam = Tally(), found.kind is Kind.SPAM
        if isinstance(found.message, str):
            stored = list(read_file(found.message, True, tally))
        else:
            stored = [found.message]
        if stored and self.is_digest(stored[0].raw):
            return Reading(skipped="skipped, our own digest")
        if stored and not is_spam and (found.kind is Kind.SENT or self._is_sent(stored[0])):
            return Reading(sent_keys=self.sent_keys(stored[0].raw))
        for message in labelled(stored, is_spam, self.names, tally):
            facts = self.facts(message)
            is_kept = is_spam and self.keeps_spam
            is_read = None
            if message.postmark:
                is_read = is_marked_read(split_message(message.raw, MAX_FIELDS)[0], message.labels)
            return Reading(
                identity=identity(message.raw),
                facts=msgspec.msgpack.encode(facts),
                arrived=facts.arrived,
                packed=pack(message.raw) if is_kept else None,
                is_seen=is_seen(message.source) if is_read is None else is_read,
                judged=None if facts.was_flagged is None else facts.arrived,
                deliveries=self.deliveries(message.raw),
            )
        return Reading(skipped=next(iter(tally.counts), "skipped, not mail"))

    def _is_sent(self, message: StoredMessage) -> bool:
        return any(self.names.roles(label) == {Role.SENT} for label in message.labels)

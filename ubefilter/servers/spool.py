"""Where a message waits during its transaction, so that slow peers tie up disk, not memory."""

import io
import ipaddress
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import Enum, auto
from functools import partial
from typing import BinaryIO

from ubefilter.policy.log import log

BLOCK_BYTES = 128 * 1024
"""A longer message moves to a nameless temporary file."""
TOTAL_BYTES = 1024**3
SHARES = 8
"""One client may fill one of these."""


class Overflow(Enum):
    TOO_BIG = auto()
    NO_ROOM = auto()


class Spools:
    """The room that one worker's messages share."""

    def __init__(self, message_bytes: int, total_bytes: int = TOTAL_BYTES) -> None:
        self.message_bytes = message_bytes
        self.free_bytes = self._total_bytes = max(total_bytes, 2 * message_bytes)
        self._held: Counter[str | None] = Counter()

    @contextmanager
    def open(self, address: str | None, is_relay: bool = False) -> Iterator["Spool"]:
        """A relay is one of the site's own servers, which brings the mail of many clients."""
        share = max(self._total_bytes // (2 if is_relay else SHARES), self.message_bytes)
        spool = Spool(self, _client(address), share)
        try:
            yield spool
        finally:
            spool.close()

    def claim(self, client: str | None, share: int, size: int) -> bool:
        """Take room for a client, or give it back if `size` is negative."""
        if size > 0 and size > min(self.free_bytes, share - self._held[client]):
            return False
        self.free_bytes -= size
        self._held[client] += size
        if not self._held[client]:
            del self._held[client]
        return True


class Spool:
    """One message. After an `overflow`, it takes the rest and keeps nothing."""

    def __init__(self, room: Spools, client: str | None, share: int) -> None:
        self.overflow: Overflow | None = None
        self.size = 0
        self._message_bytes = room.message_bytes
        self._claim = partial(room.claim, client, share)
        self._claimed = 0
        self._file: BinaryIO = io.BytesIO()

    def append(self, block: bytes) -> None:
        self.size += len(block)
        more = max(self.size - BLOCK_BYTES, 0) - self._claimed
        if self.size > self._message_bytes:
            self.overflow = Overflow.TOO_BIG
        elif self.overflow or (more and not self._claim(more)):
            self.overflow = Overflow.NO_ROOM
        else:
            self._claimed += more
            self._write([block])
        if self.overflow:
            self.close()

    def read(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def replace(self, pieces: Iterable[bytes | memoryview]) -> None:
        """Like `read`, this may run in another thread."""
        self._file.seek(0)
        self._file.truncate()
        self._write(pieces)
        if not self.overflow:
            self.size = self._file.tell()

    def blocks(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(partial(self._file.read, BLOCK_BYTES), b"")

    def close(self) -> None:
        if self._claimed:
            self._claim(-self._claimed)
        self._claimed = 0
        with suppress(OSError):  # a full disk fails the last flush, too
            self._file.close()

    def _write(self, pieces: Iterable[bytes | memoryview]) -> None:
        try:
            for piece in pieces:
                file = self._file
                if isinstance(file, io.BytesIO) and file.tell() + len(piece) > BLOCK_BYTES:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    self._file.write(file.getvalue())
                self._file.write(piece)
            self._file.flush()
        except OSError as error:
            log(f"cannot hold a large message in the temporary folder: {error}")
            self.overflow = Overflow.NO_ROOM


def _client(address: str | None) -> str | None:
    """Whoever has one IPv6 address has its whole /64."""
    if address and ":" in address:
        return str(ipaddress.ip_network(f"{address}/64", strict=False))
    return address

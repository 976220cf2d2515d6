"""Where a message waits during its transaction, so that slow peers tie up disk, not memory."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ubefilter.policy.log import log
from ubefilter.servers.proxy import replies
from ubefilter.servers.proxy.replies import Reply

BLOCK_BYTES = 128 * 1024
"""A longer message moves to a nameless temporary file."""
TOTAL_BYTES = 1024**3


class Spools:
    """The room that one worker's messages share."""

    def __init__(self, message_bytes: int) -> None:
        self.message_bytes = message_bytes
        self.free_bytes = max(TOTAL_BYTES, 2 * message_bytes)

    @contextmanager
    def open(self) -> Iterator["Spool"]:
        spool = Spool(self)
        try:
            yield spool
        finally:
            spool.close()


class Spool:
    """One message. Once it has a `refusal`, it takes the rest and keeps nothing."""

    def __init__(self, room: Spools) -> None:
        self.refusal: Reply | None = None
        self.size = 0
        self._room = room
        self._claimed = 0
        self._file = tempfile.SpooledTemporaryFile(BLOCK_BYTES)  # noqa: SIM115

    def append(self, block: bytes) -> None:
        self.size += len(block)
        claim = max(self.size - BLOCK_BYTES, 0) - self._claimed
        if self.size > self._room.message_bytes:
            self.refuse(replies.TOO_BIG)
        elif self.refusal or claim > self._room.free_bytes:
            self.refuse(replies.NO_STORAGE)
        else:
            self._claimed += claim
            self._room.free_bytes -= claim
            self._write(block)

    def read(self) -> bytes:
        self._file.seek(0)
        return self._file.read()

    def replace(self, message: bytes) -> None:
        self._file.seek(0)
        self._file.truncate()
        if len(message) > BLOCK_BYTES:
            self._write(message[: BLOCK_BYTES + 1])  # moves to disk before the bulk is copied
            self._write(memoryview(message)[BLOCK_BYTES + 1 :])
        else:
            self._write(message)

    def blocks(self) -> Iterator[bytes]:
        self._file.seek(0)
        return iter(lambda: self._file.read(BLOCK_BYTES), b"")

    def refuse(self, reply: Reply) -> None:
        self.refusal = reply
        self.close()

    def close(self) -> None:
        self._room.free_bytes += self._claimed
        self._claimed = 0
        with suppress(OSError):  # a full disk fails the last flush, too
            self._file.close()

    def _write(self, block: bytes | memoryview) -> None:
        if self.refusal:
            return
        try:
            self._file.write(block)
            self._file.flush()
        except OSError as error:
            log(f"cannot hold a large message in the temporary folder: {error}")
            self.refuse(replies.NO_STORAGE)

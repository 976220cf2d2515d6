"""Keeping libmilter from leaving connections unserved while its threads wait for verdicts.

If it has one idle thread and several connections become ready at once, it starts no new thread:
the others wait until some thread is done, which a slow DNS server can put off for seconds. But an
empty connection does get a thread, which is done at once, and then takes up one that waits.
"""

import socket
from contextlib import suppress

MAX_AT_ONCE = 16


class Nudger:
    def __init__(self, listener: socket.socket, waiting: set[object]) -> None:
        """`waiting` holds the transactions that wait for a verdict, at any time."""
        self._family, self._address = listener.family, listener.getsockname()
        self._waiting = waiting
        self._seen: set[object] = set()

    def look(self) -> None:
        """Nudge, if a transaction has been waiting since the last look."""
        before, self._seen = self._seen, self._waiting.copy()
        if not before.isdisjoint(self._seen):
            for _ in range(min(len(self._seen), MAX_AT_ONCE)):
                with suppress(OSError), socket.socket(self._family) as empty:
                    empty.setblocking(False)
                    empty.connect(self._address)

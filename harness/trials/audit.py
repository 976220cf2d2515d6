"""What became of each numbered message. Mail is checked as it arrives, and then forgotten."""

import re
import threading
from dataclasses import dataclass

import numpy as np

_RECEIVED = re.compile(rb"\n(?:Received|X-Checked):.*(?:\n[ \t].*)*")
_VERDICT = re.compile(rb"(\nX-(?:Spam-[\w-]+|Ubefilter-Id):.*(?:\n[ \t].*)*)")


@dataclass(frozen=True)
class Audit:
    """The lists hold message numbers, and must all be empty. `misjudged` has their fields too."""

    accepted: int
    rejected_as_spam: int
    deferrals: int
    duplicates: int
    lost: list[int]
    damaged: list[int]
    misjudged: list[tuple[int, list[str]]]
    wrongly_refused: list[int]

    COLUMNS = (
        "Got 250",
        "Rejected as spam",
        "Tries deferred",
        "Duplicates",
        "Lost",
        "Damaged",
        "Misjudged",
        "Wrongly refused",
    )

    @property
    def cells(self) -> list[str]:
        return [
            f"{len(each) if isinstance(each, list) else each:,}" for each in vars(self).values()
        ]

    @property
    def failures(self) -> list[str]:
        return [
            f"{name.replace('_', ' ')}: {len(numbers):,}, such as {numbers[:3]}"
            for name, numbers in vars(self).items()
            if isinstance(numbers, list) and numbers
        ]


class Ledger:
    """Three bytes a message. Any thread may call it.

    `mail` has `message(number)`, with CRLF; `is_rejected(number)`; and `is_right(number, fields)`,
    for the X-Spam-* lines that a copy arrived with.
    """

    def __init__(self, mail, count):
        self._mail, self._lock = mail, threading.Lock()
        self._accepted, self._rejected, self._arrived = (bytearray(count) for _ in range(3))
        self._damaged, self._misjudged, self._wrongly_refused = [], [], []
        self._duplicates = self.deferrals = 0

    def answered(self, number, reply):
        """Whether the reply is final."""
        with self._lock:
            if reply.startswith("4"):
                self.deferrals += 1
                return False
            if reply.startswith("250"):
                self._accepted[number] = 1
            elif reply.startswith("550 5.7.1") and self._mail.is_rejected(number):
                self._rejected[number] = 1
            else:
                self._wrongly_refused.append(number)
            return True

    def arrived(self, number, copy):
        header, body = _split(copy)
        sent_header, sent_body = _split(self._mail.message(number))
        pieces = _VERDICT.split(header)
        fields = [" ".join(each.decode("latin-1").split()) for each in pieces[1::2]]
        is_whole = body == sent_body and _is_kept(sent_header, b"".join(pieces[::2]))
        with self._lock:
            self._duplicates += self._arrived[number]
            self._arrived[number] = 1
            if not is_whole:
                self._damaged.append(number)
            if not self._mail.is_right(number, fields):
                self._misjudged.append((number, fields))

    def delivered(self, delivery):
        """For a sink to call. The sender is NUMBER@..."""
        self.arrived(int(delivery.sender.partition("@")[0]), delivery.data)

    def audit(self):
        with self._lock:
            is_lost = np.frombuffer(self._accepted, bool) & ~np.frombuffer(self._arrived, bool)
            return Audit(
                accepted=self._accepted.count(1),
                rejected_as_spam=self._rejected.count(1),
                deferrals=self.deferrals,
                duplicates=self._duplicates,
                lost=np.flatnonzero(is_lost).tolist(),
                damaged=list(self._damaged),
                misjudged=list(self._misjudged),
                wrongly_refused=list(self._wrongly_refused),
            )


def without_verdict(message):
    header, body = _split(message)
    return _VERDICT.sub(b"", header)[1:] + b"\n\r\n" + body


def _split(message):
    """Each field of the header begins with LF and ends with CR."""
    header, _, body = message.partition(b"\r\n\r\n")
    return b"\n%s\r" % header, body


def _is_kept(sent, arrived):
    """`arrived` is without its verdict. Servers may put Received on top."""
    sent = _VERDICT.sub(b"", sent)
    return arrived.endswith(sent) and not _RECEIVED.sub(b"", arrived.removesuffix(sent))

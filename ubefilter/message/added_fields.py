"""The Date, From and Message-Id that Sendmail adds to mail without them, after its milters ran.

Training on stored mail would otherwise see fields that the milter never does.
"""

import re

from ubefilter.message.headers import Field

_LOCAL_HOP = re.compile(rb"\swith\s++LMTP|\A\s*+(?:by\s|\()")
_SENDMAIL_HOP = re.compile(rb"\(8\.[^()]*+\)\s++with\s++(?:E|UTF8)?SMTP[SA]*+\s++id\s++(\w++)")
_ADDED = (b"date", b"from", b"message-id")


def as_they_arrived(fields: list[Field]) -> list[Field]:
    """A stored message's fields, without those that the site's own Sendmail added."""
    for at, (name, value) in enumerate(fields):
        if name == b"received" and not _LOCAL_HOP.search(value):
            hop = _SENDMAIL_HOP.search(value)
            if hop is None:
                break
            added = _count_added(fields[at + 1 : at + 4], hop[1], value.rpartition(b";")[2])
            return fields[: at + 1] + fields[at + 1 + added :]
    return fields


def _count_added(after_hop: list[Field], queue_id: bytes, time: bytes) -> int:
    """They stand between the hop and the sender's own fields, with the Message-Id last."""
    for count, (name, value) in enumerate(after_hop, start=1):
        if name not in _ADDED:
            break
        if name == b"message-id" and b".%s@" % queue_id in value:
            return count
    return int(
        any(name == b"date" and value.split() == time.split() for name, value in after_hop[:1])
    )

"""The Date and Message-Id that Sendmail adds to mail without them, after its milters ran.

Training on stored mail would otherwise see fields that the milter never does. Those of every hop
are left out, since a message can't say which hop is the site's own.
"""

import re

from ubefilter.message.headers import Field

_SENDMAIL_HOP = re.compile(rb"\(8\.[^()]*+\)\s++with\s++(?:E|UTF8)?SMTP[SA]*+\s++id\s++(\w++)")
_ADDED = (b"date", b"from", b"message-id")


def as_sent(fields: list[Field]) -> list[Field]:
    added: set[int] = set()
    for at, (name, value) in enumerate(fields[:-1]):
        if name == b"received" and fields[at + 1][0] in _ADDED:
            added.update(range(at + 1, at + 1 + _count_added(value, fields[at + 1 : at + 4])))
    if not added:
        return fields
    # From stays, or a made-up hop could hide it.
    return [each for at, each in enumerate(fields) if at not in added or each[0] == b"from"]


def _count_added(received: bytes, after: list[Field]) -> int:
    """They stand between the hop and the sender's own fields, with the Message-Id last."""
    hop = _SENDMAIL_HOP.search(received)
    if hop is None:
        return 0
    for count, (name, value) in enumerate(after, start=1):
        if name not in _ADDED:
            break
        if name == b"message-id" and b".%s@" % hop[1] in value:
            return count
    name, value = after[0]
    return int(name == b"date" and value.split() == received.rpartition(b";")[2].split())

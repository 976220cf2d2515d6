"""Splitting an mbox (RFC 4155) into messages, a chunk at a time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

# Not every writer quotes "From " in a body. So a separator is a "From " line that ends in a date
# and has a header field after it.
_DATED = (
    rb"From [^\n]{0,320}?(?:"
    rb" [A-Za-z]{3} +\d\d? +\d\d?:\d\d?(?::\d\d?)?(?: +[-+\w]{1,6}){0,2} +\d{4}"
    rb"| \d\d? [A-Za-z]{3} \d{4} \d\d?:\d\d(?::\d\d)?"
    rb"| \d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d"
    rb")(?: [-+(\w)]{1,7})?(?: remote from \S{1,80})?"
)
# Thunderbird and some scripts write no date. That is believed only of a file that starts so.
_UNDATED = rb"From (?:-|MAILER-DAEMON|[^\s@]{1,64}@\S{1,255})?"
_THEN_A_FIELD = rb"[ \t\r]{0,8}\n(?=[!-9;-~]{1,100}[ \t]?:|>From )"
# `git format-patch` opens each patch with this fixed date, and patches get pasted into bodies.
_PATCH_DATE = b" Mon Sep 17 00:00:00 2001"

# More than a separator and the field name after it can span.
_LOOKAHEAD = 2048
_POSTMARK = re.compile(rb"From (?![ \t]*:)[^\n]{0,1000}\n")
_QUOTED_FROM = re.compile(rb"^>(>*From )", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Entry:
    postmark: bytes
    """The "From " line before the message."""
    raw: bytes
    cut: bool
    is_last: bool


def starts_mbox(head: bytes) -> bool:
    return _POSTMARK.match(head) is not None


def split_mbox(head: bytes, rest: Iterable[bytes], limit: int) -> Iterator[Entry]:
    """The messages of an mbox whose `head` holds its first line, each cut at `limit` bytes."""
    postmark, _, window = head.partition(b"\n")
    separator = _separator_for(postmark)
    message = bytearray()
    for chunk in chain([b""], rest, [None]):
        window += chunk or b""
        settled = len(window) if chunk is None else len(window) - _LOOKAHEAD
        start = 0
        for match in separator.finditer(window):
            if match.start() >= settled:
                break
            message += window[start : match.start() + 1]
            yield _entry(postmark, message, limit, is_last=False)
            postmark, start = match[1], match.end()
            message.clear()
        settled = max(start, settled)
        if len(message) <= limit:
            message += window[start:settled]
        window = window[settled:]
    yield _entry(postmark, message, limit, is_last=True)


def _separator_for(first: bytes) -> re.Pattern[bytes]:
    line = _DATED
    if re.fullmatch(_UNDATED + rb"\s*", first):
        line += b"|" + _UNDATED
    no_patch = b"" if _PATCH_DATE in first else rb"(?!From [0-9a-f]{40,64}" + _PATCH_DATE + b")"
    return re.compile(rb"\n(?=From )" + no_patch + b"(" + line + b")" + _THEN_A_FIELD)


def _entry(postmark: bytes, message: bytearray, limit: int, is_last: bool) -> Entry:
    cut = len(message) > limit
    if cut:
        del message[limit:]
    # The blank line before the next separator is the mbox's, not the message's.
    elif message.endswith(b"\n\r\n"):
        del message[-2:]
    elif message.endswith(b"\n\n"):
        del message[-1:]
    raw = bytes(message)
    if b">From " in raw:
        raw = _QUOTED_FROM.sub(rb"\1", raw)
    return Entry(postmark.rstrip(), raw, cut, is_last)

"""When the site received a message. The Date header is the sender's word, so it is not asked."""

import re
from datetime import UTC
from email.utils import parsedate_to_datetime

from ubefilter.mailboxes.storage import StoredMessage
from ubefilter.message.headers import split_message

MAX_FIELDS = 1000

# Outside these years a clock was wrong, or a program wrote a placeholder such as the epoch.
_YEARS = range(1980, 2200)
_POSTMARK_DATE = re.compile(
    rb"From .* ([A-Za-z]{3}) +(\d\d?) +([\d:]{4,8})(?: +([-+]\d{4}|[A-Z]{3,4}))? +(\d{4})"
    rb"(?: ([-+]\d{4}))?"
)
_MAILDIR_NAME = re.compile(r"(?:^|/)([0-9]{9,10})\.[^/]+\.[^/]+$")


def arrival(message: StoredMessage) -> float | None:
    """Unix time from the topmost Received field, else the "From " line, else a Maildir name."""
    for name, value in split_message(message.raw, MAX_FIELDS)[0]:
        if name == b"received" and b";" in value:
            when = _parse(value.rpartition(b";")[2][:200])
            if when is not None:
                return when
    if found := _POSTMARK_DATE.match(message.postmark or message.raw[:400]):
        month, day, clock, zone, year, late_zone = found.groups(b"")
        when = _parse(b" ".join([day, month, year, clock, zone or late_zone]))
        if when is not None:
            return when
    named = _MAILDIR_NAME.search(message.source)
    return float(named[1]) if named else None


def _parse(date: bytes) -> float | None:
    try:
        when = parsedate_to_datetime(date.decode("latin-1"))
    except (ValueError, OverflowError, IndexError):
        return None
    if when.year not in _YEARS:
        return None
    return when.replace(tzinfo=when.tzinfo or UTC).timestamp()

"""The text that clients show of calendars, signed S/MIME and Outlook's winmail.dat."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from ubefilter.message.libraries import Libraries

MAX_BYTES = 2 * 1024 * 1024
"""The libraries copy their input many times over."""

_SHOWN_PROPERTIES = ("SUMMARY", "LOCATION", "DESCRIPTION", "COMMENT")
_SIGNED_DATA = bytes.fromhex("06092a864886f70d010702")


def calendar_text(text: str, subject: str, libraries: Libraries) -> str | None:
    """What an invitation says (RFC 5545), without a title that the subject has said already."""
    from icalendar.parser import Contentlines

    # Line by line, since `Calendar.from_ical` keeps each sender's time zones for ever.
    def read() -> str:
        lines = Contentlines.from_ical(text)  # type: ignore[no-untyped-call]
        shown = (line for line in lines if line[:11].upper().startswith(_SHOWN_PROPERTIES))
        values = dict.fromkeys(line.parts()[2] for line in shown)
        return "\n\n".join(value for value in values if value not in subject)

    return libraries.call(read) if len(text) <= MAX_BYTES // 4 else None


def is_signed(data: bytes) -> bool:
    """Whether S/MIME data holds a readable message, rather than an encrypted one."""
    return _SIGNED_DATA in data[:32]


def signed_content(data: bytes, libraries: Libraries) -> bytes | None:
    """The MIME part inside opaque-signed S/MIME (RFC 8551, 3.5.2). The signature is not checked."""
    from asn1crypto.cms import ContentInfo

    def read() -> bytes:
        return bytes(ContentInfo.load(data)["content"]["encap_content_info"]["content"])

    return libraries.call(read) if len(data) <= MAX_BYTES else None


def tnef_body(data: bytes, libraries: Libraries) -> tuple[str, bool]:
    """The body in a winmail.dat, and whether it is HTML. It stands before the attachments."""
    import logging

    from tnefparse import TNEF, TNEFObject

    # It would log a line for each of a broken file's billion properties.
    logging.getLogger("tnefparse").disabled = True

    def read() -> tuple[str, bool]:
        # Attachments are left out, since each may nest the whole file again.
        objects = _tnef_objects(data[:MAX_BYTES], TNEFObject)
        own = b"".join(raw for raw, level in objects if level == TNEF.LVL_MESSAGE)
        tnef = TNEF(data[:6] + own + b"\0", do_checksum=False)
        as_text = partial(_tnef_text, codec=tnef.codepage or "cp1252")
        return as_text(tnef.htmlbody or tnef.body or ""), bool(tnef.htmlbody)

    return libraries.call(read) or ("", False)


def _tnef_objects(data: bytes, parse: Any) -> Iterator[tuple[bytes, int]]:
    rest = memoryview(data)[6:]
    while len(rest) > 10:
        found = parse(rest)
        yield bytes(rest[: found.length]), found.level
        rest = rest[found.length :]


def _tnef_text(body: str | bytes, codec: str) -> str:
    return (body if isinstance(body, str) else body.decode(codec, "replace")).rstrip("\0")

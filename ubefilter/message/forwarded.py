"""Taking out, byte for byte, the messages that were forwarded as attachments."""

import binascii
import re
from collections.abc import Iterator
from email.message import Message

from ubefilter.message.headers import decode_base64, decode_value, split_message

MAX_DEPTH = 10
MAX_PARTS = 10_000

_MIME_FIELDS = (b"content-type", b"content-disposition", b"content-transfer-encoding")
_MAX_VALUE_BYTES = 2000


def attached_messages(raw: bytes) -> Iterator[bytes]:
    """Each attached message, but not what is in turn attached to that."""
    return _search(raw, "text/plain", depth=0)


def _search(part: bytes, default_type: str, depth: int) -> Iterator[bytes]:
    fields, body_offset = split_message(part)
    headers = Message()
    headers.set_default_type(default_type)
    for name, value in dict(reversed(fields)).items():
        if name in _MIME_FIELDS:
            headers[name.decode()] = b" ".join(value[:_MAX_VALUE_BYTES].split()).decode("latin-1")
    media_type, boundary = headers.get_content_type(), headers.get_boundary()
    if media_type in ("message/rfc822", "message/global") or _is_eml_file(headers):
        yield _decoded(part[body_offset:], headers.get("content-transfer-encoding", "").lower())
    elif media_type.startswith("multipart/") and boundary and depth < MAX_DEPTH:
        # RFC 2046, 5.1.5: the parts of a digest are messages unless they say otherwise.
        inner_type = "message/rfc822" if media_type == "multipart/digest" else "text/plain"
        for inner in _parts(part[body_offset:], boundary.encode("latin-1", "replace")):
            yield from _search(inner, inner_type, depth + 1)


def _is_eml_file(headers: Message) -> bool:
    """Webmail often attaches a saved message as application/octet-stream."""
    name = headers.get_filename("").encode(errors="replace")
    return decode_value(name, "utf-8").lower().endswith(".eml")


def _parts(body: bytes, boundary: bytes) -> Iterator[bytes]:
    delimiter = re.compile(rb"^--%s(--)?[ \t\r]*+(?:\n|\Z)" % re.escape(boundary), re.MULTILINE)
    pieces = delimiter.split(body, maxsplit=MAX_PARTS)
    for closing, part in zip(pieces[1::2], pieces[2::2], strict=True):
        if closing:
            return
        # The line end before a delimiter belongs to the delimiter.
        yield part.removesuffix(b"\n").removesuffix(b"\r")


def _decoded(body: bytes, encoding: str) -> bytes:
    if encoding.startswith("base64"):
        return decode_base64(body)
    return binascii.a2b_qp(body) if encoding.startswith("quoted-printable") else body

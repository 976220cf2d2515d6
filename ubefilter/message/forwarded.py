"""Taking attached messages out, byte for byte: a person's forwards, and SpamAssassin's reports."""

import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from ubefilter.message.headers import decode_base64, decode_value, split_part

MAX_DEPTH = 10
MAX_PARTS = 10_000
MAX_HEADER_BYTES = 2 * 1024 * 1024

_MAX_FIELDS = 1000
_MAX_VALUE_BYTES = 2000
_PARAMETER = re.compile(rb';\s*+([^\s=;*]++)(\*[0-9]*+)?\*?\s*+=\s*+(?:"([^"]*+)"|([^;]*+))')


@dataclass(frozen=True, slots=True)
class _Part:
    """A MIME part, whose body lies in `raw[start:end]`."""

    raw: bytes
    start: int
    end: int
    header_bytes: int
    media_type: bytes
    parameters: dict[bytes, bytes]
    encoding: bytes

    def content(self) -> bytes:
        body = self.raw[self.start : self.end]
        if self.encoding.startswith(b"base64"):
            return decode_base64(body)
        return binascii.a2b_qp(body) if self.encoding.startswith(b"quoted-printable") else body


def attached_messages(raw: bytes) -> Iterator[bytes]:
    """Each attached message, but not what is in turn attached to that."""
    budget = MAX_HEADER_BYTES
    for part in islice(_walk(_read_part(raw, 0, len(raw)), depth=0), MAX_PARTS):
        if _is_message(part):
            yield part.content()
        # A boundary costs far more than its bytes, since it is compiled into a pattern.
        budget -= part.header_bytes + 10 * len(part.parameters.get(b"boundary", b""))
        if budget < 0:
            return


def reported_original(raw: bytes) -> bytes:
    """The message that SpamAssassin attached to this report of its own; else `raw` itself.

    For labelled mail only. A sender can fake a report, so scoring takes a message as it comes.
    """
    # Mail that passed two such filters is wrapped twice.
    for _ in range(MAX_DEPTH):
        report = _read_part(raw, 0, len(raw))
        if report.media_type != b"multipart/mixed":
            break
        # The report's text comes first. `report_safe 2` attaches the original as text/plain.
        for part in islice(_children(report), 2):
            is_original = part.parameters.get(b"x-spam-type", b"").lower() == b"original"
            if is_original and (original := part.content()).strip():
                raw = original
                break
        else:
            break
    return raw


def _read_part(raw: bytes, start: int, end: int, default_type: bytes = b"text/plain") -> _Part:
    fields, body_offset = split_part(raw, start, end, _MAX_FIELDS)
    first = dict(reversed(fields))
    content_type, disposition, encoding = (
        b" ".join(first.get(b"content-" + name, b"")[:_MAX_VALUE_BYTES].split())
        for name in (b"type", b"disposition", b"transfer-encoding")
    )
    parameters: dict[bytes, bytes] = {}
    # RFC 2231 cuts a long value into `name*0`, `name*1` and so on.
    for name, section, quoted, bare in _PARAMETER.findall(content_type + b";" + disposition):
        if section or name.lower() not in parameters:
            parameters[name.lower()] = parameters.get(name.lower(), b"") + (quoted or bare.strip())
    media_type = content_type.partition(b";")[0].strip().lower() or default_type
    return _Part(
        raw, body_offset, end, body_offset - start, media_type, parameters, encoding.lower()
    )


def _walk(part: _Part, depth: int) -> Iterator[_Part]:
    yield part
    if part.media_type.startswith(b"multipart/") and depth < MAX_DEPTH:
        for child in _children(part):
            yield from _walk(child, depth + 1)


def _children(part: _Part) -> Iterator[_Part]:
    boundary = part.parameters.get(b"boundary")
    if not boundary:
        return
    # RFC 2046, 5.1.5: the parts of a digest are messages unless they say otherwise.
    default_type = b"message/rfc822" if part.media_type == b"multipart/digest" else b"text/plain"
    delimiter = re.compile(rb"\n--%s(--)?[ \t\r]*+(?=\n|\Z)" % re.escape(boundary))
    raw, start = part.raw, None
    for found in delimiter.finditer(raw, max(part.start - 1, 0), part.end):
        if start is not None:
            # The line end before a delimiter belongs to the delimiter.
            end = found.start() - (raw[found.start() - 1] == ord("\r"))
            yield _read_part(raw, min(start, end), end, default_type)
        if found[1]:
            return
        start = min(found.end() + 1, part.end)
    if start is not None:
        yield _read_part(raw, start, part.end, default_type)


def _is_message(part: _Part) -> bool:
    # Webmail often attaches a saved message as application/octet-stream.
    name = part.parameters.get(b"filename") or part.parameters.get(b"name", b"")
    is_eml_file = decode_value(name[-200:], "utf-8").lower().endswith((".eml", "%2eeml"))
    return part.media_type in (b"message/rfc822", b"message/global") or is_eml_file

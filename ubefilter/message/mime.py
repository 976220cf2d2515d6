"""Raw bytes to a message's header fields, text parts and attachments, with bounded work.

General MIME parsers build the whole tree or raise. A filter needs the opposite: stop at a
limit, and keep whatever was read of a broken message. Only text is ever decoded.
"""

import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import unquote

from ubefilter.config.limits import Limits
from ubefilter.message.charsets import decode
from ubefilter.message.headers import decode_base64, decode_value, split_part
from ubefilter.message.html import Page, read_html
from ubefilter.message.html_limits import Allowance

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"

MAX_VALUE_BYTES = 2000
MAX_PART_BYTES = 1024 * 1024
MAX_TEXT_BYTES = 4 * MAX_PART_BYTES
# Each level of nesting searches its bytes again for its own boundary.
MAX_SEARCHED_BYTES = 256 * 1024 * 1024
# The header fields of all parts together. Once they are used up, a part has the spare few.
MAX_PART_FIELDS = 20_000
SPARE_FIELDS = 20
# An attached text up to this size leaves room for the body, so it is read where it stands.
NOTE_BYTES = 200

_MEDIA_TYPE = re.compile(rb"\s*([\w.+-]+/[\w.+-]+)")
_CHARSET = re.compile(rb"""charset\s*=\s*["']?([\w:.-]+)""", re.IGNORECASE)
_BOUNDARY = re.compile(rb'boundary\s*=\s*(?:"([^"]+)"|([^\s;"]+))', re.IGNORECASE)
_FILE_NAME = re.compile(rb'name(?:\*\d*\*?)?\s*=\s*(?:"([^"]*)"|([^\s;]+))', re.IGNORECASE)
_AFTER_BOUNDARY = re.compile(rb"(--)|[ \t\r]{0,999}(?:\n|\Z)")


@dataclass(frozen=True, slots=True)
class TextPart:
    text: str
    is_html: bool
    is_shown: bool
    """False for the form of a multipart/alternative that a mail client passes over."""


@dataclass(frozen=True, slots=True)
class Attachment:
    media_type: str
    file_name: str


@dataclass
class Message:
    fields: list[tuple[bytes, bytes]]
    charset: str = ""
    """That of the first text part, which raw 8-bit header values usually share."""
    texts: list[TextPart] = field(default_factory=list)
    attachments: list[Attachment] = field(default_factory=list)

    @cached_property
    def pages(self) -> list[Page]:
        """Each text part that any client might show: the shown ones first, each kind in order."""
        allowance = Allowance()
        return [
            replace(read_html(part.text, allowance), is_shown=part.is_shown)
            if part.is_html
            else Page(part.text, "", [], part.is_shown)
            for part in sorted(self.texts, key=lambda part: not part.is_shown)
        ]

    @property
    def gtube(self) -> bool:
        return any(GTUBE in part.text for part in self.texts)

    def header(self, name: bytes) -> str:
        """The decoded value of the first field with this lower-case name, or ""."""
        return next((self.decode(value) for found, value in self.fields if found == name), "")

    def decode(self, value: bytes) -> str:
        return decode_value(value.strip()[:MAX_VALUE_BYTES], self.charset)


def parse_message(raw: bytes, limits: Limits) -> Message:
    # One kind of line end, so that every limit cuts at the same place for files and for SMTP.
    raw = raw[: limits.message_bytes]
    if b"\r" in raw:
        raw = raw.replace(b"\r\n", b"\n")
    fields, body = split_part(raw, 0, len(raw), limits.header_count)
    message = Message(fields)
    reader = _Reader(raw, limits, message)
    reader.read(fields, body, len(raw), depth=0)
    for part in reader.put_off:
        reader.read_text(*part)
    return message


class _Reader:
    """One walk through the MIME tree, and what is left of its budget."""

    def __init__(self, raw: bytes, limits: Limits, message: Message) -> None:
        self.raw = raw
        self.limits = limits
        self.message = message
        self.parts_left = limits.mime_parts
        self.text_left = MAX_TEXT_BYTES
        self.search_left = MAX_SEARCHED_BYTES
        self.fields_left = MAX_PART_FIELDS
        # Text files attached ahead of the body, which must not crowd it out.
        self.put_off: list[tuple[str, bytes, bytes, int, int]] = []

    def read(self, fields: list[tuple[bytes, bytes]], start: int, end: int, depth: int) -> None:
        headers = dict(reversed(fields))
        content_type = headers.get(b"content-type", b"")[:MAX_VALUE_BYTES]
        declared = _MEDIA_TYPE.match(content_type)
        media_type = declared[1].lower().decode() if declared else "text/plain"
        may_descend = depth < self.limits.mime_depth
        encoding = headers.get(b"content-transfer-encoding", b"").strip().lower()

        if media_type.startswith("multipart/"):
            if may_descend and self._read_multipart(media_type, content_type, start, end, depth):
                return
        elif media_type in ("message/rfc822", "message/global"):
            self.message.attachments.append(Attachment(media_type, ""))
            if may_descend:
                self._read_part(start, end, depth + 1)
                return
        elif media_type not in ("text/plain", "text/html") or b"content-disposition" in headers:
            disposition = headers.get(b"content-disposition", b"")[:MAX_VALUE_BYTES]
            name = _file_name(disposition) or _file_name(content_type)
            if name or not media_type.startswith("text/"):
                self.message.attachments.append(Attachment(media_type, name))
            if not media_type.startswith("text/"):
                return
            is_attached = disposition.lstrip().lower().startswith(b"attachment")
            if is_attached and not self.message.texts and end - start > NOTE_BYTES:
                self.put_off.append((media_type, content_type, encoding, start, end))
                return
        # A container that can't be opened is read as text, which beats reading nothing.
        self.read_text(media_type, content_type, encoding, start, end)

    def _read_part(self, start: int, end: int, depth: int) -> None:
        limit = min(self.limits.header_count, max(self.fields_left, SPARE_FIELDS))
        fields, body = split_part(self.raw, start, end, limit)
        self.fields_left -= len(fields)
        self.read(fields, body, end, depth)

    def _read_multipart(
        self, media_type: str, content_type: bytes, start: int, end: int, depth: int
    ) -> bool:
        boundary = _BOUNDARY.search(content_type)
        self.search_left -= end - start
        if boundary is None or self.search_left < 0:
            return False
        texts = self.message.texts
        starts = []
        for span in self._spans(b"\n--" + (boundary[1] or boundary[2]).strip(), start, end):
            starts.append(len(texts))
            self._read_part(*span, depth + 1)
        if media_type == "multipart/alternative" and starts:
            # RFC 2046, 5.1.4: clients show the last form that they can.
            shown = max((first for first in starts if first < len(texts)), default=starts[0])
            for at in range(starts[0], shown):
                texts[at] = TextPart(texts[at].text, texts[at].is_html, is_shown=False)
        return bool(starts)

    def _spans(self, delimiter: bytes, start: int, end: int) -> Iterator[tuple[int, int]]:
        opened = None
        at = max(start - 1, 0)
        while self.parts_left > 0 and (at := self.raw.find(delimiter, at, end)) >= 0:
            self.parts_left -= 1
            line = _AFTER_BOUNDARY.match(self.raw, at + len(delimiter), end)
            if line is None:
                at += len(delimiter)
                continue
            if opened is not None:
                yield min(opened, at), at
            if line[1]:
                return
            opened = line.end()
            at = opened - 1
        if opened is not None:
            yield opened, end

    def read_text(
        self, media_type: str, content_type: bytes, encoding: bytes, start: int, end: int
    ) -> None:
        data = self.raw[start : min(end, start + min(self.text_left, MAX_PART_BYTES))]
        self.text_left -= len(data)
        if encoding.startswith(b"base64"):
            data = decode_base64(data)
        elif encoding.startswith(b"quoted-printable"):
            data = binascii.a2b_qp(data)
        declared = _CHARSET.search(content_type)
        if declared is None and media_type == "text/html":
            declared = _CHARSET.search(data, 0, 1024)  # in <meta>, where the standard looks
        charset = declared[1].decode() if declared else ""
        self.message.charset = self.message.charset or charset
        # Clients don't show calendars and the like as text, so they must not displace the body.
        is_unshown = media_type.startswith("text/") and media_type[5:] not in ("plain", "html")
        if not (is_unshown and self.message.texts):
            self.message.texts.append(
                TextPart(decode(data, charset), media_type == "text/html", is_shown=True)
            )


def _file_name(value: bytes) -> str:
    # RFC 2231 may split a name over several parameters.
    pieces = b"".join(quoted or bare for quoted, bare in _FILE_NAME.findall(value))
    return unquote(decode_value(pieces, "").rpartition("''")[2]) if pieces else ""

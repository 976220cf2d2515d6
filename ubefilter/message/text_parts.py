"""A message's text parts: from where they lie in its bytes to their text, within one budget."""

import binascii
import re
from enum import Enum, auto

from msgspec import Struct

from ubefilter.message.charsets import decode
from ubefilter.message.formats import calendar_text, tnef_body
from ubefilter.message.headers import decode_base64
from ubefilter.message.libraries import Libraries
from ubefilter.message.line_ends import count_pairs

MAX_TEXT_BYTES = 4 * 1024 * 1024
"""For all parts together, before decoding. Reading can take ten times as much memory."""
MAX_REPAIRS = 20_000

TNEF = "application/ms-tnef"
UNOPENED = "multipart/unopened"
"""Stands for MIME that is broken or past a limit, which is read as one text."""

_META_CHARSET = re.compile(rb"""<meta[^<>]*?[\s;"'/]charset\s*+=\s*+["']?([\w:.-]+)""", re.I)
_SPACED_SOFT_BREAK = re.compile(rb"=(?:[ \t]++\n|\r)")
_BASE64_BLOCK = re.compile(rb"\n\n([A-Za-z0-9+/]{24}[A-Za-z0-9+/=\n]*+)")


class Role(Enum):
    SHOWN = auto()
    PASSED_OVER = auto()
    """A form of the body that clients leave for another, as in multipart/alternative."""
    FALLBACK = auto()
    """A calendar or the like: the body only of a message that has no other."""
    STRAY = auto()
    """Bytes outside any part, which only a client that splits MIME otherwise would show."""


class Span(Struct):
    """A text part that is not yet decoded."""

    raw: bytes
    start: int
    end: int
    media_type: str
    role: Role = Role.SHOWN
    encoding: str = ""
    charset: str = ""

    @property
    def size(self) -> int:
        return self.end - self.start

    @property
    def is_blank(self) -> bool:
        return self.size < 100 and not self.raw[self.start : self.end].strip()


class TextPart(Struct):
    data: bytes
    charset: str
    is_html: bool
    role: Role
    span: Span

    @property
    def text(self) -> str:
        """Not kept, since text can take four times the room of its bytes."""
        return decode(self.data, self.charset)

    @property
    def is_shown(self) -> bool:
        return self.role is Role.SHOWN


def read_parts(spans: list[Span], subject: str, libraries: Libraries, most: int) -> list[TextPart]:
    share = _share([span.size for span in spans], most)
    parts = [_read(span, share, subject, libraries) for span in spans]
    with_text = [part for part in parts if part.data and not part.data.isspace()]
    if not any(part.is_shown for part in with_text):
        for part in with_text:
            if part.role is Role.FALLBACK:
                part.role = Role.SHOWN
                break
    return parts


def decode_transfer(data: bytes, encoding: str) -> bytes:
    if encoding == "base64":
        # Each run has its price, and a thousand parts may each have their own.
        return decode_base64(data, runs=50 + len(data) // 20)
    if encoding != "quoted-printable":
        return data
    # binascii misses a soft break before spaces, and after "=" and CR it drops the whole line.
    if b"\r" in data or b"\t" in data or count_pairs(data, b" \n"):
        data = _SPACED_SOFT_BREAK.sub(b"=\n", data, MAX_REPAIRS)
    return binascii.a2b_qp(data)


def _share(sizes: list[int], most: int) -> int:
    """The most bytes that a part may have. Long parts share what the short ones leave."""
    left = most
    for done, size in enumerate(sorted(sizes)):
        if size > (share := left // (len(sizes) - done)):
            return share
        left -= size
    return most


def _read(span: Span, share: int, subject: str, libraries: Libraries) -> TextPart:
    data, charset = _decoded(span, share), span.charset
    is_html = span.media_type.endswith(("/html", "+html"))
    if span.media_type.startswith(UNOPENED):
        data = _undo_encodings(data)
        data = b"" if is_html and b"<" not in data else data
    elif is_html and not charset and (meta := _META_CHARSET.search(data, 0, 1024)):
        # HTML: a label that could be read as ASCII can't be right about UTF-16.
        is_wide = decode(b"<>", meta[1].decode()) != "<>"
        charset = "utf-8" if is_wide else meta[1].decode()
    elif span.media_type == "text/calendar":
        if (text := calendar_text(decode(data, charset), subject, libraries)) is not None:
            data, charset = text.encode(errors="replace"), ""
    elif span.media_type == TNEF:
        text, is_html = tnef_body(data, libraries)
        data, charset = text.encode(errors="replace"), ""
    return TextPart(data, charset, is_html, span.role, span)


def _decoded(span: Span, share: int) -> bytes:
    raw, start, end = span.raw, span.start, span.end
    if end - start <= share:
        return decode_transfer(raw[start:end], span.encoding)
    # Both ends, so that padding on one side pushes nothing out. Base64 resumes at a line's start.
    resume = end - share // 2
    resume = raw.find(b"\n", resume, resume + share // 4) + 1 or resume
    ends = (raw[start : start + share // 2], raw[resume:end])
    return b"\n".join(decode_transfer(each, span.encoding) for each in ends)


def _undo_encodings(data: bytes) -> bytes:
    """The parts' fields were not read, so go by what the bytes name and look like."""
    names = data.lower()
    if b"base64" in names:
        data = _BASE64_BLOCK.sub(lambda run: b"\n%s\n" % decode_base64(run[1]), data, MAX_REPAIRS)
    return decode_transfer(data, "quoted-printable") if b"quoted-printable" in names else data

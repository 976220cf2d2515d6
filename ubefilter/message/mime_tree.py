"""The walk through a message's MIME tree, which finds its text parts with bounded work.

General MIME parsers build the whole tree or raise. A filter needs the opposite: whatever is
broken or past a limit is still read, as one text, since a sender would hide spam there.
"""

import re
from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from ubefilter.budget import Budget
from ubefilter.config.limits import Limits
from ubefilter.message.attachments import Attachment, name_ending
from ubefilter.message.charsets import decode
from ubefilter.message.formats import is_signed, signed_content
from ubefilter.message.headers import (
    ANY_NAME,
    Field,
    decode_value,
    find_fields,
    header_end,
    split_part,
)
from ubefilter.message.libraries import Libraries
from ubefilter.message.line_ends import with_lf
from ubefilter.message.parameters import keyword, parameters
from ubefilter.message.text_parts import TNEF, UNOPENED, Role, Span, decode_transfer

MAX_NAME_BYTES = 2000
# Each level of nesting searches its bytes again for its own boundary.
MAX_SEARCHED_BYTES = 160 * 1024 * 1024
NEAR_MISS_BYTES = 400
"""A line that only starts like a boundary takes as long as searching this much."""
# The headers of all parts together. Once that is used up, a part has the spare bytes.
MAX_HEADER_BYTES = 2 * 1024 * 1024
SPARE_HEADER_BYTES = 500
MAX_UNWRAPPED_BYTES = 8 * 1024 * 1024
"""Of attached messages and signed parts that must be decoded before they can be walked."""
PART_FIELDS = 50
# An attached text up to this size leaves room for the body, so it is read where it stands.
# A preamble up to this size is the usual note for clients without MIME.
NOTE_BYTES = 200

_PART_NAMES = (b"content-type", b"content-transfer-encoding", b"content-disposition")
_MESSAGE_NAMES = (*_PART_NAMES, b"subject", b"from")
_BODIES = ("text/plain", "text/html")
_MESSAGES = ("message/rfc822", "message/global")
_SMIME = ("application/pkcs7-mime", "application/x-pkcs7-mime")
# Clients open a file by the ending of its name, whatever type its sender gave it.
_TYPE_BY_ENDING = {
    **dict.fromkeys(["html", "htm", "shtml", "shtm", "xhtml", "xht"], "text/html"),
    **dict.fromkeys(["eml", "mht", "mhtml"], _MESSAGES[0]),
    "txt": "text/plain",
    "ics": "text/calendar",
}
_SYNONYMS = {"application/vnd.ms-tnef": TNEF, "application/xhtml+xml": "text/html"}
_AFTER_BOUNDARY = re.compile(rb"(--)?[ \t\r]*+(?:\n|\Z)")
_LABEL = re.compile(r"""\s*+["']?([\w:.-]*+)""")


class TreeReader:
    """One walk through the MIME tree, and what is left of its budget."""

    def __init__(self, limits: Limits, budget: Budget, top: tuple[list[Field], int]) -> None:
        """`top` is the message's own header, which is split already."""
        self.limits, self._top = limits, top
        self.libraries = Libraries(budget)
        self.parts_left = limits.mime_parts
        self.search_left = MAX_SEARCHED_BYTES
        self.header_left = MAX_HEADER_BYTES
        self.unwrap_left = MAX_UNWRAPPED_BYTES
        self.spans: list[Span] = []
        # Text files attached ahead of the body, which must not crowd it out.
        self.put_off: list[Span] = []
        self.attachments: list[Attachment] = []
        self.file_names: list[str] = []

    def read(
        self, raw: bytes, start: int, end: int, depth: int, default: str = "text/plain"
    ) -> list[Field]:
        """Walk the part in `raw[start:end]`, and return its fields."""
        fields, body = self._header(raw, start, end, depth)
        if body is None:
            self._leave_unopened(Span(raw, start, end, UNOPENED, Role.SHOWN))
            return fields
        values = dict(reversed(fields))
        content_type = values.get(b"content-type", b"")
        media_type = keyword(content_type)
        media_type = media_type if "/" in media_type else default
        given = parameters(content_type, self.libraries)
        encoding = keyword(values.get(b"content-transfer-encoding", b""))
        label = _LABEL.match(given.get("charset", ""))
        span = Span(raw, body, end, media_type, Role.SHOWN, encoding, label[1] if label else "")

        disposition = values.get(b"content-disposition", b"")
        name = self._file_name(given, disposition) if disposition or "name" in given else ""

        if media_type.startswith("multipart/"):
            self._read_multipart(span, given, depth)
        elif media_type in _MESSAGES:
            # Without its name, as stored models have learnt it.
            self.attachments.append(Attachment(media_type, "", span))
            self._read_message(span, depth)
        elif not (media_type in _SMIME and self._read_signed(span, depth)):
            self._read_leaf(span, name, disposition, depth)
        return fields

    def _header(
        self, raw: bytes, start: int, end: int, depth: int
    ) -> tuple[list[Field], int | None]:
        """The fields and the body's offset, which is None if the header is too long to follow."""
        limit = PART_FIELDS if depth else self.limits.header_count
        stop = min(end, start + max(self.header_left, SPARE_HEADER_BYTES))
        fields, body = split_part(raw, start, stop, limit) if depth else self._top
        fields = fields[:limit]
        self.header_left -= body - start
        if body == stop < end:
            return fields, None
        is_closed = body == end or raw[start:body][-2:] in (b"\n", b"\n\n")
        # Some senders leave out the blank line before the first boundary.
        if not is_closed and raw.startswith(b"--", body):
            is_closed = keyword(dict(fields).get(b"content-type", b"")).startswith("multipart/")
        if is_closed and len(fields) < limit:
            return fields, body
        # Dovecot reads past a malformed line, and no limit may hide the fields that matter most.
        blank = body if is_closed else header_end(raw, body, stop)
        self.header_left -= blank - body
        missing = [
            (name, field[1])
            for name in (_PART_NAMES if depth else _MESSAGE_NAMES)
            if all(name != found for found, _ in fields)
            for field in islice(find_fields(raw, name, start, blank), 1)
        ]
        if is_closed or blank == stop or not missing:
            return (fields + missing if len(fields) == limit else fields), body
        # Postfix makes the body start at the malformed line, so those lines may be shown.
        self.spans.append(Span(raw, body, blank, "text/plain", Role.STRAY))
        later = islice(find_fields(raw, ANY_NAME, body, blank), limit - len(fields))
        fields += [(each[0].partition(b":")[0].rstrip(b" \t\0").lower(), each[1]) for each in later]
        return fields + [field for field in missing if field not in fields], blank + 1

    def _file_name(self, given: dict[str, str], disposition: bytes) -> str:
        """The one that most clients show. A part may have another, which is kept too."""
        named = parameters(disposition, self.libraries) if disposition else {}
        values = filter(None, (named.get("filename"), named.get("name"), given.get("name")))
        raw = (value[:MAX_NAME_BYTES].encode(errors="surrogateescape") for value in values)
        names = [decode_value(value, "", decode) for value in dict.fromkeys(raw)]
        self.file_names += names
        return names[0] if names else ""

    def _read_leaf(self, span: Span, name: str, disposition: bytes, depth: int) -> None:
        kind = span.media_type
        if not kind.startswith("text/") or (name and (disposition or kind not in _BODIES)):
            self.attachments.append(Attachment(kind, name, span))
        if not kind.startswith(("text/", "message/")):
            span = replace(span, media_type=(kind := _opened_as(kind, name)))
            # Invitations often come twice, the second time as a file.
            if kind == "text/calendar" and any(each.media_type == kind for each in self.spans):
                return
        if kind in _MESSAGES:
            self._read_message(span, depth)
        if kind != TNEF and not kind.startswith("text/"):
            return
        if kind not in _BODIES:
            span.role = Role.FALLBACK
        is_file = span.size > NOTE_BYTES and keyword(disposition) == "attachment"
        if is_file and not any(_is_body(earlier) for earlier in self.spans):
            self.put_off.append(span)
        else:
            self.spans.append(span)

    def _read_message(self, span: Span, depth: int) -> None:
        raw, start, end = span.raw, span.start, span.end
        # Some bounces call the returned message base64 though it is not, and base64 has no colon.
        is_encoded = span.encoding == "quoted-printable" or (
            span.encoding == "base64" and b":" not in raw[start : min(end, start + 70)]
        )
        if not self._may_open(depth) or (is_encoded and end - start > self.unwrap_left):
            self._leave_unopened(span)
        elif is_encoded:
            raw = with_lf(self._unwrap(span))
            self.read(raw, 0, len(raw), depth + 1)
        else:
            self.read(raw, start, end, depth + 1)

    def _read_signed(self, span: Span, depth: int) -> bool:
        opening = span.raw[span.start : min(span.end, span.start + 100)]
        if not is_signed(decode_transfer(opening, span.encoding)):
            return False
        content = None
        if self._may_open(depth) and span.size <= self.unwrap_left:
            content = signed_content(self._unwrap(span), self.libraries)
        if content is None:
            self._leave_unopened(span)
        else:
            content = with_lf(content)
            self.read(content, 0, len(content), depth + 1)
        return True

    def _may_open(self, depth: int) -> bool:
        """What a message or a signature holds counts as one more part."""
        self.parts_left -= 1
        return depth < self.limits.mime_depth and self.parts_left >= 0

    def _unwrap(self, span: Span) -> bytes:
        self.unwrap_left -= span.size
        return decode_transfer(span.raw[span.start : span.end], span.encoding)

    def _read_multipart(self, span: Span, given: dict[str, str], depth: int) -> None:
        raw, spans = span.raw, self.spans
        boundary = given.get("boundary", "").strip().encode(errors="surrogateescape")
        if not boundary or depth >= self.limits.mime_depth:
            self._leave_unopened(span)
            return
        # RFC 2046, 5.1.5: the parts of a digest are messages unless they say otherwise.
        default = _MESSAGES[0] if span.media_type == "multipart/digest" else "text/plain"
        root_id = given.get("start", "").strip("<> ").encode(errors="surrogateescape")
        forms: list[list[Span]] = []
        root = None
        for start, end in self._parts(span, b"\n--" + boundary):
            first = len(spans)
            fields = self.read(raw, start, end, depth + 1, default)
            forms.append([inner for inner in spans[first:] if _is_body(inner)])
            if root_id and dict(fields).get(b"content-id", b"").strip(b"<> \t\n") == root_id:
                root = root or forms[-1]
        if span.media_type == "multipart/alternative":
            # RFC 2046, 5.1.4 has clients show the last form that they can, but most prefer HTML.
            root = max(reversed(forms), key=_richness, default=None)
        elif span.media_type != "multipart/related":
            return
        for form in forms:
            if root and form is not root:
                for inner in form:
                    inner.role = Role.PASSED_OVER

    def _parts(self, span: Span, delimiter: bytes) -> Iterator[tuple[int, int]]:
        """Where each part lies. What lies outside them, or past a limit, is left unopened."""
        raw, end = span.raw, span.end
        self.search_left -= end - span.start
        # `start` is that of the preamble, then of each part in turn, then of the epilogue.
        start, at, is_open = span.start, max(span.start - 1, 0), False
        while self.parts_left > 0 and self.search_left > 0:
            at = raw.find(delimiter, at, end)
            if at < 0:
                if not is_open:
                    break
                yield start, end
                return
            line = _AFTER_BOUNDARY.match(raw, at + len(delimiter), end)
            if line is None or (line[1] and not is_open):
                self.search_left -= NEAR_MISS_BYTES
                at += len(delimiter)
                continue
            self.parts_left -= 1
            if is_open:
                yield min(start, at), at
            else:
                self._leave_stray(raw, start, at)
            start, at, is_open = line.end(), line.end() - 1, True
            if line[1]:
                self._leave_stray(raw, start, end)
                return
        self._leave_unopened(replace(span, start=start))

    def _leave_stray(self, raw: bytes, start: int, end: int) -> None:
        if end - start > NOTE_BYTES:
            self._leave_unopened(Span(raw, start, end, UNOPENED, Role.STRAY))

    def _leave_unopened(self, span: Span) -> None:
        """It may hold plain text or HTML, and reading one as the other would lose words."""
        self.spans.append(replace(span, media_type=UNOPENED))
        self.spans.append(replace(span, media_type=f"{UNOPENED}+html", role=Role.STRAY))


def _opened_as(media_type: str, name: str) -> str:
    if name.rstrip(". ").lower() == "winmail.dat":
        return TNEF
    return _TYPE_BY_ENDING.get(name_ending(name)) or _SYNONYMS.get(media_type, media_type)


def _is_body(span: Span) -> bool:
    return span.role is Role.SHOWN and not span.is_blank


def _richness(form: list[Span]) -> tuple[bool, bool]:
    return any(span.media_type == "text/html" for span in form), bool(form)

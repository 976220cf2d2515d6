"""Raw bytes to a message's header fields, text parts and attachments."""

from functools import cached_property

from msgspec import Struct

from ubefilter.config.limits import Limits
from ubefilter.message.charsets import decode
from ubefilter.message.headers import Field, decode_value, header_end
from ubefilter.message.mime_tree import Attachment, TreeReader, with_lf
from ubefilter.message.pages import Page, render
from ubefilter.message.text_parts import TextPart, read_parts

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"

MAX_VALUE_BYTES = 2000
MAX_HEAD_BYTES = 256 * 1024
MAX_SUBJECT_BYTES = 32 * 1024


class Message(Struct, dict=True):
    fields: list[Field]
    charset: str
    """That of the first text part, which raw 8-bit header values usually share."""
    texts: list[TextPart]
    attachments: list[Attachment]
    head: bytes
    """The header as it came, but with LF line ends and cut to a limit."""

    @cached_property
    def pages(self) -> list[Page]:
        """All the text that any client might show: first what most show, each kind in order."""
        return render(self.texts)

    @property
    def gtube(self) -> bool:
        return any(GTUBE in part.text for part in self.texts)

    def header(self, name: bytes) -> str:
        """The decoded value of the first field with this lower-case name, or ""."""
        value = next((value for found, value in self.fields if found == name), b"")
        return self.decode(value, MAX_SUBJECT_BYTES)

    def decode(self, value: bytes, length: int = MAX_VALUE_BYTES) -> str:
        value = value.strip()
        # RFC 6532 allows raw UTF-8, whatever the body's charset.
        is_utf8 = value.isascii() or value.decode(errors="ignore").encode() == value
        return decode_value(value[:length], "utf-8" if is_utf8 else self.charset, decode)


def parse_message(raw: bytes, limits: Limits) -> Message:
    reader = TreeReader(limits)
    raw = with_lf(raw[: limits.message_bytes])
    fields = reader.read(raw, 0, len(raw), depth=0)
    head = raw[: header_end(raw, 0, MAX_HEAD_BYTES)]
    message = Message(fields, "", [], reader.attachments, head)
    spans = reader.spans + reader.put_off
    has_calendar = any(span.media_type == "text/calendar" for span in spans)
    subject = message.header(b"subject")[:MAX_VALUE_BYTES] if has_calendar else ""
    message.texts = read_parts(spans, subject, reader.libraries)
    message.charset = next((part.charset for part in message.texts if part.charset), "")
    return message

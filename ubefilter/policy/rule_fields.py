"""The text that a rule's `field` stands for: one line for each value, paragraph or link."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

from ubefilter.lazy import cached_property
from ubefilter.message.addresses import split_mailboxes
from ubefilter.message.headers import ANY_NAME, REST_OF_FIELD
from ubefilter.message.mail import Envelope
from ubefilter.message.mime import Message
from ubefilter.policy.matching import envelope_sender

MAX_FIELD_CHARS = 1_000_000
MAX_ADDRESS_CHARS = 20_000
MAX_COMPOSED_CHARS = 250_000

FIELD = re.compile(rb"^(%s)[ \t]*+:(%s)" % (ANY_NAME, REST_OF_FIELD), re.MULTILINE)
_LINE_BREAK = re.compile(r"[\r\n][\r\n\t ]*")
# All before the bracket is the name, even with a comma or an address in it that lacks its quotes.
_NAMED_AUTHOR = re.compile(r"([^<]*+)<([^<>]*+)>")
_QUOTING = re.compile(r'\\(.)|"')
_BLANK_LINE = re.compile(r"\n[^\S\n]*+\n")
# It ends where no accent follows: best before ASCII, or else before none of the usual marks.
_STRETCH = re.compile(
    r".{1,32}(?![^\0-\x7f])|.{1,32}(?![\u0300-\u036f\u1160-\u11ff\u3099\u309a])|.{1,32}", re.DOTALL
)


def is_running_text(field: str) -> bool:
    """Whether a pattern may match across the field's lines."""
    return field.partition(":")[0] in ("body", "headers", "spamassassin")


def composed(text: str) -> str:
    """One spelling for each accented letter. In stretches, since a run of marks is quadratic."""
    if unicodedata.is_normalized("NFC", text):
        return text
    stretches = _STRETCH.findall(text, 0, MAX_COMPOSED_CHARS)
    start = "".join(unicodedata.normalize("NFC", each) for each in stretches)
    return start + text[MAX_COMPOSED_CHARS:]


class Fields:
    def __init__(self, message: Message, envelope: Envelope) -> None:
        self._message = message
        self._envelope = envelope

    def text(self, field: str) -> str | None:
        """A header that is missing reads as empty. Without links or files, there is no text."""
        lines, size = [], 0
        for line in self.lines(field):
            lines.append(line)
            if (size := size + len(line) + 1) > MAX_FIELD_CHARS:
                break
        if not lines and field in ("link", "attachment"):
            return None
        return composed("\n".join(lines)[:MAX_FIELD_CHARS])

    def values(self, header: str) -> list[bytes]:
        return self._headers.get(header.encode(), [])

    def lines(self, field: str) -> Iterable[str]:
        name, _, form = field.partition(":")
        if name == "body":
            return (part.text for part in self._message.texts) if form else self._paragraphs()
        if name == "link":
            links = self._message.links
            decoded = [unquote(link) for link in links if "%" in link]
            return map(_one_line, (*links, *decoded))
        if name == "attachment":
            return map(_one_line, self._message.file_names)
        if name == "headers":
            fields = FIELD.finditer(self._message.head)
            if form:
                return (field[0].decode(errors="replace") for field in fields)
            return (f"{field[1].decode()}: {self._value(field[2], form)}" for field in fields)
        if name == "envelope-sender":
            return [_one_line(envelope_sender(self._envelope, self._message) or "")]
        if name == "envelope-recipient":
            if not self._envelope.recipients:
                return [*self.lines("delivered-to:address"), *self.lines("x-original-to:address")]
            return (_one_line(each.strip("<> ")) for each in self._envelope.recipients)
        values = self.values(name)
        if form in ("address", "name"):
            return self._mailboxes(values, form, is_author=name == "from")
        return (self._value(value, form) for value in values)

    @cached_property
    def _headers(self) -> dict[bytes, list[bytes]]:
        values: dict[bytes, list[bytes]] = {}
        for name, value in self._message.fields:
            values.setdefault(name, []).append(value)
        return values

    def _value(self, value: bytes, form: str) -> str:
        if form == "raw":
            return _one_line(value[:MAX_FIELD_CHARS].decode(errors="replace"))
        return _one_line(self._message.decode(value))

    def _mailboxes(self, values: list[bytes], form: str, is_author: bool) -> list[str]:
        # Parsed before it is decoded, or an encoded name could pose as the address.
        text = _one_line(b", ".join(values)[:MAX_ADDRESS_CHARS].decode("latin-1"))
        if is_author and len(values) == 1 and (author := _NAMED_AUTHOR.fullmatch(text)):
            pairs = [(_QUOTING.sub(r"\1", author[1]).strip(" \t"), author[2])]
        else:
            pairs = split_mailboxes(text)
        if form == "name":
            return [self._value(name.encode("latin-1"), "") for name, _ in pairs if name]
        return [self._value(address.encode("latin-1"), "raw") for _, address in pairs if address]

    def _paragraphs(self) -> Iterator[str]:
        """White space is collapsed, so that where the sender wrapped a line makes no difference."""
        for block in self._blocks():
            if words := block.split():
                yield " ".join(words)

    def _blocks(self) -> Iterator[str]:
        for page in self._message.pages:
            # A blank line in HTML's source is no break to its reader.
            visible = page.visible[:MAX_FIELD_CHARS]
            yield from [visible] if page.is_html else _BLANK_LINE.split(visible)
            yield page.hidden[:MAX_FIELD_CHARS]
        yield from _BLANK_LINE.split(self._message.attached.text)


def _one_line(text: str) -> str:
    return _LINE_BREAK.sub(" ", text).strip()

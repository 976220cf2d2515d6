"""A message, read once: each thing about it is worked out when it is first asked for."""

from itertools import islice, zip_longest

from ubefilter.budget import Budget, Stage
from ubefilter.config.limits import Limits
from ubefilter.config.patterns import split_address
from ubefilter.lazy import cached_property
from ubefilter.message.addresses import find_addresses, split_mailboxes
from ubefilter.message.attachments import NOTHING, Attached, Attachment, from_data_uri, read_files
from ubefilter.message.charsets import decode
from ubefilter.message.direction import field_in_reading_order
from ubefilter.message.headers import Field, decode_value, find_fields, header_end, split_part
from ubefilter.message.line_ends import with_lf
from ubefilter.message.links import find_links
from ubefilter.message.mime_tree import MAX_HEADER_BYTES, TreeReader
from ubefilter.message.pages import MAX_ANCHORS, Page, render
from ubefilter.message.sketch import sketch
from ubefilter.message.text_parts import MAX_TEXT_BYTES, TextPart, read_parts

GTUBE = "XJS*C4JDBQADN1.NSBN3*2IDNEN*GTUBE-STANDARD-ANTI-UBE-TEST-EMAIL*C.34X"

MAX_VALUE_BYTES = 2000
MAX_HEAD_BYTES = 256 * 1024
MAX_SUBJECT_BYTES = 32 * 1024
MAX_ADDRESS_LIST_BYTES = 64 * 1024
MAX_AUTHOR_FIELDS = 1000
"""A longer header could hold a second From that we have not seen."""
MAX_AUTHORS = 1000
MAX_DATA_URIS = 200
FALLBACK_TEXT_BYTES = 256 * 1024
"""What is read of the text when the message is judged without its markup."""

_DEFAULT_LIMITS = Limits()


class Message:
    def __init__(
        self, raw: bytes, limits: Limits = _DEFAULT_LIMITS, budget: Budget | None = None
    ) -> None:
        self.raw, self._limits = raw, limits
        self.budget = budget or Budget()

    # The header as the mail server sees it. None of this reads the body.

    @cached_property
    def _split(self) -> tuple[list[Field], int]:
        """The fields, and where they end once every line ends in LF."""
        head = self._whole_head
        most = max(self._limits.header_count, MAX_AUTHOR_FIELDS + 1)
        return split_part(head, 0, min(len(head), MAX_HEADER_BYTES), most)

    @cached_property
    def _whole_head(self) -> bytes:
        most = min(self._limits.message_bytes, 2 * MAX_HEADER_BYTES)
        return with_lf(self.raw[: min(header_end(self.raw, 0, most) + len(b"\r\n"), most)])

    @property
    def server_fields(self) -> list[Field]:
        """Those before the first malformed line. Only there can a server remove forged ones."""
        return self._split[0]

    @property
    def head(self) -> bytes:
        """The header as it came, but with LF line ends and cut to a limit."""
        return self._whole_head[: header_end(self._whole_head, 0, MAX_HEAD_BYTES)]

    @cached_property
    def first_values(self) -> dict[bytes, bytes]:
        return dict(reversed(self.server_fields))

    def values(self, *names: bytes) -> list[bytes]:
        if self.first_values.keys().isdisjoint(names):
            return []
        return [value for name, value in self.server_fields if name in names]

    def addresses(self, *names: bytes, limit: int = MAX_ADDRESS_LIST_BYTES) -> list[str]:
        """In canonical form."""
        return _addresses(self.values(*names), limit)

    @property
    def author(self) -> str | None:
        """The From address, if it is certain that a mail client shows this one and no other."""
        parsed, is_whole = self._from
        return parsed[0] if is_whole and len(parsed) == 1 else None

    @cached_property
    def authors(self) -> list[str]:
        """All that a client may show. Padding must not hide one from DMARC or the deny list."""
        parsed, is_whole = self._from
        if is_whole and parsed:
            return parsed
        fields = b" ".join(each[1] for each in find_fields(self._whole_head, b"from"))
        found = islice(find_addresses(fields.decode(errors="replace")), MAX_AUTHORS)
        others = ("@".join(split_address(each)) for each in found)
        return list(dict.fromkeys([*parsed, *others]))

    @cached_property
    def _from(self) -> tuple[list[str], bool]:
        """Its addresses, and whether there is one From field, of which all was parsed."""
        values = self.values(b"from")
        is_alone = len(self.server_fields) <= MAX_AUTHOR_FIELDS and len(values) == 1
        # `a@shop.example <a@shop.example>` names one author twice.
        parsed = list(dict.fromkeys(_addresses(values, MAX_VALUE_BYTES)))
        return parsed, is_alone and len(values[0]) <= MAX_VALUE_BYTES

    # The message as a mail client shows it.

    @cached_property
    def _parts(self) -> tuple[list[Field], list[TextPart], list[Attachment], list[str]]:
        reader = TreeReader(self._limits, self.budget, self._split)
        raw = with_lf(self.raw[: self._limits.message_bytes])
        fields = reader.read(raw, 0, len(raw), depth=0)
        spans = reader.spans + reader.put_off
        has_calendar = any(span.media_type == "text/calendar" for span in spans)
        subject = _decode(_first(fields, b"subject"), "", MAX_SUBJECT_BYTES) if has_calendar else ""
        most = MAX_TEXT_BYTES if self.budget.allows(Stage.MARKUP) else FALLBACK_TEXT_BYTES
        texts = read_parts(spans, subject[:MAX_VALUE_BYTES], reader.libraries, most)
        return fields, texts, reader.attachments, reader.file_names

    @property
    def fields(self) -> list[Field]:
        """Also those after a malformed line, which Dovecot reads."""
        return self._parts[0]

    @property
    def texts(self) -> list[TextPart]:
        return self._parts[1]

    @property
    def attachments(self) -> list[Attachment]:
        return self._parts[2]

    @property
    def file_names(self) -> list[str]:
        """Every decoded name, also of attached messages and of texts that are shown inline."""
        return list(dict.fromkeys(self._parts[3]))

    @cached_property
    def charset(self) -> str:
        """That of the first text part, which raw 8-bit header values usually share."""
        return next((part.charset for part in self.texts if part.charset), "")

    @cached_property
    def pages(self) -> list[Page]:
        """All the text that any client might show: first what most show, each kind in order."""
        return render(self.texts, self.budget)

    @cached_property
    def attached(self) -> Attached:
        """What its PDFs and QR codes say. None of that is in `pages`."""
        uris = dict.fromkeys([uri for page in self.pages for uri in page.data_uris])
        files = [*self.attachments, *map(from_data_uri, islice(uris, MAX_DATA_URIS))]
        return read_files(files, self.budget) if files else NOTHING

    @cached_property
    def body_links(self) -> list[str]:
        """Each distinct target of a link or an image, and each link that is written out."""
        return list(dict.fromkeys(find_links(self.pages)))

    @cached_property
    def links(self) -> list[str]:
        """Also those of QR codes and PDFs."""
        if self.attached is NOTHING:
            return self.body_links
        # In turns, so that where only the first are looked up, no kind crowds out another.
        turns = zip_longest(self.body_links, self.attached.qr_links, self.attached.links)
        return list(dict.fromkeys(link for turn in turns for link in turn if link))

    @property
    def anchors(self) -> list[tuple[str, str]]:
        """The text and the target of the first HTML links that the reader sees."""
        return [each for page in self.pages if page.is_shown for each in page.anchors][:MAX_ANCHORS]

    @property
    def image_count(self) -> int:
        return sum(page.image_count for page in self.pages if page.is_shown)

    @cached_property
    def sketch(self) -> bytes:
        # Stored sketches were made without alt text.
        return sketch(self.header(b"subject"), [page for page in self.pages if not page.is_alt])

    @property
    def gtube(self) -> bool:
        # Decoding every part once more would be slow. Only UTF-16 spells these letters otherwise.
        for part in self.texts:
            data = part.data
            # One byte is found much sooner than several.
            if ((b"*" in data and GTUBE.encode() in data) or b"\0" in data) and GTUBE in part.text:
                return True
        return False

    def header(self, name: bytes) -> str:
        """The decoded value of the first field with this lower-case name, or ""."""
        return self.decode(_first(self.fields, name), MAX_SUBJECT_BYTES)

    def decode(self, value: bytes, length: int = MAX_VALUE_BYTES) -> str:
        value = value.strip()
        if _is_plain(start := value[:length]):
            return start.decode()
        return _decode(value, self.charset, length)


def _is_plain(value: bytes) -> bool:
    return value.isascii() and b"=?" not in value and b"\0" not in value


def _addresses(values: list[bytes], limit: int) -> list[str]:
    values = [b" ".join(value[:limit].split()).strip(b", ") for value in values]
    pairs = split_mailboxes(b", ".join(filter(None, values))[:limit].decode(errors="replace"))
    return ["@".join(split_address(address)) for _, address in pairs if "@" in address]


def _first(fields: list[Field], name: bytes) -> bytes:
    for found, value in fields:
        if found == name:
            return value
    return b""


def _decode(value: bytes, charset: str, length: int) -> str:
    value = value.strip()
    # RFC 6532 allows raw UTF-8, whatever the body's charset.
    is_utf8 = value.isascii() or value.decode(errors="ignore").encode() == value
    text = decode_value(value[:length], "utf-8" if is_utf8 else charset, decode)
    return text if text.isascii() else field_in_reading_order(text)

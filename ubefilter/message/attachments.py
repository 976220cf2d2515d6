"""A message's files: what each really is, and what its PDFs and QR codes say."""

import re
import time
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from urllib.parse import unquote_to_bytes

from msgspec import Struct

from ubefilter.budget import Budget, Stage
from ubefilter.isolation import isolated
from ubefilter.message.headers import decode_base64
from ubefilter.message.links import code_links, unwrap_links, written_links
from ubefilter.message.text_parts import Span, decode_transfer

MAX_FILES = 50
MAX_FILE_BYTES = 14 * 1024 * 1024
"""As sent, which in base64 is a file of 10 MiB."""
MAX_LINKS = 2000
MAX_TEXT_CHARS = 100_000
FILE_SECONDS = 0.25
MESSAGE_SECONDS = 0.35
"""Of CPU time. After one file that is too slow, some is left for the others."""
SIGNATURE_BYTES = 1500
LONGEST_SIGNATURE_BYTES = 50_000
"""That of a disk image lies 32 KiB into the file."""

Finding = tuple[str, str]
"""One of "text", "link" and "code", with its value."""

PDF = "application/pdf"
# Those that are read. puremagic takes as long to tell a logo's type as it takes to scan it.
_SIGNATURES = {
    "image/png": re.compile(rb"\x89PNG"),
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF.{4}WEBP", re.DOTALL),
    "image/bmp": re.compile(rb"BM.{13}\0{3}", re.DOTALL),
    PDF: re.compile(rb"\s*+%PDF-"),
}


class Attachment(Struct, frozen=True):
    media_type: str
    """As its sender declared it."""
    file_name: str
    span: Span

    @property
    def real_type(self) -> str:
        """The media type by the file's content, or "" if that has no known signature."""
        if known := self.readable_type:
            return known
        import puremagic

        try:
            # The name only chooses among types with one signature, such as .zip and .docx.
            guesses = puremagic.magic_string(self.content(LONGEST_SIGNATURE_BYTES), self.file_name)
        except (puremagic.PureError, ValueError):
            return ""
        for guess in guesses:
            if guess.byte_match and guess.mime_type:
                is_vague = guess.mime_type == "application/octet-stream"
                return f"application/x-{guess.extension[1:]}" if is_vague else guess.mime_type
        return ""

    @property
    def readable_type(self) -> str | None:
        """The real type of a PDF, or of an image that can be scanned."""
        head = self.content(SIGNATURE_BYTES)
        if len(head) < SIGNATURE_BYTES * 0.7:  # Base64 may be padded with what decodes to nothing.
            head = self.content(LONGEST_SIGNATURE_BYTES)
        # Viewers look this far for the start of a PDF, whatever comes before it.
        is_called_pdf = self.media_type == PDF or name_ending(self.file_name) == "pdf"
        if is_called_pdf and b"%PDF-" in head[:1030]:
            return PDF
        return next((name for name, start in _SIGNATURES.items() if start.match(head)), None)

    def content(self, most: int) -> bytes:
        """What its first `most` bytes decode to."""
        span = self.span
        data = span.raw[span.start : min(span.end, span.start + most)]
        return decode_transfer(data, span.encoding)


class Attached(Struct, frozen=True):
    """What the PDFs and images of one message say."""

    text: str = ""
    """Of the PDFs."""
    links: tuple[str, ...] = ()
    """Of the PDFs, also those that are written out."""
    qr_links: tuple[str, ...] = ()


NOTHING = Attached()


def name_ending(name: str) -> str:
    """Such as `exe`. Windows drops dots and spaces from the end of a name."""
    _, dot, ending = name.rstrip(". ").lower().rpartition(".")
    return ending if dot else ""


def from_data_uri(uri: str) -> Attachment:
    """RFC 2397."""
    kind, _, data = uri.partition(",")
    # Undoing escapes takes fifty times their room, so only an image of a usual size may have any.
    raw = unquote_to_bytes(data) if data.count("%") < 100_000 else data.encode(errors="replace")
    raw = decode_base64(raw) if kind.rstrip().lower().endswith("base64") else raw
    return Attachment("", "", Span(raw, 0, len(raw), ""))


def read_files(files: Iterable[Attachment], budget: Budget) -> Attached:
    readable = [(file, kind) for file in files if (kind := file.readable_type)]
    if not readable:
        return NOTHING
    findings = budget.run(Stage.FORMATS, lambda: list(_findings(readable, budget)))
    if not findings:
        return NOTHING
    texts, links, codes = (
        [value for kind, value in findings if kind == wanted] for wanted in ("text", "link", "code")
    )
    # PDFium marks a hyphen at the end of a line with U+FFFE.
    text = "\n\n".join(texts)[:MAX_TEXT_CHARS].replace("\r\n", "\n").replace("\ufffe", "")
    return Attached(
        text.strip(),
        _with_targets([*links, *written_links(text)]),
        _with_targets(code_links(codes)),
    )


def _with_targets(links: Iterable[str]) -> tuple[str, ...]:
    rewritten: list[str] = []
    targets = [unwrap_links(link, rewritten) for link in islice(links, MAX_LINKS) if link]
    return tuple(dict.fromkeys(targets + rewritten))


def _findings(files: list[tuple[Attachment, str]], budget: Budget) -> Iterator[Finding]:
    # The libraries are imported only now, so that other mail pays nothing for them.
    from ubefilter.message.qr_codes import is_logo, read_image

    readers = {kind: partial(read_image, kind) for _, kind in files}
    if PDF in readers:
        from ubefilter.message.pdf import read_pdf

        readers[PDF] = partial(read_pdf)
    # PDFs first and then the small, so that photographs leave time for the rest.
    files.sort(key=lambda each: (each[1] != PDF, each[0].span.size))
    left = MESSAGE_SECONDS
    for number, (file, kind) in enumerate(files):
        if number == MAX_FILES or left <= 0:
            budget.leave_out(Stage.FORMATS, f"only {number} of {len(files)} files were read")
            return
        start = time.thread_time()
        try:
            if file.span.size > MAX_FILE_BYTES:
                raise ValueError("it is larger than 10 MiB")
            read = partial(readers[kind], data := file.content(MAX_FILE_BYTES))
            if is_logo(kind, data):
                yield from read()
            else:
                results, failure, seconds = isolated(read, min(left, FILE_SECONDS), reuse=True)
                left -= seconds
                yield from results
                if failure:
                    raise ValueError(failure)
        except Exception as error:
            budget.leave_out(Stage.FORMATS, f"{kind}: {error}")
        left -= time.thread_time() - start

"""Reading messages from wherever they are kept, one at a time and without changing anything."""

import io
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.compression import CHUNK_BYTES, MAGIC, DecompressionError, decompress
from ubefilter.mailboxes.containers import (
    NotReadable,
    open_emlx,
    open_sdbox,
    refuse_unreadable,
    starts_emlx,
    starts_sdbox,
)
from ubefilter.mailboxes.folders import (
    Exclusion,
    Walk,
    is_named_as_message,
    open_untouched,
    why_unread,
)
from ubefilter.mailboxes.mbox import marks, split_mbox, starts_mbox
from ubefilter.mailboxes.tally import Tally

MAX_MESSAGE_BYTES = 64 * 1024 * 1024

_CUT = f"cut at {MAX_MESSAGE_BYTES >> 20} MiB"
_MAX_FILE_BYTES = MAX_MESSAGE_BYTES + CHUNK_BYTES
_MAIL_FIELD = re.compile(
    rb"^(?:from|to|cc|subject|date|received|message-id|return-path|delivered-to|mime-version"
    rb"|content-type|x-[-\w]+)[ \t]*:",
    re.IGNORECASE | re.MULTILINE,
)
_BOM = b"\xef\xbb\xbf"


class StoredMessage(Struct, frozen=True):
    source: str
    """The file's path; with `:N` after it for the Nth of several messages in an mbox."""
    raw: bytes
    postmark: bytes = b""
    """The "From " line that stood before it in an mbox."""
    deleted: bool = False
    """Its owner deleted it, and the client has not yet removed it from the file."""
    labels: tuple[str, ...] = ()
    """In a Gmail export, its labels, which stand for folders."""


def read_path(
    path: Path, tally: Tally | None = None, exclude: Exclusion | None = None
) -> Iterator[StoredMessage]:
    """Every message in a file or under a folder.

    Trouble with `path` itself is an error. Trouble with something inside it is counted in `tally`.
    """
    tally = tally or Tally()
    name = str(path)
    try:
        if path.is_dir():
            for file, is_message in Walk(tally, exclude).files(name):
                yield from read_file(file, is_message, tally)
        else:
            with open(name, "rb", opener=open_untouched) as stream:
                yield from _read(stream, name, tally, is_named_as_message(name), is_named=True)
    except OSError as error:
        raise UbefilterError(f"cannot read {path}: {error.strerror}.") from error
    except (NotReadable, DecompressionError) as error:
        raise _refusal(name, error) from error


def read_stream(stream: BinaryIO, name: str, tally: Tally | None = None) -> Iterator[StoredMessage]:
    """The message or mbox in a buffered stream."""
    try:
        yield from _read(stream, name, tally or Tally(), is_message=False, is_named=True)
    except (NotReadable, DecompressionError) as error:
        raise _refusal(name, error) from error


def _refusal(name: str, error: Exception) -> UbefilterError:
    return UbefilterError(
        f"cannot read {name}: {error}.\nName a message, an mbox or a folder of mail."
    )


def read_file(path: str, is_message: bool, tally: Tally) -> Iterator[StoredMessage]:
    """The mail in one file inside a folder. Trouble with it is counted in `tally`."""
    try:
        # Non-blocking, in case a FIFO has taken the file's place.
        descriptor = open_untouched(path, os.O_RDONLY | os.O_NONBLOCK)
        # Naming the buffer's size spares a system call for each message.
        with os.fdopen(descriptor, "rb", io.DEFAULT_BUFFER_SIZE) as stream:
            yield from _read(stream, path, tally, is_message, is_named=False)
    except OSError as error:
        tally.note(why_unread(error), path)
    except (NotReadable, DecompressionError) as error:
        tally.note(f"skipped, {error}", path)


def _read(
    stream: BinaryIO, name: str, tally: Tally, is_message: bool, is_named: bool
) -> Iterator[StoredMessage]:
    head, rest = _content(stream)
    deleted = False
    if starts_sdbox(head, name.rpartition(os.sep)[2]):
        head, rest = _content(io.BytesIO(open_sdbox(_gather(head, rest, _MAX_FILE_BYTES))))
    elif starts_emlx(head) and (not is_message or ".emlx" in name.lower()):
        head, deleted = open_emlx(_gather(head, rest, _MAX_FILE_BYTES))
        rest = iter(())
    elif not is_message:
        start = head.removeprefix(_BOM).lstrip(b"\r\n")
        if starts_mbox(start):
            yield from _read_mbox(start, rest, name, tally)
            return
        if not start.strip():
            tally.note("skipped, empty file", name)
            return
        _require_mail(start, is_named)
    raw = _gather(head, rest, MAX_MESSAGE_BYTES)
    if len(raw) > MAX_MESSAGE_BYTES:
        tally.note(_CUT, name)
    yield StoredMessage(name, raw[:MAX_MESSAGE_BYTES], deleted=deleted)


def _content(stream: BinaryIO) -> tuple[bytes, Iterator[bytes]]:
    """Its start, and the rest in chunks, decompressed."""
    head = stream.read(CHUNK_BYTES)
    rest: Iterator[bytes] = iter(partial(stream.read, CHUNK_BYTES), b"")
    if head.startswith(MAGIC):
        rest = decompress(head, stream, MAX_MESSAGE_BYTES)
        head = _gather(b"", rest, CHUNK_BYTES)
    elif len(head) < CHUNK_BYTES:
        rest = iter(())
    refuse_unreadable(head)
    return head, rest


def _gather(head: bytes, rest: Iterator[bytes], enough: int) -> bytes:
    chunks, size = [head], len(head)
    while size <= enough and (chunk := next(rest, b"")):
        chunks.append(chunk)
        size += len(chunk)
    return b"".join(chunks)


def _require_mail(head: bytes, is_named: bool) -> None:
    if head[257:262] == b"ustar":
        raise NotReadable("a tar archive, which must be unpacked first")
    if head.startswith(b"From ") and b"\r" in head and b"\n" not in head:
        raise NotReadable("an mbox whose lines end in CR alone; convert it with mac2unix")
    if _MAIL_FIELD.match(head):
        return
    # Text that the admin named is mail on their word; in a folder it must show a header field.
    if b"\0" in head[:1024] or not (is_named or _MAIL_FIELD.search(_first_paragraph(head))):
        raise NotReadable("not mail")


def _first_paragraph(head: bytes) -> bytes:
    return head.partition(b"\n\n")[0].partition(b"\n\r\n")[0]


def _read_mbox(
    head: bytes, rest: Iterator[bytes], name: str, tally: Tally
) -> Iterator[StoredMessage]:
    number = 0
    try:
        for entry in split_mbox(head, rest, MAX_MESSAGE_BYTES):
            if number == 0 and _is_folder_data(entry.raw):
                tally.note("skipped, the server's own first entry in an mbox", name)
                continue
            number += 1
            source = name if number == 1 and entry.is_last else f"{name}:{number}"
            if entry.cut:
                tally.note(_CUT, source)
            yield StoredMessage(source, entry.raw, entry.postmark, *marks(entry.raw))
    except DecompressionError as error:
        if number == 0:
            raise
        tally.note(f"read only in part, {error}", name)


def _is_folder_data(raw: bytes) -> bool:
    """Dovecot and UW IMAP keep an mbox's UID counters in a message that clients never see."""
    return b"FOLDER INTERNAL DATA" in raw[:1024] and b"\nX-IMAP: " in raw[:1024]

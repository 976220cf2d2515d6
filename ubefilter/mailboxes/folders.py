"""Finding the files that may hold mail in a tree of folders: plain, Maildir or MH."""

import io
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from ubefilter.mailboxes.tally import Tally

MAX_DEPTH = 100

# What mail servers and clients keep beside the mail. MH marks a removed message with "," or "#".
_BOOKKEEPING = re.compile(
    r"\..*|[,#]\d+|.*\.(?:msf|lock)|maildirsize|maildirfolder|subscriptions|courier(?:imap|pop).*"
    r"|dovecot[.-](?:index|list\.index|mailbox\.log|uid|keywords|acl|shared|attributes).*"
    r"|cyrus\.(?:index|cache|header|squat|annotations)"
)
_DIGITS = re.compile(r"([0-9]+)")

Exclusion = Callable[[str], bool]
"""Says of a path whether to leave it, and all below it, unread."""


@dataclass(frozen=True, slots=True)
class MailFile:
    path: str
    stream: BinaryIO
    is_message: bool
    """Its place says that it is exactly one message, whatever it holds."""


def open_untouched(path: str, flags: int) -> int:
    """Shells and mail clients tell new mail by the access time, so leave it if we may."""
    try:
        return os.open(path, flags | getattr(os, "O_NOATIME", 0))
    except PermissionError:
        # Only the file's owner and root may ask for that.
        return os.open(path, flags)


class Walk:
    """One pass over a tree, in natural name order. It opens each file; the caller closes it."""

    def __init__(self, tally: Tally, exclude: Exclusion | None = None) -> None:
        self._tally = tally
        self._exclude = exclude or (lambda path: False)
        self._visited: set[tuple[int, int]] = set()

    def files(self, folder: str, depth: int = 0) -> Iterator[MailFile]:
        """Raises OSError if `folder` itself cannot be listed; trouble below it is counted."""
        status = os.stat(folder)  # noqa: PTH116
        if (status.st_dev, status.st_ino) in self._visited:
            self._tally.note("skipped, link to a folder already read", folder)
            return
        self._visited.add((status.st_dev, status.st_ino))
        kinds = _list(folder)
        prefix = folder.rstrip("/") + "/"
        is_maildir = "folder" in (kinds.get("cur"), kinds.get("new"))
        if kinds.get("cur") == "folder" or (is_maildir and "tmp" in kinds):
            yield from self._maildir(prefix, [n for n in ("new", "cur") if kinds.pop(n, None)])
        if is_maildir:
            kinds.pop("tmp", None)
        # With no server's mark, a file named by a number could be a year's mbox.
        is_mh = ".mh_sequences" in kinds
        is_half = prefix.endswith(("/cur/", "/new/"))
        for name in sorted(kinds, key=_natural):
            path = prefix + name
            if kinds[name] == "folder":
                yield from self._subfolder(path, name, depth + 1)
            elif _BOOKKEEPING.fullmatch(name):
                self._tally.note("skipped, index or hidden file", path)
            elif kinds[name] != "file":
                self._tally.note(f"skipped, {kinds[name]}", path)
            elif not self._exclude(path):
                is_message = (is_mh and name.isdigit()) or (is_half and ":2," in name)
                yield from self._open(path, is_message)

    def _subfolder(self, path: str, name: str, depth: int) -> Iterator[MailFile]:
        if name.startswith(".") and not any(
            os.path.lexists(f"{path}/{half}") for half in ("cur", "new")
        ):
            self._tally.note("skipped, hidden folder", path)
        elif depth > MAX_DEPTH:
            self._tally.note(f"skipped, over {MAX_DEPTH} folders deep", path)
        elif not self._exclude(path):
            try:
                yield from self.files(path, depth)
            except OSError as error:
                self._tally.note(_reason(error), path)

    def _maildir(self, prefix: str, names: list[str]) -> Iterator[MailFile]:
        halves = [prefix + name for name in names if not self._exclude(prefix + name)]
        paths = self._messages(halves, self._tally)
        for unique in sorted(paths, key=_natural):
            if unique in paths and not os.path.exists(paths[unique]):  # noqa: PTH110
                # A client has changed its flags, or moved it from new/ to cur/, since the listing.
                paths = self._messages(halves, Tally())
            if unique not in paths:
                self._tally.note("skipped, gone while reading", prefix + unique)
            elif not self._exclude(paths[unique]):
                yield from self._open(paths[unique], is_message=True)

    @staticmethod
    def _messages(halves: list[str], tally: Tally) -> dict[str, str]:
        """Paths by the part of the name that never changes. Mail leaves new/, so list it first."""
        paths: dict[str, str] = {}
        for half in halves:
            try:
                kinds = _list(half)
            except OSError as error:
                tally.note(_reason(error), half)
                continue
            here: set[str] = set()
            for name, kind in kinds.items():
                if _BOOKKEEPING.fullmatch(name):
                    tally.note("skipped, index or hidden file", f"{half}/{name}")
                elif kind != "file":
                    tally.note(f"skipped, {kind} among messages", f"{half}/{name}")
                else:
                    unique, has_flags, _ = name.partition(":")
                    # Files put here by hand may share a name without being one message.
                    if unique in here or (unique in paths and not has_flags):
                        unique = f"{name}/{half}"
                    here.add(unique)
                    paths[unique] = f"{half}/{name}"
        return paths

    def _open(self, path: str, is_message: bool) -> Iterator[MailFile]:
        try:
            # Non-blocking, in case a FIFO has taken the file's place.
            descriptor = open_untouched(path, os.O_RDONLY | os.O_NONBLOCK)
        except OSError as error:
            self._tally.note(_reason(error), path)
        else:
            # Naming the buffer's size spares a system call for each message.
            yield MailFile(path, os.fdopen(descriptor, "rb", io.DEFAULT_BUFFER_SIZE), is_message)


def _list(folder: str) -> dict[str, str]:
    descriptor = open_untouched(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with os.scandir(descriptor) as entries:
            return {entry.name: _kind(entry) for entry in entries}
    finally:
        os.close(descriptor)


def _kind(entry: os.DirEntry[str]) -> str:
    try:
        if entry.is_file():
            return "file"
        if entry.is_dir():
            return "folder"
        entry.stat()
    except OSError:
        return "broken link"
    return "pipe, socket or device"


def _natural(name: str) -> tuple[list[str | int], str]:
    parts: list[str | int] = list(_DIGITS.split(name))
    parts[1::2] = map(int, parts[1::2])
    return parts, name


def _reason(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        return "skipped, gone while reading"
    return f"skipped, unreadable ({error.strerror})"

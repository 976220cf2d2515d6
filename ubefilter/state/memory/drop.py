"""The drop folder, where users who may not open the store leave corrections for it.

As with Postfix's maildrop, a group may write in the folder but not list it, and each file has a
name that cannot be guessed. The file itself is readable by all, which lets the service read it.
"""

import fcntl
import logging
import os
import re
import stat
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.storage import MAX_MESSAGE_BYTES
from ubefilter.state.memory.change import Change, Label

DROP_FOLDER = "incoming"

_NAME = re.compile(r"([0-9]{20})\.[0-9a-f]{32}\.(spam|ham|forget)")
_ABANDONED_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


def hand_in(folder: Path, change: Change) -> None:
    name = f"{int(change.when * 1e9):020}.{os.urandom(16).hex()}.{change.label}"
    draft = folder / f"{name}.tmp"
    try:
        with draft.open("xb") as stream:
            os.fchmod(stream.fileno(), 0o644)
            stream.write(change.raw)
            stream.flush()
            os.fsync(stream.fileno())
        draft.rename(folder / name)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise UbefilterError(f"cannot leave a correction in {folder}: {error.strerror}.") from error


def drain(folder: Path, commit: Callable[[Change], object]) -> None:
    """Commit what was handed in, oldest first. After a crash, the last one is committed again."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    except FileNotFoundError:
        return
    try:
        # One at a time, or a slow caller could commit an old label over a newer one.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        for name in sorted(os.listdir(descriptor)):  # noqa: PTH208
            with suppress(FileNotFoundError):
                _take(descriptor, name, commit)
    finally:
        os.close(descriptor)


def _take(folder: int, name: str, commit: Callable[[Change], object]) -> None:
    if name.endswith(".tmp"):
        if time.time() - os.lstat(name, dir_fd=folder).st_ctime < _ABANDONED_SECONDS:
            return
    elif (named := _NAME.fullmatch(name)) and (raw := _read(folder, name)):
        commit(Change(Label(named[2]), raw, min(int(named[1]) / 1e9, time.time())))
    else:
        log.warning("discarding %a from the drop folder: `ubefilter learn` did not write it", name)
    if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
        with suppress(OSError):
            os.rmdir(name, dir_fd=folder)
    else:
        os.unlink(name, dir_fd=folder)


def _read(folder: int, name: str) -> bytes | None:
    """Only a plain file counts: a link could make us read what its maker cannot."""
    if not _is_plain(os.lstat(name, dir_fd=folder)):
        return None
    try:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except PermissionError:
        return None
    with os.fdopen(descriptor, "rb") as stream:
        # Again, in case its owner has swapped it since.
        status = os.fstat(descriptor)
        return stream.read(status.st_size) if _is_plain(status) else None


def _is_plain(status: os.stat_result) -> bool:
    is_file = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
    return is_file and status.st_size <= MAX_MESSAGE_BYTES

"""Where the shipped files lie, and how a file is replaced without ever being half there."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ubefilter.errors import UbefilterError


def shipped(folder: str) -> Path:
    """The `models` or `training` folder: inside the package in a wheel, beside it in a checkout."""
    package = Path(__file__).parent
    in_wheel = package / "data" / folder
    return in_wheel if in_wheel.is_dir() else package.parent / folder


def require_writable(path: Path) -> None:
    """Refuse a destination now, rather than after minutes of work."""
    if path.exists() and not path.is_file():
        raise UbefilterError(f"cannot write {path}: it is not a file. Name a file to write.")
    if not path.parent.is_dir():
        raise UbefilterError(f"cannot write {path}: the folder {path.parent} does not exist.")
    if not os.access(path.parent, os.W_OK):
        raise UbefilterError(f"cannot write {path}: no permission to write in {path.parent}.")


def write_atomically(path: Path, content: bytes) -> None:
    """After a crash or a full disk, `path` holds all of its old content or all of the new."""
    require_writable(path)

    def create(draft: Path, flags: int) -> int:
        if not path.exists():
            return os.open(draft, flags, 0o666)
        # A daemon that could read the old file must be able to read the one that root writes.
        old = path.stat()
        return create_with_access(draft, flags, stat.S_IMODE(old.st_mode), (old.st_uid, old.st_gid))

    try:
        name = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
        with drafted(name, content, create) as draft:
            draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise UbefilterError(f"cannot write {path}: {error.strerror}.") from error


@contextmanager
def drafted(draft: Path, content: bytes, create: Callable[[Path, int], int]) -> Iterator[Path]:
    """A new file that is whole on disk, for the caller to rename. Otherwise it is removed.

    `create` opens it with the given flags, and so decides on its mode and its owner.
    """
    try:
        with open(draft, "xb", opener=lambda _, flags: create(draft, flags)) as stream:
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        yield draft
    finally:
        with suppress(OSError):
            draft.unlink()


def create_with_access(
    path: Path, flags: int, mode: int, owner: tuple[int, int] | None = None
) -> int:
    """Open a new file with this mode, whatever the umask. Only root can give it an owner."""
    descriptor = os.open(path, flags, mode)
    try:
        if owner is not None and os.geteuid() == 0:
            os.fchown(descriptor, *owner)
        os.fchmod(descriptor, mode)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def sync_folder(folder: Path) -> None:
    """Make a rename in this folder survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""Where the shipped files lie, and how a file is replaced without ever being half there."""

import os
import stat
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
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                _inherit_access(stream.fileno(), path.stat())
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise UbefilterError(f"cannot write {path}: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def sync_folder(folder: Path) -> None:
    """Make a rename in this folder survive a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _inherit_access(descriptor: int, old: os.stat_result) -> None:
    # A daemon that could read the old file must be able to read the one that root writes.
    if os.geteuid() == 0:
        os.fchown(descriptor, old.st_uid, old.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))

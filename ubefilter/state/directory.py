"""Making files in the state directory that the service can use, even when root makes them."""

import math
import os
import stat
import time
from contextvars import ContextVar
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.files import drafted, sync_folder

FILES_AS_OF = ContextVar("files_as_of", default=math.inf)
"""While a message is judged, the `time.monotonic` at which it ended. A look at a file since then
is recent enough, so messages that wait together share one."""

_looks: dict[Path, tuple[float, object]] = {}


def make_state_dir(state_dir: Path) -> None:
    try:
        state_dir.mkdir(mode=0o755, parents=True, exist_ok=True)
    except OSError as error:
        raise UbefilterError(
            f"cannot make the state directory {state_dir}: {error.strerror}.\n"
            "Make it for the service's user, or set state_dir in the configuration."
        ) from error


def open_owned(path: Path, flags: int, mode: int) -> int:
    """Open or create `path` with this mode, and with the owner of the folder that it lies in."""
    # Root must not be led by a link in the service's folder into giving some other file away.
    descriptor = os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode)
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISDIR(status.st_mode) and status.st_nlink > 1:
            raise UbefilterError(f"{path} has other hard links. Replace it with a copy.")
        if os.geteuid() == 0:
            folder = path.parent.stat()
            # In a folder of root's own, whoever was given the file keeps it.
            if status.st_uid == 0:
                os.fchown(descriptor, folder.st_uid, folder.st_gid)
        if os.geteuid() in (0, status.st_uid):
            os.fchmod(descriptor, mode)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def publish_file(path: Path, content: bytes) -> None:
    """For the daemons, which load it again only if it has changed."""
    try:
        if not path.exists() or path.read_bytes() != content:
            put_file(path, content, replace=True)
    except OSError as error:
        raise UbefilterError(f"cannot write {path}: {error.strerror}.") from error


def put_file(path: Path, content: bytes, replace: bool) -> None:
    """The file appears whole, and with the service as its owner from the first moment."""
    name = path.with_name(f".{path.name}.{os.urandom(4).hex()}.tmp")
    with drafted(name, content, lambda draft, flags: open_owned(draft, flags, 0o640)) as draft:
        (os.replace if replace else os.link)(draft, path)
    sync_folder(path.parent)


def file_version(path: Path) -> object:
    """It changes whenever the file does. None if there is no file."""
    if (as_of := FILES_AS_OF.get()) == math.inf:
        return _version(path)
    look = _looks.get(path)
    if look is None or look[0] <= as_of:
        look = _looks[path] = time.monotonic(), _version(path)
    return look[1]


def _version(path: Path) -> object:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_ctime_ns, status.st_size

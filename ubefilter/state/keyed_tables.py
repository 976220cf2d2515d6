"""Tables from keyed hashes to small numbers: what the daemons may know of the site's mail.

A table names no address. Without the site's secret, it cannot even confirm a guess.

The file is `MAGIC`, the secret's fingerprint and the number of entries (8 bytes each), then the
hashes in ascending order (8 bytes each), then their values (4 bytes each), all little-endian.
"""

import os
import struct
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

import numpy as np

from ubefilter.errors import UbefilterError
from ubefilter.state.directory import file_version, make_state_dir, publish_file, put_file

MAGIC = b"ubetab1\n"
SECRET_NAME = "secret"
SECRET_BYTES = 32

_HEADER = struct.Struct("<8sQQ")


class Secret:
    def __init__(self, key: bytes, *prefix: str) -> None:
        self._key, self._prefix = key, prefix
        self._start = blake2b(key=key, digest_size=8)
        for data in (part.encode(errors="surrogatepass") for part in prefix):
            self._start.update(b"%d:%s" % (len(data), data))

    def __reduce__(self) -> tuple[type["Secret"], tuple[bytes | str, ...]]:
        """It is sent to the workers that read mail, and a digest cannot be."""
        return Secret, (self._key, *self._prefix)

    def hash(self, *parts: str | bytes) -> int:
        """63 bits, so that SQLite can hold it. The first part keeps a text's uses apart."""
        digest = self._start.copy()
        for part in parts:
            data = part.encode(errors="surrogatepass") if isinstance(part, str) else part
            digest.update(b"%d:%s" % (len(data), data))
        return int.from_bytes(digest.digest()) >> 1

    def prefix(self, *parts: str) -> "Secret":
        """One whose hashes all begin with these parts, which are then hashed only once."""
        return Secret(self._key, *self._prefix, *parts)

    @property
    def fingerprint(self) -> int:
        return self.hash("fingerprint")


def site_secret(state_dir: Path) -> Secret:
    """The site's secret, which is made at the first call."""
    path = state_dir / SECRET_NAME
    make_state_dir(state_dir)
    try:
        if not path.exists():
            # A link, unlike a rename, leaves the secret of a writer who came first.
            with suppress(FileExistsError):
                put_file(path, os.urandom(SECRET_BYTES), replace=False)
        return _read_secret(path)
    except OSError as error:
        raise UbefilterError(f"cannot use {path}: {error.strerror}.") from error


def _read_secret(path: Path) -> Secret:
    key = path.read_bytes()
    if len(key) != SECRET_BYTES:
        raise UbefilterError(f"{path} is damaged. Restore it from a backup.")
    return Secret(key)


def table_path(state_dir: Path, name: str) -> Path:
    return state_dir / f"{name}.table"


def write_table(state_dir: Path, name: str, secret: Secret, entries: Mapping[int, int]) -> None:
    """Replace the table, unless it already holds these entries."""
    hashes = np.fromiter(entries.keys(), "<i8", len(entries))
    values = np.fromiter(entries.values(), "<u4", len(entries))
    order = hashes.argsort()
    header = _HEADER.pack(MAGIC, secret.fingerprint, len(entries))
    content = header + hashes[order].tobytes() + values[order].tobytes()
    publish_file(table_path(state_dir, name), content)


class Table:
    """One version of a table. It is false if it is empty."""

    def __init__(self, path: Path | None = None) -> None:
        self.problem: str | None = None
        """Why a table that exists counts as empty. That must not stop the mail."""
        self._hashes: Sequence[int] = ()
        if path is None:
            return
        try:
            self._open(path)
        except OSError as error:
            self.problem = f"cannot read {error.filename}: {error.strerror}."
        except UbefilterError as error:
            self.problem = str(error)

    def _open(self, path: Path) -> None:
        content = path.read_bytes()
        self.secret = _read_secret(path.with_name(SECRET_NAME))
        magic, fingerprint, count = _HEADER.unpack(content[: _HEADER.size].ljust(_HEADER.size))
        if magic != MAGIC or len(content) != _HEADER.size + 12 * count:
            raise UbefilterError(f"{path} is damaged.")
        if fingerprint != self.secret.fingerprint:
            raise UbefilterError(f"{path} was made with another secret.")
        values = np.frombuffer(content, "<u4", count, _HEADER.size + 8 * count)
        hashes = np.frombuffer(content, "<i8", count, _HEADER.size)
        # For single numbers, a plain view of the memory is quicker than numpy.
        self._values: Sequence[int] = values.astype(np.uint32, copy=False).data
        self._hashes = hashes.astype(np.int64, copy=False).data

    def __len__(self) -> int:
        return len(self._hashes)

    def get(self, kind: str, *parts: str | bytes) -> int | None:
        return self.at(self.secret.hash(kind, *parts)) if self else None

    def at(self, key: int) -> int | None:
        hashes = self._hashes
        place = bisect_left(hashes, key)
        return self._values[place] if place < len(hashes) and hashes[place] == key else None


class LiveTable:
    """Follows a table as it is replaced. Threads may share it."""

    def __init__(self, state_dir: Path, name: str) -> None:
        self._path = table_path(state_dir, name)
        self._secret_path = state_dir / SECRET_NAME
        self._opened: tuple[object, object, Table] = (None, None, Table())

    def current(self) -> Table:
        version, secret = file_version(self._path), self._secret_path
        old_version, old_secret, table = self._opened
        # On another MX host, a table may arrive before its secret.
        if version != old_version or (table.problem and file_version(secret) != old_secret):
            secret_version = file_version(secret)
            table = Table(None if version is None else self._path)
            self._opened = (version, secret_version, table)
        return table

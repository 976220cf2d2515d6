"""The SQLite file that holds corrections: its format, its transactions and its faults."""

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.state.directory import open_owned

FORMAT = 1
APPLICATION_ID = int.from_bytes(b"ubec")
BUSY_SECONDS = 120

_SCHEMA = (
    # `sequence` is the order of learning, which holds even if the clock is set back.
    """CREATE TABLE corrections (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT,
        identity BLOB NOT NULL UNIQUE,
        is_spam INTEGER NOT NULL,
        learned REAL NOT NULL,
        size INTEGER NOT NULL,
        raw BLOB NOT NULL
    )""",
    # Lets the retention limits be checked without reading any mail.
    "CREATE INDEX by_age ON corrections (learned, size)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {FORMAT}",
)


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    """The store, made if it is missing. Any fault inside the block becomes a clear error."""
    try:
        _create(path)
        with closing(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None)) as database:
            # A forgotten message must not linger in the file's free pages.
            database.execute("PRAGMA secure_delete = ON")
            if not _is_ready(database, path):
                _lay_out(database, path)
            yield database
    except sqlite3.Error as error:
        raise UbefilterError(_explain(error, path)) from error
    except OSError as error:
        raise UbefilterError(
            f"cannot open {error.filename or path}: {error.strerror}.\n"
            "The service's user must own the state directory and all that is in it."
        ) from error


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    # IMMEDIATE waits its turn; a reader that turns writer midway would be refused at once.
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


def _create(path: Path) -> None:
    try:
        status = path.lstat()
    except FileNotFoundError:
        status = None
    if status is not None and not stat.S_ISREG(status.st_mode):
        raise UbefilterError(f"{path} is not a plain file. Move it away, or set state_dir.")
    # An empty one may be root's, if root was killed just after making it. SQLite gives its
    # journal the same owner and mode.
    if status is None or status.st_size == 0:
        os.close(open_owned(path, os.O_RDWR | os.O_CREAT, 0o600))


def _is_ready(database: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = database.execute(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if (application, version, tables) == (0, 0, 0):
        return False
    if application != APPLICATION_ID:
        raise UbefilterError(f"{path} is not a corrections store. Move it away.")
    if version > FORMAT:
        raise UbefilterError(
            f"{path} has format {version}, and this ubefilter reads up to {FORMAT}.\n"
            "Upgrade ubefilter."
        )
    return True


def _lay_out(database: sqlite3.Connection, path: Path) -> None:
    database.execute("PRAGMA auto_vacuum = FULL")
    with transaction(database):
        # Another caller may have got there first.
        if not _is_ready(database, path):
            for statement in _SCHEMA:
                database.execute(statement)


def _explain(error: sqlite3.Error, path: Path) -> str:
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
        return (
            f"the corrections store {path} is damaged ({error}).\n"
            "Restore it from a backup, or move it away to start an empty one."
        )
    if code == sqlite3.SQLITE_BUSY:
        return f"another program has kept {path} locked for {BUSY_SECONDS} seconds. Try again."
    return (
        f"cannot use the corrections store {path}: {error}.\n"
        "Check the free space and the permissions there. Earlier corrections are unharmed."
    )

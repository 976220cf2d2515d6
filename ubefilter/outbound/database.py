"""The file that holds what logins have sent. Every daemon's workers share it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.state.directory import make_state_dir, open_owned
from ubefilter.state.locks import locked

FORMAT = 1
BUSY_SECONDS = 2.0

_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE logins (
    login TEXT PRIMARY KEY,
    last_sent REAL NOT NULL,
    run REAL NOT NULL DEFAULT 0,
    granted INTEGER NOT NULL DEFAULT 0,     -- recipients that `release --allow` has left it
    granted_until REAL NOT NULL DEFAULT 0
) WITHOUT ROWID;
CREATE TABLE contacts (                     -- whom it has written to, and from which networks
    login TEXT, hash BLOB,
    first_sent REAL NOT NULL, last_sent REAL NOT NULL, last_suspect REAL NOT NULL,
    PRIMARY KEY (login, hash)
) WITHOUT ROWID;
CREATE INDEX contacts_by_age ON contacts (last_sent);
CREATE TABLE hours (
    login TEXT, hour INTEGER,
    messages INTEGER NOT NULL, spam INTEGER NOT NULL,
    new INTEGER NOT NULL, suspect INTEGER NOT NULL,
    PRIMARY KEY (login, hour)
) WITHOUT ROWID;
CREATE INDEX hours_by_age ON hours (hour);
CREATE TABLE stops (
    login TEXT PRIMARY KEY,
    since REAL NOT NULL, cause TEXT NOT NULL, client TEXT,
    recipients INTEGER NOT NULL,            -- of the message that passed the limit
    refused INTEGER NOT NULL,
    tell_at REAL                            -- NULL once the admin has been told
) WITHOUT ROWID;
PRAGMA user_version = {FORMAT};
COMMIT;
"""
TABLES = ("logins", "contacts", "hours", "stops")


def database_path(state_dir: Path) -> Path:
    """In a folder of its own, since the units let a daemon write only to named folders."""
    return state_dir / "outbound" / "logins.sqlite"


def connect(path: Path, busy_seconds: float = BUSY_SECONDS) -> sqlite3.Connection:
    """Makes the file if it is missing. Any one thread at a time may use the connection."""
    make_state_dir(path.parent.parent)
    with suppress(FileExistsError):
        path.parent.mkdir(0o700)
    # SQLite does not wait for another process that is changing the journal's mode.
    with locked(open_owned(path.parent, os.O_RDONLY, 0o700), busy_seconds):
        # Closing a file drops all of this process's locks on it, so only a new one is opened.
        if not os.path.lexists(path):
            os.close(open_owned(path, os.O_RDWR | os.O_CREAT, 0o600))
        if path.is_symlink():
            raise UbefilterError(f"{path} is a link. Replace it with the file itself.")
        database = sqlite3.connect(
            path, busy_seconds, isolation_level=None, check_same_thread=False
        )
        try:
            _prepare(database, path)
        except BaseException:
            database.close()
            raise
    return database


def _prepare(database: sqlite3.Connection, path: Path) -> None:
    # A power cut may then lose the last counts, but no message waits for the disk.
    database.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
    (found,) = database.execute("PRAGMA user_version").fetchone()
    if found > FORMAT:
        raise UbefilterError(f"{path} is from a newer ubefilter. Upgrade this one.")
    if not found:
        database.executescript("PRAGMA journal_mode = WAL;" + _SCHEMA)


@contextmanager
def transaction(database: sqlite3.Connection) -> Iterator[None]:
    database.execute("BEGIN IMMEDIATE")
    with database:
        yield


@contextmanager
def existing(state_dir: Path, busy_seconds: float = 30) -> Iterator[sqlite3.Connection | None]:
    """None if no login has sent mail yet. Any fault in the block becomes a clear error."""
    path = database_path(state_dir)
    try:
        if not path.exists():
            yield None
            return
        with closing(connect(path, busy_seconds)) as database:
            yield database
    except (OSError, sqlite3.Error) as error:
        raise UbefilterError(explain(error, path)) from error


def explain(error: Exception, path: Path) -> str:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if isinstance(error, UbefilterError):
        return str(error)
    if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
        return f"{path} is damaged ({error}).\nDelete the files in its folder to count afresh."
    return (
        f"cannot use {path}: {getattr(error, 'strerror', None) or error}.\n"
        "Its folder needs free space, and only the service's user and root may open it."
    )

"""What the admin sees of logins, and does to them. A fault of the file is an UbefilterError."""

import difflib
import sqlite3
import time
from typing import TYPE_CHECKING

from msgspec import Struct

from ubefilter.config.outbound import login_name
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.outbound.counting import DAY, first_hour
from ubefilter.outbound.database import TABLES, existing, transaction
from ubefilter.outbound.limits import Cause

if TYPE_CHECKING:
    from ubefilter.state.people import Whom

_CAUSES = {
    Cause.SPAM: "it sent too much spam or doubtful mail",
    Cause.NEW_RECIPIENTS: "it wrote to far more new recipients than it usually does",
}


class Stop(Struct, frozen=True):
    login: str
    since: float
    cause: Cause
    client: str | None
    """The address that sent the message that passed the limit."""
    recipients: int
    """Of that message."""
    refused: int
    """Messages, from that one on."""
    is_admin_told: bool

    @property
    def why(self) -> str:
        return _CAUSES[self.cause]


class Activity(Struct, frozen=True):
    """What a login got out in the last 24 hours, or in the 24 hours before it was stopped."""

    login: str
    messages: int
    spam: int
    new_recipients: int
    stop: Stop | None


def stops(config: Config, busy_seconds: float = 30) -> list[Stop]:
    """The newest first."""
    with existing(config.state_dir, busy_seconds) as database:
        return _stops(database) if database else []


def activity(config: Config) -> list[Activity]:
    """The stopped logins, and then the others that have sent mail lately, the busiest first."""
    with existing(config.state_dir) as database:
        if database is None:
            return []
        stopped, now = {stop.login: stop for stop in _stops(database)}, time.time()
        recent = database.execute(
            "SELECT login FROM hours WHERE hour >= ? GROUP BY login ORDER BY sum(messages) DESC",
            [first_hour(now)],
        )
        found = []
        for login in dict.fromkeys([*stopped, *(login for (login,) in recent)]):
            stop = stopped.get(login)
            messages, spam, new = database.execute(
                "SELECT total(messages), total(spam), total(new) FROM hours"
                " WHERE login = ? AND hour >= ?",
                (login, first_hour(stop.since if stop else now)),
            ).fetchone()
            found.append(Activity(login, int(messages), int(spam), int(new), stop))
        return found


def release(config: Config, login: str, allow: int = 0) -> Stop | None:
    """End the login's stop, and return it. For 24 hours, `allow` recipients then go uncounted.

    Only with `allow` may the login be one that is not stopped.
    """
    login, now = login_name(login), time.time()
    with existing(config.state_dir) as database:
        stopped = {stop.login: stop for stop in _stops(database)} if database else {}
        stop = stopped.get(login)
        if database is None or not (stop or (allow and login in _logins(database))):
            alike = difflib.get_close_matches(login, stopped, n=1, cutoff=0.3)
            hint = f"Did you mean {alike[0]!r}?" if alike else "See `ubefilter outbound list`."
            raise UbefilterError(f"the login {login!r} is not stopped.\n{hint}")
        with transaction(database):
            if stop:
                _end(database, stop)
            database.execute(
                "INSERT OR REPLACE INTO logins VALUES (?, ?, 0, ?, ?)",
                (login, now, allow, now + DAY),
            )
        return stop


def _end(database: sqlite3.Connection, stop: Stop) -> None:
    """What led to the stop may be a hijacker's, so it must not pass for the login's habit."""
    login = stop.login
    database.execute("DELETE FROM stops WHERE login = ?", [login])
    database.execute(
        "DELETE FROM hours WHERE login = ? AND hour >= ?", (login, first_hour(stop.since))
    )
    database.execute(
        "DELETE FROM contacts WHERE login = ? AND first_sent >= ?", (login, stop.since - DAY)
    )
    database.execute("UPDATE contacts SET last_suspect = 0 WHERE login = ?", [login])


def held(config: Config, whom: "Whom") -> int:
    """How many of these people's logins have counts here."""
    with existing(config.state_dir) as database:
        return sum(map(whom.covers, _logins(database))) if database else 0


def erase(config: Config, whom: "Whom") -> int:
    """Remove all that is held of their logins, a stop too. Returns how many there were."""
    with existing(config.state_dir) as database:
        if database is None:
            return 0
        with transaction(database):
            theirs = [(login,) for login in _logins(database) if whom.covers(login)]
            for table in TABLES:
                database.executemany(f"DELETE FROM {table} WHERE login = ?", theirs)
        # The write-ahead log still holds the old pages.
        if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise UbefilterError("the counts of outgoing mail are in use. Erase once more.")
        return len(theirs)


def _logins(database: sqlite3.Connection) -> list[str]:
    rows = database.execute("SELECT login FROM logins UNION SELECT login FROM stops")
    return [login for (login,) in rows]


def _stops(database: sqlite3.Connection) -> list[Stop]:
    rows = database.execute("SELECT * FROM stops ORDER BY since DESC")
    return [
        Stop(login, since, Cause(cause), client, recipients, refused, tell_at is None)
        for login, since, cause, client, recipients, refused, tell_at in rows
    ]

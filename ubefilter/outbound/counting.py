"""Counting one message against its login's limits."""

import sqlite3
from collections.abc import Collection
from enum import Enum, auto
from hashlib import blake2b

from msgspec import Struct
from msgspec.structs import astuple, replace

from ubefilter.outbound.limits import Allowance, Cause, Kind, Usage, network_of

HOUR = 3600
DAY = 24 * HOUR
KEPT_SECONDS = 400 * DAY
"""Long enough to know the recipients of a yearly letter."""
FORGOTTEN_AT_ONCE = 500


class Sending(Struct, frozen=True):
    login: str
    recipients: Collection[str]
    """Each once, in canonical form."""
    score: float | None
    time: float
    client: str | None = None


class _Contact(Struct):
    login: str
    hash: bytes
    first_sent: float
    last_sent: float
    last_suspect: float
    is_new: bool


class Admission(Enum):
    SENT = auto()
    STOPS_NOW = auto()
    STOPPED_BEFORE = auto()


def first_hour(now: float) -> int:
    """Of those that count. An hour counts until all of it is 24 hours old."""
    return int(now - DAY) // HOUR


def count(
    database: sqlite3.Connection, sending: Sending, allowance: Allowance, may_stop: bool = True
) -> Admission:
    """Call it in a transaction, so that messages that end at once cannot all pass the limit."""
    login, now = sending.login, sending.time
    if database.execute("UPDATE stops SET refused = refused + 1 WHERE login = ?", [login]).rowcount:
        return Admission.STOPPED_BEFORE
    last_sent, run, granted = database.execute(
        "SELECT last_sent, run, granted * (granted_until > ?) FROM logins WHERE login = ?",
        (now, login),
    ).fetchone() or (0.0, 0.0, 0)
    size = len(sending.recipients)
    is_granted = size <= granted
    network = _row(database, sending, f"\0{network_of(sending.client)}")
    kind = Kind.of(sending.score, size, now - last_sent, _is_away(database, sending, network))
    rows = [_row(database, sending, each) for each in sending.recipients]
    new = suspect = 0
    if not is_granted:
        new, suspect = sum(row.is_new for row in rows), _mark_suspect(rows, kind, allowance)
        run = allowance.run_after(run, (now - last_sent) / DAY, kind, size)
        added = Usage(new, suspect, run)
        if (new or kind is Kind.SPAM) and (cause := _passed(database, sending, allowance, added)):
            if may_stop:
                stop = (login, now, cause.value, sending.client, size, now)
                database.execute("INSERT INTO stops VALUES (?, ?, ?, ?, ?, 1, ?)", stop)
            return Admission.STOPS_NOW
    database.execute(
        "INSERT INTO logins (login, last_sent, run) VALUES (?1, ?2, ?3) ON CONFLICT"
        " (login) DO UPDATE SET last_sent = ?2, run = ?3, granted = granted - ?4",
        (login, now, run, size * is_granted),
    )
    database.executemany(
        "INSERT OR REPLACE INTO contacts VALUES (?, ?, ?, ?, ?)",
        [astuple(row)[:5] for row in (network, *rows)],
    )
    database.execute(
        "INSERT INTO hours VALUES (?, ?, 1, ?, ?, ?) ON CONFLICT (login, hour) DO UPDATE"
        " SET messages = messages + 1, spam = spam + excluded.spam,"
        " new = new + excluded.new, suspect = suspect + excluded.suspect",
        (login, int(now) // HOUR, kind is Kind.SPAM, new, suspect),
    )
    return Admission.SENT


def _row(database: sqlite3.Connection, sending: Sending, contact: str) -> _Contact:
    """That of a recipient or a client's network, as it will be once the message is sent."""
    login, now = sending.login, sending.time
    hashed = blake2b(f"{login}\0{contact}".encode(), digest_size=8).digest()
    known = database.execute(
        "SELECT first_sent, last_suspect FROM contacts WHERE login = ? AND hash = ?",
        (login, hashed),
    ).fetchone()
    first_sent, last_suspect = known or (now, 0)
    return _Contact(login, hashed, first_sent, now, last_suspect, is_new=not known)


def _is_away(database: sqlite3.Connection, sending: Sending, network: _Contact) -> bool:
    """Whether a login that has a past is using a network that it had not used until today."""
    if network.first_sent < sending.time - DAY:
        return False
    query = "SELECT 1 FROM hours WHERE login = ? AND hour < ? LIMIT 1"
    return bool(database.execute(query, (sending.login, first_hour(sending.time))).fetchone())


def _mark_suspect(rows: list[_Contact], kind: Kind, allowance: Allowance) -> int:
    """How many of the recipients become suspect. Each does once a day at most."""
    is_doubted, suspect = kind is Kind.DOUBTFUL and allowance.counts_doubtful, 0
    for row in rows:
        is_suspect = kind is Kind.SPAM or (is_doubted and row.is_new)
        if is_suspect and row.last_sent - row.last_suspect > DAY:
            suspect, row.last_suspect = suspect + 1, row.last_sent
    return suspect


def _passed(
    database: sqlite3.Connection, sending: Sending, allowance: Allowance, added: Usage
) -> Cause | None:
    since = (sending.login, first_hour(sending.time))
    new, suspect = database.execute(
        "SELECT total(new), total(suspect) FROM hours WHERE login = ? AND hour >= ?", since
    ).fetchone()
    usage = replace(added, new=int(new) + added.new, suspect=int(suspect) + added.suspect)
    if not allowance.passed_by(usage, busiest_day=0):
        return None
    busiest = database.execute(
        "SELECT total(new) FROM hours WHERE login = ? AND hour < ?"
        " GROUP BY hour / 24 ORDER BY 1 DESC LIMIT 1",
        since,
    ).fetchone()
    return allowance.passed_by(usage, int(busiest[0]) if busiest else 0)


def forget_old(database: sqlite3.Connection, now: float) -> bool:
    """A little at a time, since mail waits meanwhile. True once nothing old is left."""
    before = now - KEPT_SECONDS
    forgotten = [
        database.execute(
            f"DELETE FROM {table} WHERE ({key}) IN"
            f" (SELECT {key} FROM {table} WHERE {age} < ? LIMIT {FORGOTTEN_AT_ONCE})",
            [limit],
        ).rowcount
        for table, key, age, limit in (
            ("contacts", "login, hash", "last_sent", before),
            ("hours", "login, hour", "hour", before // HOUR),
            ("logins", "login", "last_sent", before),
        )
    ]
    return max(forgotten) < FORGOTTEN_AT_ONCE

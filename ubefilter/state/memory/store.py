"""The site's corrections: each message once, under the label that it was last given."""

import os
import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from ubefilter.batches import in_batches
from ubefilter.config.corrections import CorrectionsSettings
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.labelled import Correction
from ubefilter.state.directory import make_state_dir
from ubefilter.state.memory.change import Change, Label
from ubefilter.state.memory.database import connect, transaction
from ubefilter.state.memory.drop import DROP_FOLDER, drain, hand_in

STORE = "corrections.sqlite"

# Enough to share the cost of a commit, and little enough that other callers hardly wait.
_BATCH_BYTES = 8 * 1024 * 1024


class Outcome(StrEnum):
    NEW = "new"
    RELABELLED = "relabelled"
    KNOWN = "already known"
    FORGOTTEN = "forgotten"
    UNKNOWN = "not in the store"
    HANDED_IN = "left in the drop folder"
    EXPIRED = "removed by the retention limits"


def read_corrections(config: Config) -> Iterable[Correction]:
    """Oldest first, read afresh each time it is iterated. Without a store, nothing is created."""
    return _Corrections(config)


def record(config: Config, label: Label, messages: Iterable[bytes]) -> Counter[Outcome]:
    """Label or forget these messages: in the store if we may open it, else by the drop folder."""
    changes = (Change(label, raw, time.time()) for raw in messages)
    outcomes: Counter[Outcome] = Counter()
    make_state_dir(config.state_dir)
    if _may_open(config.state_dir):
        for batch in in_batches(changes, _BATCH_BYTES):
            with _open(config) as database, transaction(database):
                outcomes.update(_apply(database, change) for change in batch)
                outcomes[Outcome.EXPIRED] += _expire(database, config.corrections)
        return +outcomes
    folder = config.state_dir / DROP_FOLDER
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UbefilterError(
            f"no permission to record corrections in {config.state_dir}.\n"
            f"Run this as the service's user, or let your group write in {folder}."
        )
    for change in changes:
        hand_in(folder, change)
        outcomes[Outcome.HANDED_IN] += 1
    return outcomes


@dataclass(frozen=True, slots=True)
class _Corrections:
    config: Config

    def __iter__(self) -> Iterator[Correction]:
        if not _holds_any(self.config.state_dir):
            return
        with _open(self.config) as database:
            with transaction(database):
                _expire(database, self.config.corrections)
            # A query for each row: an open cursor would lock `learn` out for a whole training run.
            last = 0
            while rows := database.execute(
                "SELECT sequence, identity, raw, is_spam, learned FROM corrections"
                " WHERE sequence > ? ORDER BY sequence LIMIT 1",
                (last,),
            ).fetchall():
                last, key, raw, is_spam, learned = rows[0]
                yield Correction(key, raw, bool(is_spam), learned)


def _holds_any(state_dir: Path) -> bool:
    try:
        if not (state_dir / STORE).exists():
            folder = state_dir / DROP_FOLDER
            return folder.is_dir() and any(folder.iterdir())
        if _may_open(state_dir):
            return True
    except PermissionError:
        pass
    raise UbefilterError(
        f"no permission to read the corrections in {state_dir}.\nRun this as the service's user."
    )


def _may_open(state_dir: Path) -> bool:
    if os.access(state_dir / STORE, os.F_OK):
        return os.access(state_dir / STORE, os.R_OK)
    if os.geteuid() in (0, state_dir.stat().st_uid):
        return True
    # A mail user who made the store would lock the service out of it.
    return os.access(state_dir, os.W_OK) and not os.access(state_dir / DROP_FOLDER, os.F_OK)


@contextmanager
def _open(config: Config) -> Iterator[sqlite3.Connection]:
    with connect(config.state_dir / STORE) as database:

        def commit(change: Change) -> None:
            with transaction(database):
                _apply(database, change)

        drain(config.state_dir / DROP_FOLDER, commit)
        yield database


def _apply(database: sqlite3.Connection, change: Change) -> Outcome:
    key = identity(change.raw)
    old = database.execute("SELECT is_spam FROM corrections WHERE identity = ?", (key,)).fetchall()
    database.execute("DELETE FROM corrections WHERE identity = ?", (key,))
    if change.label is Label.FORGET:
        return Outcome.FORGOTTEN if old else Outcome.UNKNOWN
    is_spam = change.label is Label.SPAM
    database.execute(
        "INSERT INTO corrections (identity, is_spam, learned, size, raw) VALUES (?, ?, ?, ?, ?)",
        (key, is_spam, change.when, len(change.raw), change.raw),
    )
    if not old:
        return Outcome.NEW
    return Outcome.KNOWN if old[0][0] == is_spam else Outcome.RELABELLED


def _expire(database: sqlite3.Connection, limits: CorrectionsSettings) -> int:
    oldest = time.time() - limits.keep_days * 86400
    removed = database.execute("DELETE FROM corrections WHERE learned < ?", (oldest,)).rowcount
    count, size = database.execute("SELECT count(*), total(size) FROM corrections").fetchone()
    max_bytes = limits.max_megabytes << 20
    if count > limits.max_messages or size > max_bytes:
        removed += database.execute(
            """DELETE FROM corrections WHERE sequence IN (
                SELECT sequence FROM (
                    SELECT sequence, count(*) OVER newer AS count, total(size) OVER newer AS size
                    FROM corrections WINDOW newer AS (ORDER BY sequence DESC)
                ) WHERE count > ? OR (size > ? AND count > 1)
            )""",
            (limits.max_messages, max_bytes),
        ).rowcount
    return removed

"""Which named paths are live mailboxes, where mail shows whether anyone has read it.

An archive or a corpus has no such marks, and all of its mail takes the path's label. In a live
mailbox, unread mail has no label, and what came without a verdict was passed like any other.
"""

import time

from ubefilter.state.store.database import Database
from ubefilter.state.store.labelling import update_labels
from ubefilter.state.store.records import Origin

MIN_MARKED = 0.2
"""Of the mail in mboxes. A corpus may hold a few stray marks, since they are header fields."""

_OF_PATTERN = "FROM copies JOIN folders ON folders.id = folder WHERE kind = 0 AND pattern = ?"


def note_read_marks(database: Database, is_complete: bool, is_thorough: bool) -> None:
    """After a scan. A path that has once had marks keeps them, even if all read mail goes."""
    for pattern, had_marks, was_filtered, was_read in database.rows(
        tuple[bytes, bool, float | None, float | None],
        "SELECT DISTINCT pattern, coalesce(has_marks, 0), filtered_since, first_read"
        " FROM folders LEFT JOIN patterns USING (pattern) WHERE kind = 0",
    ):
        if had_marks and was_read and not is_thorough:
            continue
        [(in_files, share, first_verdict)] = database.rows(
            tuple[bool | None, float | None, float | None],
            "SELECT max(is_seen AND substr(place, 1, 1) = x'2f'), avg(is_seen), min(judged) "
            + _OF_PATTERN,
            pattern,
        )
        has_marks = had_marks or bool(in_files) or (share or 0) >= MIN_MARKED
        first_read = was_read or (time.time() if is_complete else None)
        times = (was_filtered, first_verdict, first_read and int(first_read))
        since = min(filter(None, times), default=None)
        if (has_marks, since, first_read) == (had_marks, was_filtered, was_read):
            continue
        with database.transaction():
            statement = "INSERT OR REPLACE INTO patterns VALUES (?, ?, ?, ?)"
            database.run(statement, pattern, has_marks, since, first_read)
            if has_marks or first_verdict:
                update_labels(database, _archived(database, pattern, since))


def _archived(database: Database, pattern: bytes, since: float | None) -> list[bytes]:
    """The mail whose label may rest on that path's being an archive."""
    return database.column(
        bytes,
        f"SELECT identity {_OF_PATTERN} AND EXISTS (SELECT 1 FROM messages"
        " WHERE identity = copies.identity AND origin IN (?, ?, ?)"
        " AND (is_seen = 0 OR origin = ?2 AND arrived >= ?))",
        *(pattern, int(Origin.ARCHIVE), int(Origin.KEPT), int(Origin.READ), since),
    )

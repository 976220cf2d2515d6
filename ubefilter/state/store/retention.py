"""What the store keeps of mail that has left its folder, and for how long."""

import time
from collections.abc import Iterable

from ubefilter.config.corrections import CorrectionsSettings
from ubefilter.state.store.database import Database
from ubefilter.state.store.labelling import update_labels
from ubefilter.state.store.records import Origin
from ubefilter.state.store.shares import by_share

MISSED = 0.0
"""As `gone`: the last scan did not find it, and has not yet settled what that means."""
SENT = "sent"
"""The counter that grows whenever what is known of sent mail changes."""
DOUBTED_FROM = "doubted from"
"""The first mark of the labels that retraining has refused; 0 if it has refused none."""
SET_ASIDE = b""
"""As a folder's `pattern`: it is excluded, and the spam that was kept from it is marked skipped."""

AWAITED_SECONDS = 3600
"""Whoever waits for a message, such as a password reset, looks for it in Junk within this time."""
EXPIRY_SECONDS = 7 * 86400
"""No server expires Junk sooner."""

_BATCH_ROWS = 5000


def resolve_missed(database: Database) -> None:
    """Good mail is forgotten. Spam stays, unless an admin has just cleared out wrong labels."""
    _presume_opened(database)
    query = "SELECT id, identity FROM copies WHERE gone = ? LIMIT ?"
    while missed := database.rows(tuple[int, bytes | None], query, MISSED, _BATCH_ROWS):
        with database.transaction():
            doubted, now = database.get(DOUBTED_FROM), time.time()
            database.run_each(
                "DELETE FROM copies WHERE id = ?1 AND (skipped IS NOT NULL OR sent_keys = x''"
                " OR ?2 > 0 AND (SELECT kind FROM folders WHERE id = folder) = 1"
                " AND ?2 <= (SELECT changed FROM messages WHERE identity = copies.identity))",
                [(row, doubted) for row, _ in missed],
            )
            database.run_each(
                "UPDATE copies SET gone = ? WHERE id = ?", [(now, row) for row, _ in missed]
            )
            update_labels(database, (identity for _, identity in missed if identity))


def _presume_opened(database: Database) -> None:
    """A message can be opened and deleted between two scans, which leaves no mark.

    So tagged mail counts as unopened only if it went as Junk was emptied or expired: oldest first,
    and not while someone may have been waiting for it.
    """
    for folder, count in database.rows(
        tuple[int, int],
        "SELECT folder, count(*) FROM copies JOIN folders ON folders.id = folder"
        " WHERE gone = ? AND kind = 1 GROUP BY folder",
        MISSED,
    ):
        database.run(
            """UPDATE copies SET is_seen = 1 WHERE folder = ?1 AND gone = ?2 AND judged > min(?3, (
                SELECT coalesce(min(judged), ?3) FROM copies JOIN messages USING (identity)
                WHERE folder = ?1 AND gone IS NULL AND origin = ?4
            ))""",
            *(folder, MISSED, time.time() - (AWAITED_SECONDS if count > 1 else EXPIRY_SECONDS)),
            int(Origin.FLAGGED),
        )


def expire_spam(database: Database, limits: CorrectionsSettings) -> None:
    """And the hashes from sent mail that was deleted long ago."""
    for days, is_sent in ((limits.spam_keep_days, False), (limits.keep_days, True)):
        where = "gone > ? AND gone <= ? AND (sent_keys IS NOT NULL) = ?"
        values = (MISSED, time.time() - days * 86400, is_sent)
        if database.number(f"SELECT 1 FROM copies WHERE {where} LIMIT 1", *values):
            with database.transaction():
                _remove_copies(database, where, *values)
    max_bytes = limits.spam_megabytes << 20 if limits.spam_keep_days else 0
    if database.number("SELECT sum(size) FROM texts") <= max_bytes:
        return
    with database.transaction():
        rows = (
            "SELECT texts.rowid AS key, owner, texts.arrived AS recency, size AS amount"
            " FROM texts LEFT JOIN messages USING (identity)"
        )
        surplus = f"SELECT key FROM ({by_share(rows)}) WHERE total > ?"
        query = f"SELECT identity FROM texts WHERE rowid IN ({surplus})"
        oldest = database.column(bytes, query, max_bytes)
        database.run_each("DELETE FROM texts WHERE identity = ?", [(each,) for each in oldest])
        update_labels(database, oldest)


def expire_notes(database: Database, limits: CorrectionsSettings) -> None:
    """Of addresses that get no more of the site's mail, and of our moves of mail that has gone."""
    statement = "DELETE FROM deliveries WHERE latest < (SELECT max(latest) FROM deliveries) - ?"
    database.run(statement, limits.keep_days * 86400)
    database.run(
        "DELETE FROM own_moves WHERE moved < ?"
        " AND NOT EXISTS (SELECT 1 FROM copies WHERE identity = own_moves.identity)",
        time.time() - 86400,
    )


def expire_vectors(database: Database, most: int) -> None:
    """Those of an earlier schema, and of mail that is no longer chosen, are the oldest."""
    query = "SELECT id FROM vectors ORDER BY id DESC LIMIT 1 OFFSET ?"
    last = database.number(query, most)
    while last and database.run(
        "DELETE FROM vectors WHERE id IN (SELECT id FROM vectors WHERE id <= ? LIMIT 500)", last
    ):
        pass


def note_deleted_folder(database: Database, folder: int) -> None:
    """Within a transaction. Its row stays while it tells whose the kept spam is."""
    database.run("UPDATE copies SET gone = ? WHERE folder = ? AND gone IS NULL", MISSED, folder)
    database.run("UPDATE folders SET signature = '' WHERE id = ? AND signature != ''", folder)
    if not database.number("SELECT 1 FROM copies WHERE folder = ? LIMIT 1", folder):
        database.run("DELETE FROM folders WHERE id = ?", folder)


def forget_folders(database: Database, folders: Iterable[int]) -> None:
    """Within a transaction. Nothing that came from them alone is kept."""
    for folder in folders:
        _remove_copies(database, "folder = ?", folder)
        database.run("DELETE FROM folders WHERE id = ?", folder)


def set_aside(database: Database, folder: int) -> None:
    """Within a transaction. Kept spam stays, unlearnt, as it could not be read a second time."""
    _remove_copies(database, "folder = ? AND (coalesce(gone, 0) = 0 OR identity IS NULL)", folder)
    if _mark_kept(database, folder, "excluded"):
        statement = "UPDATE folders SET pattern = ?, signature = '', children = x'' WHERE id = ?"
        database.run(statement, SET_ASIDE, folder)
    else:
        database.run("DELETE FROM folders WHERE id = ?", folder)


def take_back(database: Database, folder: int) -> None:
    """The spam that was set aside counts again."""
    with database.transaction():
        _mark_kept(database, folder, None)


def _mark_kept(database: Database, folder: int, skipped: str | None) -> bool:
    """Whether any spam is kept from that folder."""
    kept = "folder = ? AND gone > 0 AND identity IS NOT NULL"
    identities = database.column(bytes, f"SELECT identity FROM copies WHERE {kept}", folder)
    statement = f"UPDATE copies SET skipped = ? WHERE {kept} AND skipped IS NOT ?"
    if database.run(statement, skipped, folder, skipped):
        update_labels(database, identities)
    return bool(identities)


def _remove_copies(database: Database, where: str, *values: object) -> None:
    found = database.rows(
        tuple[bytes | None], f"SELECT DISTINCT identity FROM copies WHERE {where}", *values
    )
    database.run(f"DELETE FROM copies WHERE {where}", *values)
    if (None,) in found:
        database.put(SENT, database.get(SENT) + 1)
    update_labels(database, (identity for (identity,) in found if identity))


def require_secret(database: Database, fingerprint: int) -> None:
    """Hashes that were made with another secret match nothing, so that mail is read again."""
    if (known := database.get("secret")) == fingerprint:
        return
    with database.transaction():
        if known:
            _remove_copies(database, "gone IS NULL OR sent_keys IS NOT NULL")
            database.run("UPDATE folders SET signature = ''")
            database.run("UPDATE messages SET verified = NULL")
            database.run("UPDATE corrections SET personal_keys = NULL WHERE user != ''")
        database.put("secret", fingerprint)

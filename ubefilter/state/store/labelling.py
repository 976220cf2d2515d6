"""From a message's corrections and its copies in folders to its one label.

Whoever changes either calls `update_labels` in the same transaction. That is also the one place
where a message's text and vectors are removed, as soon as nothing gives a reason to hold them.
"""

import os
import sqlite3
from collections.abc import Iterable
from enum import IntEnum

import msgspec

from ubefilter.mailboxes.facts import Facts, header_facts
from ubefilter.mailboxes.folders import maildir_flags
from ubefilter.mailboxes.storage import StoredMessage
from ubefilter.state.store.database import Database
from ubefilter.state.store.records import Origin

MARK = "mark"
"""The counter that grows whenever a label changes."""
RETRACTED = "retracted"
"""The mark at which something was last forgotten or erased on request."""

_FACTS = msgspec.msgpack.Decoder(Facts)


class Kind(IntEnum):
    """Of a folder."""

    HAM = 0
    SPAM = 1
    SENT = 2


def decode_facts(encoded: bytes) -> Facts:
    try:
        return _FACTS.decode(encoded)
    except ValueError as error:
        raise sqlite3.DatabaseError("the facts of a copy cannot be read") from error


class _Copy(msgspec.Struct, array_like=True):
    id: int
    is_spam: bool
    owner: str
    file: bytes
    is_gone: bool
    is_moved: bool
    encoded_facts: bytes
    is_seen: bool | None
    stamp: str
    is_our_move: bool
    has_marks: bool
    filtered_since: float | None
    first_read: float | None

    @property
    def facts(self) -> Facts:
        return decode_facts(self.encoded_facts)

    @property
    def origin(self) -> Origin:
        facts = self.facts
        if self.is_moved and not self.is_our_move:
            return Origin.FILED
        if self.is_spam:
            if facts.was_flagged or self.is_our_move:
                return Origin.FLAGGED
            return Origin.ARCHIVE if facts.was_flagged is None else Origin.FILED
        flags = maildir_flags(os.fsdecode(self.file))
        if "R" in (flags or ""):
            return Origin.FILED if facts.was_flagged else Origin.ARCHIVE
        is_judged = facts.was_flagged is not None
        is_live = self.has_marks or (flags is not None and (is_judged or self._is_newly_delivered))
        if is_live and self.is_seen is False:
            return Origin.UNREAD
        if facts.was_flagged:
            return Origin.KEPT
        return Origin.READ if is_judged or self._passed_unscored(facts) else Origin.ARCHIVE

    @property
    def _is_newly_delivered(self) -> bool:
        written = int(self.stamp.partition(".")[2] or 0) / 1e9
        return b"/new/" in self.file and written > (self.first_read or written)

    def _passed_unscored(self, facts: Facts) -> bool:
        """It came from a logged-in or trusted client, or while the daemon was down."""
        # Dovecot's own format is never an archive, though only its index knows what was read.
        is_live = self.has_marks or b"/dbox-Mails/" in self.file
        if not is_live or facts.is_shadowed or facts.arrived is None:
            return False
        return self.filtered_since is not None and facts.arrived >= self.filtered_since


_Label = tuple[bool | None, Origin, str]
"""Whether it is spam, why, and whose word that is."""


def update_labels(database: Database, identities: Iterable[bytes]) -> None:
    mark = database.get(MARK) + 1
    changes = [_update_label(database, each, mark) for each in dict.fromkeys(identities)]
    if any(changes):
        database.put(MARK, mark)


def note_retraction(database: Database) -> None:
    database.put(MARK, mark := database.get(MARK) + 1)
    database.put(RETRACTED, mark)


def _update_label(database: Database, identity: bytes, mark: int) -> bool:
    """Whether its label or origin has changed."""
    copies = _current_copies(database, identity)
    votes = database.rows(
        tuple[bool, str],
        "SELECT is_spam, user FROM corrections WHERE identity = ? ORDER BY sequence",
        identity,
    )
    old = database.rows(
        tuple[bool | None, Origin, str, int],
        "SELECT is_spam, origin, owner, changed FROM messages WHERE identity = ?",
        identity,
    )
    label = _by_votes(votes) if votes else _by_copies(copies) if copies else None
    if label and label[0] is False and any(copy.is_gone for copy in copies):
        database.run("DELETE FROM copies WHERE identity = ? AND gone IS NOT NULL", identity)
        copies = [copy for copy in copies if not copy.is_gone]
    if (old or not copies) and not any(copy.is_spam for copy in copies):
        database.run(
            "DELETE FROM texts WHERE identity = ?1"
            " AND NOT EXISTS (SELECT 1 FROM copies WHERE identity = ?1 AND skipped IS NOT NULL)",
            identity,
        )
    if label is None:
        for table in ("messages", "vectors"):
            database.run(f"DELETE FROM {table} WHERE identity = ?", identity)
        return bool(old)
    is_spam, origin, owner = label
    is_changed = (
        not old or old[0][:2] != label[:2] or (origin <= Origin.KEPT and old[0][2] != owner)
    )
    facts = copies[0].facts if copies else _facts_of_correction(database, identity)
    database.run(
        "INSERT INTO messages VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)"
        " ON CONFLICT (identity) DO UPDATE SET is_spam = ?2, origin = ?3,"
        " arrived = coalesce(?4, arrived), owner = ?5, changed = ?8, is_gone = ?9,"
        " standing = coalesce(?10, standing), verified = coalesce(?11, verified)",
        *(identity, is_spam, int(origin), facts.arrived, owner, facts.sender, facts.is_reply),
        mark if is_changed else old[0][3],
        all(copy.is_gone for copy in copies),
        *(facts.standing, facts.verified),
    )
    return is_changed


def junked_by(database: Database, identity: bytes) -> dict[str, Origin]:
    """Who calls it spam, in a correction or by keeping it in Junk other than on our verdict."""
    junk = (each for each in _copies(database, identity) if each.is_spam and each.owner)
    found = {each.owner: each.origin for each in junk if each.origin <= Origin.ARCHIVE}
    query = "SELECT user FROM corrections WHERE identity = ? AND is_spam"
    return found | dict.fromkeys(database.column(str, query, identity), Origin.CORRECTION)


def _copies(database: Database, identity: bytes) -> list[_Copy]:
    return database.rows(
        _Copy,
        """SELECT copies.id, kind, owner, CAST(path || place AS BLOB), gone IS NOT NULL, is_moved,
            facts, is_seen, stamp, EXISTS (
                SELECT 1 FROM own_moves WHERE identity = ?1 AND to_junk = kind
                AND folders.owner IN (user, '')
            ), coalesce(has_marks, 0), filtered_since, first_read
        FROM copies JOIN folders ON folders.id = folder LEFT JOIN patterns USING (pattern)
        WHERE identity = ?1 AND skipped IS NULL ORDER BY copies.id""",
        identity,
    )


def _current_copies(database: Database, identity: bytes) -> list[_Copy]:
    """Those in folders, and spam that was emptied out. A copy that is gone may show a move."""
    copies = _copies(database, identity)
    present = [copy for copy in copies if not copy.is_gone]
    kept = []
    for gone in (copy for copy in copies if copy.is_gone):
        successors = [copy for copy in present if copy.owner == gone.owner]
        for copy in successors:
            # A user who had both before has only deleted one of them, which says as much.
            if copy.is_spam != gone.is_spam or gone.is_moved:
                copy.is_moved = True
                database.run("UPDATE copies SET is_moved = 1 WHERE id = ?", copy.id)
        # Whoever opens a password reset in Junk and deletes it has not called it spam.
        was_used = gone.is_seen and gone.origin is Origin.FLAGGED
        if gone.is_spam and not (successors or was_used) and _has_text(database, identity):
            kept.append(gone)
        else:
            database.run("DELETE FROM copies WHERE id = ?", gone.id)
    return present + kept


def _has_text(database: Database, identity: bytes) -> bool:
    return bool(database.number("SELECT 1 FROM texts WHERE identity = ?", identity))


def _by_votes(votes: list[tuple[bool, str]]) -> _Label:
    """The admin's word stands until a user speaks. Among users a tie is good mail."""
    is_spam, last = votes[-1]
    if last:
        said = [said for said, user in votes if user]
        is_spam = 2 * sum(said) > len(said)
    return is_spam, Origin.CORRECTION, _sole([user for said, user in votes if said == is_spam])


def _by_copies(copies: list[_Copy]) -> _Label:
    origins = [copy.origin for copy in copies]
    best = min(origins)
    strongest = [copy for copy, origin in zip(copies, origins, strict=True) if origin is best]
    # Spam that is no longer in any folder can't be taken out of one to end a conflict.
    strongest = [copy for copy in strongest if not copy.is_gone] or strongest
    labels = {copy.is_spam for copy in strongest}
    return labels.pop() if len(labels) == 1 else None, best, _sole([c.owner for c in strongest])


def _sole(users: list[str]) -> str:
    return users[0] if len(set(users)) == 1 else ""


def _facts_of_correction(database: Database, identity: bytes) -> Facts:
    query = "SELECT raw FROM corrections WHERE identity = ? LIMIT 1"
    return header_facts(StoredMessage("", database.column(bytes, query, identity)[0]))

"""Opening the store, and the corrections in it: each user's last word on a message."""

import os
import sys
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
from ubefilter.mailboxes.arrival import arrival
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.storage import StoredMessage
from ubefilter.message.forwarded import reported_original
from ubefilter.state.directory import make_state_dir
from ubefilter.state.seal import is_digest
from ubefilter.state.store.addresses import note_deliveries
from ubefilter.state.store.change import Change, Label, checked_user
from ubefilter.state.store.database import STORE, Database, cannot_open, connect, connect_to_copy
from ubefilter.state.store.drop import BATCH_BYTES, DROP_FOLDER, drain, hand_in, waiting, wake
from ubefilter.state.store.labelling import note_retraction, update_labels
from ubefilter.state.store.schema import bring_up_to_date, check_corrections
from ubefilter.state.store.shares import by_share
from ubefilter.state.store.speakers import Speakers, is_member, is_trusted, login_of

REVISION = "corrections"
"""The counter that grows whenever a correction is made or removed."""


class Outcome(StrEnum):
    NEW = "new"
    RELABELLED = "relabelled"
    KNOWN = "already known"
    FORGOTTEN = "forgotten"
    UNKNOWN = "not in the store"
    HANDED_IN = "left in the drop folder"
    REFUSED = "refused, as it was in another's name"
    DIGEST = "not learnt, as it is our own digest"
    EXPIRED = "removed by the retention limits"


@dataclass(frozen=True, slots=True)
class Correction:
    """A message that people have labelled, with the label that their votes come to."""

    identity: bytes
    raw: bytes
    is_spam: bool


@contextmanager
def temporary_store() -> Iterator[Database]:
    with connect_to_copy(None) as database:
        bring_up_to_date(database)
        yield database


@contextmanager
def open_store(config: Config, dry_run: bool = False) -> Iterator[Database]:
    """The store, made if it is missing. With `dry_run`, a copy that is thrown away."""
    if not dry_run:
        make_state_dir(config.state_dir)
    _require_access(config.state_dir)
    with (connect_to_copy if dry_run else connect)(config.state_dir / STORE) as database:
        bring_up_to_date(database)
        yield database


def take_in_drops(database: Database, config: Config, dry_run: bool = False) -> int:
    """Move in what lies in the drop folder, and apply the limits. Gives the number moved in."""
    taken: Counter[Outcome] = Counter()
    folder = config.state_dir / DROP_FOLDER
    try:
        drain(folder, lambda batch: taken.update(_commit(database, batch, config)), dry_run)
    except OSError as error:
        raise cannot_open(error, folder) from error
    if database.number("SELECT 1 FROM corrections WHERE learned < ?", _oldest(config.corrections)):
        _commit(database, [], config)
    return taken.total() - taken[Outcome.EXPIRED]


@contextmanager
def open_corrections(config: Config) -> Iterator[Database]:
    """The store with all that was handed in. Any change asks for a quick run."""
    with open_store(config) as database:
        before = database.connection.total_changes
        try:
            take_in_drops(database, config)
            yield database
        finally:
            if database.connection.total_changes != before:
                wake(config.state_dir / DROP_FOLDER)


def has_store(state_dir: Path) -> bool:
    """Whether there is anything to read. Asking creates nothing."""
    _require_access(state_dir)
    return (state_dir / STORE).exists() or bool(waiting(state_dir / DROP_FOLDER))


def read_corrections(config: Config) -> Iterator[Correction]:
    """Oldest first. Without a store, nothing is created."""
    if not has_store(config.state_dir):
        return
    with open_corrections(config) as database:
        check_corrections(database)
        last = 0
        while rows := database.rows(
            tuple[int, bytes, bytes, bool],
            "SELECT sequence, identity, raw, messages.is_spam FROM corrections"
            " JOIN messages USING (identity) WHERE sequence > ? ORDER BY sequence LIMIT 1",
            last,
        ):
            last = rows[0][0]
            yield Correction(*rows[0][1:])


def record(
    config: Config, label: Label, messages: Iterable[bytes], user: str = ""
) -> Counter[Outcome]:
    """Label or forget these messages: in the store if we may open it, else by the drop folder."""
    user = user and checked_user(user)
    changes = (Change(label, raw, time.time(), user) for raw in messages)
    outcomes: Counter[Outcome] = Counter()
    make_state_dir(config.state_dir)
    if _may_open(config.state_dir):
        for batch in in_batches(changes, BATCH_BYTES):
            with open_corrections(config) as database:
                outcomes += _commit(database, batch, config)
        return outcomes
    folder = config.state_dir / DROP_FOLDER
    if not os.access(folder, os.W_OK | os.X_OK):
        raise UbefilterError(
            f"no permission to record corrections in {config.state_dir}.\n"
            f"Run this as the service's user, or let your group write in {folder}."
        )
    uid = os.geteuid()
    is_own = user.partition("@")[0] == login_of(uid) or not user
    if not is_own and is_member(uid, folder) and not is_trusted(uid, user, config.state_dir):
        raise UbefilterError(
            f"only the admin and the mail server may label mail in the name of {user}.\n"
            "Leave out --user to speak for yourself."
        )
    for change in changes:
        hand_in(folder, change)
        outcomes[Outcome.HANDED_IN] += 1
    return outcomes


def remove_corrections(database: Database, where: str, *values: object) -> int:
    """Within a transaction. Gives their number."""
    identities = database.column(bytes, f"SELECT identity FROM corrections WHERE {where}", *values)
    if identities:
        database.run(f"DELETE FROM corrections WHERE {where}", *values)
        database.put(REVISION, database.get(REVISION) + 1)
        update_labels(database, identities)
    return len(identities)


def _require_access(state_dir: Path) -> None:
    try:
        is_unused = not (state_dir / STORE).exists() and not waiting(state_dir / DROP_FOLDER)
        if is_unused or _may_open(state_dir):
            return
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


def _commit(database: Database, changes: list[Change], config: Config) -> Counter[Outcome]:
    speakers = Speakers(database, config)
    with database.transaction():
        outcomes = Counter(
            Outcome.DIGEST
            if is_digest(config.state_dir, each.raw)
            else _apply(database, each, speakers)
            for each in changes
        )
        database.put(REVISION, database.get(REVISION) + 1)
        outcomes[Outcome.EXPIRED] = _expire(database, config.corrections)
    return +outcomes


def _apply(database: Database, change: Change, speakers: Speakers) -> Outcome:
    if (user := speakers.of(change)) is None:
        print(
            f"warning: uid {change.uid} may not label mail for {change.user!a}. If Dovecot keeps "
            "that user's mail under this account, run `ubefilter dovecot`.",
            file=sys.stderr,
        )
        return Outcome.REFUSED
    key = identity(raw := reported_original(change.raw))
    if change.label is Label.WITHDRAW:
        if not remove_corrections(database, "identity = ? AND user = ?", key, user):
            return Outcome.UNKNOWN
        note_retraction(database)
        return Outcome.FORGOTTEN
    if change.label is Label.FORGET:
        # The admin forgets for everyone. Spam that was kept after Junk was emptied goes too.
        removed = database.run(
            "DELETE FROM copies WHERE identity = ?1 AND gone IS NOT NULL AND"
            " (?2 = '' OR ?2 = (SELECT owner FROM folders WHERE id = folder))",
            *(key, user),
        )
        removed += remove_corrections(database, "identity = ?1 AND ?2 IN ('', user)", key, user)
        if not removed:
            return Outcome.UNKNOWN
        update_labels(database, [key])
        note_retraction(database)
        return Outcome.FORGOTTEN
    is_spam = change.label is Label.SPAM
    query = "SELECT is_spam FROM corrections WHERE identity = ? AND user = ?"
    old = database.column(bool, query, key, user)
    if change.is_undo and old != [not is_spam]:
        return Outcome.UNKNOWN
    database.run(
        "INSERT OR REPLACE INTO corrections (identity, user, is_spam, learned, size, raw)"
        " VALUES (?, ?, ?, ?, ?, ?)",
        *(key, user, is_spam, change.when, len(raw), raw),
    )
    when = arrival(StoredMessage("", change.raw))
    note_deliveries(database, user, speakers.deliveries(change.raw), when)
    update_labels(database, [key])
    if not old:
        return Outcome.NEW
    return Outcome.KNOWN if old[0] == is_spam else Outcome.RELABELLED


def _oldest(limits: CorrectionsSettings) -> float:
    return time.time() - limits.keep_days * 86400


def _expire(database: Database, limits: CorrectionsSettings) -> int:
    removed = remove_corrections(database, "learned < ?", _oldest(limits))
    for amount, limit in (("1", limits.max_messages), ("size", limits.max_megabytes << 20)):
        if database.number(f"SELECT sum({amount}) FROM corrections") > limit:
            rows = f"SELECT sequence AS key, user AS owner, sequence AS recency, {amount} AS amount"
            shares = by_share(f"{rows} FROM corrections")
            surplus = f"SELECT key FROM ({shares}) WHERE total > max(?, amount)"
            removed += remove_corrections(database, f"sequence IN ({surplus})", limit)
    return removed

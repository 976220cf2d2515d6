"""What the daemons learn from the site's store, which they may not read."""

from array import array
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from ubefilter.config.site import Config
from ubefilter.mailboxes.arrival import MAX_FIELDS
from ubefilter.mailboxes.facts import Facts, header_facts
from ubefilter.mailboxes.mailings import is_in_lists_name
from ubefilter.mailboxes.storage import StoredMessage
from ubefilter.message.headers import split_message
from ubefilter.message.mime import Message
from ubefilter.policy import personal
from ubefilter.policy.headers import recorded_verdict
from ubefilter.policy.verdict import Reason
from ubefilter.retraining.voices import has_one_user
from ubefilter.senders import sent_mail, standings
from ubefilter.senders.kinds import Standing
from ubefilter.state.keyed_tables import Secret, site_secret, table_path, write_table
from ubefilter.state.people import People, write_people
from ubefilter.state.store import retention
from ubefilter.state.store.addresses import read_people
from ubefilter.state.store.database import Database
from ubefilter.state.store.labelling import MARK
from ubefilter.state.store.records import Origin
from ubefilter.state.store.shares import by_share
from ubefilter.state.store.store import REVISION
from ubefilter.state.store.usual_mail import UsualMail, count_parsed

MAX_FOLLOWED = 20_000
"""The newest corrections that the daemons follow, with a fair share for each user."""
_PARSED = "parsed_for_keys"


def publish_tables(database: Database, config: Config) -> None:
    """Each is written only if what it is made from has changed."""
    # What is usual at a site shows only as its mail is parsed, which may follow a correction.
    parsed, before = count_parsed(database), database.get(_PARSED)
    people = publish_corrections(database, config, anew=parsed > 2 * before)
    if table_path(config.state_dir, personal.TABLE).exists() and not before <= parsed <= 2 * before:
        database.put(_PARSED, parsed)
    _publish_senders(database, config, people)


def publish_corrections(database: Database, config: Config, anew: bool = False) -> People:
    """Who the users are, and what each has said. `anew` makes every correction's keys again."""
    state_dir, delimiters = config.state_dir, config.policy.recipient_delimiter
    # Each in a transaction, or a slow caller could write an old file over a newer one.
    with database.transaction():
        people = read_people(database, delimiters)
        write_people(state_dir, people)
    has_table = table_path(state_dir, personal.TABLE).exists()
    if not has_table and not database.number("SELECT 1 FROM corrections WHERE user != '' LIMIT 1"):
        return people
    secret = site_secret(state_dir)
    names = _version_of(people, secret)
    if has_table and not anew and database.get(personal.TABLE) == database.get(REVISION) ^ names:
        return people
    # Parsing takes time, so it is done before other writers are locked out.
    made = list(_missing_keys(database, config, people, secret, anew))
    with database.transaction():
        database.run_each("UPDATE corrections SET personal_keys = ? WHERE sequence = ?", made)
        keys = [keys for _, _, keys in _followed(database)]
        write_table(state_dir, personal.TABLE, secret, personal.table_entries(filter(None, keys)))
        if all(keys):
            database.put(personal.TABLE, database.get(REVISION) ^ names)
    return people


def _version_of(people: People, secret: Secret) -> int:
    return secret.hash("names", msgspec.json.encode(people.names))


def _followed(database: Database) -> list[tuple[int, str, bytes | None]]:
    rows = "SELECT sequence AS key, user AS owner, sequence AS recency, 1 AS amount"
    shares = by_share(f"{rows} FROM corrections WHERE user != ''")
    return database.rows(
        tuple[int, str, bytes | None],
        "SELECT sequence, user, personal_keys FROM corrections"
        f" WHERE sequence IN (SELECT key FROM ({shares}) WHERE total <= ?) ORDER BY sequence",
        MAX_FOLLOWED,
    )


def _missing_keys(
    database: Database, config: Config, people: People, secret: Secret, anew: bool
) -> Iterator[tuple[bytes, int]]:
    """Those of new corrections and of users whose mailbox has since become known, or all `anew`."""
    usual = UsualMail(database)
    for sequence, user, keys in _followed(database):
        mailbox = people.mailbox(user)
        if anew or not (keys and keys.startswith(personal.user_key(mailbox, secret))):
            query = """SELECT raw, corrections.is_spam, coalesce(arrived, learned)
                FROM corrections LEFT JOIN messages USING (identity) WHERE sequence = ?"""
            for raw, is_spam, arrived in database.rows(tuple[bytes, bool, float], query, sequence):
                message = Message(raw, config.limits)
                by_text = not (is_spam and usual.has_text_of(message.sketch, arrived))
                yield personal.correction_keys(message, mailbox, is_spam, by_text, secret), sequence


def _publish_senders(database: Database, config: Config, people: People) -> None:
    """Whom users wrote to, and who has sent what."""
    version = database.get(MARK) + database.get(retention.SENT)
    has_table = table_path(config.state_dir, standings.TABLE).exists()
    if not (version or has_table):
        return
    secret = site_secret(config.state_dir)
    version ^= _version_of(people, secret)
    if has_table and version == database.get("published"):
        return
    query = "SELECT owner, sent_keys FROM copies JOIN folders ON folders.id = folder"
    rows = database.rows(tuple[str, bytes], f"{query} WHERE sent_keys IS NOT NULL")
    sent = ((owner, array("q", keys)) for owner, keys in rows)
    # What one user did with a sender's mail makes no history for everyone else.
    seen = database.rows(
        standings.Seen,
        f"""SELECT standing, verified, is_spam, origin IN ({Origin.ARCHIVE:d}, {Origin.READ:d})
            OR is_word AND (?1 OR first = '' OR first != last), count(*)
        FROM (
            SELECT *, min(owner) OVER alike AS first, max(owner) OVER alike AS last FROM (
                SELECT standing, verified, is_spam, origin, owner,
                    origin <= {Origin.FILED:d} OR origin = {Origin.KEPT:d} AS is_word
                FROM messages WHERE standing IS NOT NULL AND is_spam IS NOT NULL
            ) WINDOW alike AS (PARTITION BY verified, is_spam, is_word)
        ) GROUP BY 1, 2, 3, 4""",
        has_one_user(database, people),
    )
    standings.publish(config.state_dir, secret, sent, seen, people)
    database.put("published", version)


def received_facts(secret: Secret, message: StoredMessage) -> Facts:
    facts = header_facts(message)
    if (verdict := recorded_verdict(message.raw)) is None:
        return facts
    # What passed only by its recipient's wish is that user's word, like mail that she rescues.
    was_flagged = verdict.is_spam or verdict.reason in (Reason.CORRECTION, Reason.RECIPIENT_ALLOWED)
    # In shadow mode another filter placed it, so its folder is not our own word.
    facts = replace(
        facts, was_flagged=None if verdict.shadow else was_flagged, is_shadowed=verdict.shadow
    )
    if verdict.standing is Standing.UNKNOWN:
        return facts
    standing, verified = standings.sighting(message.raw, secret, verdict.is_verified)
    is_shared = is_in_lists_name(split_message(message.raw, MAX_FIELDS)[0])
    return replace(facts, standing=standing, verified=None if is_shared else verified)


def sent_keys(secret: Secret, raw: bytes) -> bytes:
    return array("q", sent_mail.sent_keys(raw, secret)).tobytes()

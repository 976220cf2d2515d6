"""Erasing a user or a domain from the database, so that no file names them any more."""

import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

import msgspec
from peewee import SQL, fn

from ubefilter.config.site import Config
from ubefilter.history.database import (
    ADDRESSES,
    CHANGES,
    ENTRIES,
    MESSAGES,
    PREFERENCES,
    Database,
    has_database,
)
from ubefilter.history.messages import FROM, OUTGOING_CODES, TO
from ubefilter.history.preferences import mark_changed, publish
from ubefilter.history.recorder import FLUSH_SECONDS
from ubefilter.history.rows import Row
from ubefilter.policy.preferences import REVISION
from ubefilter.state.people import Whom, ascii_end

ERASED = "(erased)"
PATIENCE_SECONDS = 60


def held(config: Config, whom: Whom) -> int:
    """The messages to them or from them, and their preferences."""
    if not has_database(config):
        return 0
    with closing(Database(config)) as database:
        return _count(database, whom)


def erase(config: Config, whom: Whom) -> int:
    """What `held` counts. A message that others got too stays, as theirs."""
    if config.state_dir.is_dir():
        time.sleep(2 * FLUSH_SECONDS)  # for the rows that the daemons have not written yet
    if not has_database(config):
        return 0
    scrub = partial(whom.mention().sub, ERASED)
    with closing(Database(config, PATIENCE_SECONDS)) as database:
        with database.transaction(alone=True):
            count = _count(database, whom)
            _erase_messages(database, whom)
            _scrub_messages(database, whom, scrub)
            _erase_preferences(database, whom, scrub)
        publish(database)
        database.rewrite()
    return count


def _is_theirs(whom: Whom, mailbox: Any, domain: Any) -> Any:
    is_named = mailbox.in_(sorted(whom.names))
    return is_named | (domain == whom.domain) if whom.domain else is_named


def _their_messages(whom: Whom, *roles: str) -> Any:
    own = ADDRESSES.alias("own")
    query = own.select(own.message).where(_is_theirs(whom, own.mailbox, own.domain))
    return query.where(own.role.in_(roles))


def _their_owners(database: Database, whom: Whom) -> list[str]:
    owners = database.run(PREFERENCES.select(PREFERENCES.owner))
    return [name for (name,) in owners if whom.covers(name)]


def _count(database: Database, whom: Whom) -> int:
    theirs = MESSAGES.id.in_(_their_messages(whom, FROM, TO))
    messages: int = database.run(MESSAGES.select(fn.count(SQL("*"))).where(theirs))[0][0]
    return messages + len(_their_owners(database, whom))


def _erase_messages(database: Database, whom: Whom) -> None:
    run, other = database.run, ADDRESSES.alias("other")
    theirs = _their_messages(whom, FROM, TO)
    to_others = other.select(SQL("1")).where(
        other.message == MESSAGES.id,
        other.role == TO,
        ~_is_theirs(whom, other.mailbox, other.domain),
    )
    sent = _their_messages(whom, FROM)
    run(MESSAGES.delete().where(MESSAGES.id.in_(theirs), ~fn.EXISTS(to_others)))
    outgoing = MESSAGES.reason.in_(OUTGOING_CODES)
    run(MESSAGES.delete().where(MESSAGES.id.in_(sent), outgoing))
    for id, rest in run(MESSAGES.select(MESSAGES.id, MESSAGES.rest).where(MESSAGES.id.in_(sent))):
        row = msgspec.json.decode(rest, type=Row)
        # Its recipients keep the verdict, but not the writer's name or words.
        blank = dict.fromkeys(("author", "from_field", "sender", "subject"), ERASED)
        _replace(database, id, msgspec.structs.replace(row, **blank, message_id="", words=()))
    is_kept = fn.EXISTS(MESSAGES.select(SQL("1")).where(MESSAGES.id == ADDRESSES.message))
    run(ADDRESSES.delete().where(ADDRESSES.message.in_(theirs), ~is_kept))
    run(ADDRESSES.delete().where(ADDRESSES.message.in_(sent), ADDRESSES.role == FROM))
    run(ADDRESSES.delete().where(_is_theirs(whom, ADDRESSES.mailbox, ADDRESSES.domain)))


def _scrub_messages(database: Database, whom: Whom, scrub: Callable[[str], str]) -> None:
    """Other people's rows may quote the address, in a subject, a note or a bounce address."""
    run = database.run
    for id, rest in run(
        MESSAGES.select(MESSAGES.id, MESSAGES.rest).where(_may_name(MESSAGES.rest, whom))
    ):
        old = msgspec.json.decode(rest, type=Row)
        texts = {k: scrub(v) for k, v in msgspec.structs.asdict(old).items() if isinstance(v, str)}
        words = tuple((scrub(text), points) for text, points in old.words)
        if (new := msgspec.structs.replace(old, **texts, words=words)) != old:
            _replace(database, id, new)
            gone = [each for each in (old.author, old.sender) if scrub(each) != each]
            is_gone = (ADDRESSES.role == FROM, ADDRESSES.address.in_(gone))
            run(ADDRESSES.delete().where(ADDRESSES.message == id, *is_gone))


def _may_name(column: Any, whom: Whom) -> Any:
    """A quick, loose test, for `Whom.mention` to confirm."""
    test = column.in_(())
    for parts in whom.spellings():
        local, domain = map(ascii_end, parts)
        test |= column.contains(domain) & column.contains(local)
    return test


def _replace(database: Database, id: str, row: Row) -> None:
    values = {"subject": row.subject.casefold(), "rest": msgspec.json.encode(row).decode()}
    database.run(MESSAGES.update(**values).where(MESSAGES.id == id))


def _erase_preferences(database: Database, whom: Whom, scrub: Callable[[str], str]) -> None:
    run = database.run
    for owner in _their_owners(database, whom):
        run(PREFERENCES.delete().where(PREFERENCES.owner == owner))
        run(ENTRIES.delete().where(ENTRIES.owner == owner))
    for (pattern,) in run(ENTRIES.select(ENTRIES.pattern).where(_may_name(ENTRIES.pattern, whom))):
        if scrub(pattern) != pattern:
            run(ENTRIES.delete().where(ENTRIES.pattern == pattern))
    run(CHANGES.delete().where(_is_theirs(whom, CHANGES.owner, CHANGES.domain)))
    for id, who, what in run(CHANGES.select(CHANGES.id, CHANGES.who, CHANGES.what)):
        new = {"who": ERASED if whom.covers(who) else scrub(who), "what": scrub(what)}
        if new != {"who": who, "what": what}:
            run(CHANGES.update(**new).where(CHANGES.id == id))
    if database.number(REVISION) is not None:
        mark_changed(database)

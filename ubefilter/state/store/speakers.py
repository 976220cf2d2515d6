"""In whose name a correction counts. Only the admin and the mail server speak for others."""

import grp
import hashlib
import os
import pwd
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

from msgspec import Struct

from ubefilter.config.site import Config
from ubefilter.mailboxes.owners import user_name
from ubefilter.message.mime import Message
from ubefilter.state.directory import file_version
from ubefilter.state.keyed_tables import SECRET_NAME, Secret, site_secret
from ubefilter.state.notes import read_note
from ubefilter.state.people import People
from ubefilter.state.sealed_ids import Deliveries, deliveries
from ubefilter.state.store.addresses import believed, read_people
from ubefilter.state.store.change import Change
from ubefilter.state.store.database import Database

USUAL_MAIL_ACCOUNT = "vmail"
"""It counts even where Dovecot could not be asked."""
MAIL_ACCOUNTS = "mail-accounts.json"
"""In the state directory: the uids under which Dovecot keeps mail, as `ubefilter dovecot` found."""


class MailAccounts(Struct, frozen=True):
    of_all: tuple[int, ...] = ()
    of_users: dict[str, int] = {}
    """By `user_digest`, where users have different accounts."""

    def covers(self, other: "MailAccounts") -> bool:
        users = {uid for user, uid in other.of_users.items() if self.of_users.get(user) != uid}
        return {*other.of_all, *users} <= set(self.of_all)


def user_digest(user: str) -> str:
    """So that the file names nobody, and an erase can leave it alone."""
    return hashlib.sha256(user_name(user).encode()).hexdigest()[:16]


class Speakers:
    def __init__(self, database: Database, config: Config) -> None:
        self._database, self._config = database, config

    @cached_property
    def _people(self) -> People:
        return read_people(self._database, self._config.policy.recipient_delimiter)

    @cached_property
    def _secret(self) -> Secret | None:
        state_dir = self._config.state_dir
        return site_secret(state_dir) if (state_dir / SECRET_NAME).exists() else None

    def deliveries(self, raw: bytes) -> Deliveries:
        return deliveries(self._secret, raw)

    def of(self, change: Change) -> str | None:
        """The mailbox, `@domain`, or "" for the site. None if its sender may not use that name."""
        uid = change.uid
        if uid is None or is_trusted(uid, change.user, self._config.state_dir):
            return change.user and self._mailbox(change.user, change.raw)
        login = login_of(uid)
        name = change.user or login
        mailbox = self._mailbox(name, change.raw)
        if mailbox != login and (folders := self._folders(mailbox)):
            return mailbox if any(_owner(each) == uid for each in folders) else None
        return mailbox if login in (name, mailbox) else None

    def _mailbox(self, name: str, raw: bytes) -> str:
        """A bare login that has no mailbox of its own means the one that got this message."""
        if "@" not in name and not self._folders(name):
            found, message = self.deliveries(raw), Message(raw)
            # No server has handled it, so it is a file of the admin's, who vouches for it.
            if not found and not message.values(b"received"):
                found = dict.fromkeys(message.addresses(b"to"), False)
            addresses = believed(self._database, found)
            name = next((each for each in addresses if each.partition("@")[0] == name), name)
        return self._people.mailbox(name)

    def _folders(self, mailbox: str) -> list[bytes]:
        query = "SELECT path FROM folders WHERE owner = ? ORDER BY length(path) LIMIT 3"
        return self._database.column(bytes, query, mailbox)


def is_trusted(uid: int, user: str, state_dir: Path) -> bool:
    """Whether it is the admin's account, or one under which Dovecot keeps this user's mail."""
    if uid in (0, state_dir.stat().st_uid):
        return True
    accounts = _accounts(state_dir / MAIL_ACCOUNTS, file_version(state_dir / MAIL_ACCOUNTS))
    return uid in (*accounts.of_all, accounts.of_users.get(user_digest(user))) or (
        login_of(uid) == USUAL_MAIL_ACCOUNT
    )


@lru_cache(1)
def _accounts(path: Path, _version: object) -> MailAccounts:
    return read_note(path, MailAccounts) or MailAccounts()


def login_of(uid: int) -> str:
    try:
        return user_name(pwd.getpwuid(uid).pw_name)
    except KeyError:
        return str(uid)


def is_member(uid: int, drop_folder: Path) -> bool:
    """Whether the system lists this account in the drop folder's group."""
    with suppress(KeyError, OSError):
        account, group = pwd.getpwuid(uid), drop_folder.stat().st_gid
        return account.pw_gid == group or account.pw_name in grp.getgrgid(group).gr_mem
    return False


def _owner(path: bytes) -> int | None:
    with suppress(OSError):
        return os.stat(path).st_uid  # noqa: PTH116
    return None

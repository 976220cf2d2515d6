"""Whose a mailbox is, as far as its path tells, and how users' names are spelt."""

import os
import re
import unicodedata
from itertools import chain
from pathlib import Path

from ubefilter.config.patterns import split_address

# What a home's mail folder is called. None of these is a person's name.
_MAIL_FOLDERS = frozenset({"maildir", ".maildir", "mail", "mails", "mdbox", "sdbox", "dbox"})
_NOT_USERS = _MAIL_FOLDERS | {"inbox", "ham", "spam", "junk", ".junk"}
_INBOXES = ("cur", "INBOX/cur", ".INBOX/cur", "mailboxes/INBOX")
_DOMAIN = re.compile(r"[^.@][^@]*\.(?:(?:[a-z]|[^ -~]){2,24}|xn--[a-z0-9-]+)", re.IGNORECASE)
_BETWEEN = re.compile(r"..?|[0-9a-f]{3}|users|homes")
_CREATED = re.compile(r"-\d{4}(?:\.\d\d){5}$")
"""iRedMail ends a mailbox's folder with the time at which it was made."""
_SPOOLS = frozenset({"/", "var", "spool", "srv"})


def user_name(text: str) -> str:
    """A login name or an address, in the one spelling under which it is stored."""
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode().strip())
    return "@".join(split_address(text)) if "@" in text else text.lower()


def owner_of(path: str, pattern: Path) -> str:
    """The user of a folder or mbox that was found through `pattern`, or "" if nothing tells.

    Users name their own folders, so the search for the mailbox goes from the top down.
    """
    parts, given = (Path(os.path.abspath(each)).parts for each in (path, pattern))  # noqa: PTH100
    stars = [at for at, part in enumerate(given[: len(parts)]) if "*" in part]
    # cPanel keeps its customers' domains inside their own Maildirs.
    top = next((at for at in stars if at + 1 in stars and _DOMAIN.fullmatch(parts[at])), 1)
    at = (
        _mailbox_root(parts, top)
        or _beside_mail_folder(parts, max(top, min(stars, default=len(given) - 1)))
        or max((at for at, part in enumerate(given[:-1]) if part == "*"), default=0)
    )
    while at:
        name, domain = parts[at].lower(), _domain_above(parts, at)
        # Inside a domain, anna.may is a login.
        has_domain = bool(domain) and (top == 1 or domain == parts[top])
        if name in _NOT_USERS or name.startswith("."):
            is_user = has_domain and at in stars and name.lstrip(".") != "maildir"
        elif min(stars, default=at) < at < len(given) and at not in stars:
            # What the pattern spells out after a user's star is the same for every user.
            is_user = has_domain and top == 1
        else:
            is_user = True
        if is_user:
            name = _CREATED.sub("", name)
            return user_name(f"{name}@{domain}" if domain and "@" not in name else name)
        at -= 1
    return ""


def _mailbox_root(parts: tuple[str, ...], top: int) -> int:
    for at in range(top, len(parts)):
        if any(os.path.isdir(Path(*parts[: at + 1], each)) for each in _INBOXES):  # noqa: PTH112
            return at
    return 0


def _beside_mail_folder(parts: tuple[str, ...], start: int) -> int:
    """Alice, in `/home/alice/mail/Junk`, `/var/mail/alice` and `/var/mail/vhosts/DOMAIN/alice`."""
    for at in chain(range(start, len(parts)), range(start - 1, 0, -1)):
        if parts[at].lower() in _MAIL_FOLDERS:
            if parts[at - 1] not in _SPOOLS:
                return at
            # A login may look like a domain, but its file in the spool has nothing below it.
            domains = range(at + 1, len(parts) - 1)[:2]
            user = 1 + min((x for x in domains if _DOMAIN.fullmatch(parts[x])), default=at)
            return user if user < len(parts) else 0
    return 0


def _domain_above(parts: tuple[str, ...], at: int) -> str:
    """Virtual users lie in DOMAIN/USER, or on a large host in DOMAIN/a/n/anna."""
    above = next((each for each in reversed(parts[:at]) if not _BETWEEN.fullmatch(each)), "")
    return above if _DOMAIN.fullmatch(above) else ""

"""Whose a mailbox is, as far as its path tells, and how users' names are spelt."""

import os
import re
import unicodedata
from collections.abc import Callable
from functools import cache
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
_HOMES = frozenset({"home", "homes", "users"})


def user_name(text: str) -> str:
    """A login name or an address, in the one spelling under which it is stored."""
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode().strip())
    return "@".join(split_address(text)) if "@" in text else text.lower()


def is_real_domain(name: str) -> bool:
    """Whether it ends in a top-level domain, as example.org does and anna.may does not."""
    return name.endswith(".example") or _suffix_test()(name)


@cache
def _suffix_test() -> Callable[[str], bool]:
    # The list is slow to load, and few names need it.
    from publicsuffixlist import PublicSuffixList

    test: Callable[[str], bool] = PublicSuffixList(accept_unknown=False).is_private
    return test


def owner_of(path: str, pattern: Path) -> str:
    """The user of a folder or mbox that was found through `pattern`, or "" if nothing tells.

    Users name their own folders, so the search for the mailbox goes from the top down.
    """
    parts, given = (Path(os.path.abspath(each)).parts for each in (path, pattern))  # noqa: PTH100
    stars = [at for at, part in enumerate(given[: len(parts)]) if "*" in part]
    top = next((at for at in stars if at + 1 in stars and _is_a_customers_domain(parts, at)), 1)
    root = _mailbox_root(parts, top)
    # The path may end in a user's own mail folder, or in one that holds everyone's.
    is_known = given[-2:-1] and (given[-2] in _SPOOLS or _is_a_home(given, len(given) - 2))
    at = (
        root
        or _beside_mail_folder(parts, min(stars, default=len(given) - bool(is_known)))
        or max((at for at, part in enumerate(given[:-1]) if part == "*"), default=0)
    )
    while at:
        name, above = parts[at].lower(), _domain_above(parts, at)
        is_in_domain = 0 < above == at - 1 and not _is_a_home(parts, above)
        if name.startswith(".") or name == "maildir":
            is_user = False
        elif name in _NOT_USERS:
            is_user = is_in_domain and at in stars and root > 0 and is_real_domain(parts[above])
        elif min(stars, default=at) < at < len(given) and at not in stars:
            # What the pattern spells out after a user's star is the same for every user.
            is_user = is_in_domain
        else:
            is_user = True
        if is_user:
            name = _CREATED.sub("", name)
            return user_name(f"{name}@{parts[above]}" if above and "@" not in name else name)
        at -= 1
    return ""


def _is_a_customers_domain(parts: tuple[str, ...], at: int) -> bool:
    """cPanel keeps them inside the Maildirs of system accounts, in ACCOUNT/mail/DOMAIN."""
    is_virtual = "@" in parts[at - 2] or _domain_above(parts, at - 2) > 0
    return parts[at - 1] == "mail" and not is_virtual and bool(_DOMAIN.fullmatch(parts[at]))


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
            # A login may look like a domain, but it is a file in the spool or holds an inbox.
            inboxes = (Path(*parts[: at + 2], each) for each in ("inbox", "INBOX"))
            is_login = any(map(os.path.isfile, inboxes))
            domains = () if is_login else range(at + 1, len(parts) - 1)[:2]
            user = 1 + min((x for x in domains if _DOMAIN.fullmatch(parts[x])), default=at)
            return user if user < len(parts) else 0
    return 0


def _domain_above(parts: tuple[str, ...], at: int) -> int:
    """Virtual users lie in DOMAIN/USER, or on a large host in DOMAIN/a/n/anna."""
    above = next((x for x in range(at - 1, 0, -1) if not _BETWEEN.fullmatch(parts[x])), 0)
    return above if _DOMAIN.fullmatch(parts[above]) else 0


def _is_a_home(parts: tuple[str, ...], at: int) -> bool:
    """In /home or inside a domain, even anna.may is a login."""
    return parts[at - 1] in _HOMES or _domain_above(parts, at) > 0

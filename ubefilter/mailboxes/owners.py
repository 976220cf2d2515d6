"""Whose a mailbox is, as far as its path tells, and how users' names are spelt."""

import os
import re
import unicodedata
from pathlib import Path

from ubefilter.config.patterns import split_address

# What a home's mail folder is called. None of these is a person's name.
_MAIL_FOLDERS = frozenset({"maildir", ".maildir", "mail", "mails", "mdbox", "sdbox", "dbox"})
_NOT_USERS = _MAIL_FOLDERS | {"inbox", "ham", "spam", "junk", ".junk"}
_DOMAIN = re.compile(r"[^.].*\.(?:[a-z]{2,24}|xn--[a-z0-9-]+)", re.IGNORECASE)
_SPOOLS = frozenset({"/", "var", "spool", "srv"})


def user_name(text: str) -> str:
    """A login name or an address, in the one spelling under which it is stored."""
    text = unicodedata.normalize("NFC", text.encode(errors="replace").decode().strip())
    return "@".join(split_address(text)) if "@" in text else text.lower()


def owner_of(path: str, pattern: Path) -> str:
    """The user of a folder or mbox that was found through `pattern`, or "" if nothing tells."""
    parts = Path(os.path.abspath(path)).parts  # noqa: PTH100
    at = _maildir_root(parts) or _beside_mail_folder(parts) or _starred(pattern)
    while at and parts[at].lower() in _NOT_USERS:
        at -= 1
    if not at:
        return ""
    # Virtual users lie in DOMAIN/USER.
    domain = parts[at - 1]
    is_virtual = "@" not in parts[at] and _DOMAIN.fullmatch(domain)
    return user_name(f"{parts[at]}@{domain}" if is_virtual else parts[at])


def _maildir_root(parts: tuple[str, ...]) -> int:
    """Dovecot may keep the inbox in a subfolder, beside the others."""
    for at in range(1, len(parts)):
        if any(Path(*parts[: at + 1], inbox).is_dir() for inbox in ("cur", "INBOX/cur")):
            return at
    return 0


def _beside_mail_folder(parts: tuple[str, ...]) -> int:
    """Alice, in `/home/alice/mail/Junk`, `/var/mail/alice` and `/var/mail/vhosts/DOMAIN/alice`."""
    for at in range(len(parts) - 1, 0, -1):
        if parts[at].lower() in _MAIL_FOLDERS:
            if parts[at - 1] not in _SPOOLS:
                return at - 1
            # A login may look like a domain, but its file in the spool has nothing below it.
            domains = range(at + 1, len(parts) - 1)[:2]
            at = next((each for each in domains if _DOMAIN.fullmatch(parts[each])), at)
            return at + 1 if at + 1 < len(parts) else 0
    return 0


def _starred(pattern: Path) -> int:
    parts = Path(os.path.abspath(pattern)).parts[:-1]  # noqa: PTH100
    return max((at for at, part in enumerate(parts) if part == "*"), default=0)

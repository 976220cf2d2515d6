"""What a folder's name says about the mail in it."""

import functools
import re
import tomllib
import unicodedata
from enum import StrEnum
from pathlib import Path

import msgspec
from msgspec import Struct

from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError

SPECIAL_USE = "special-use.json"
"""In the state directory: the folders that Dovecot marks, as `ubefilter dovecot` found them."""

_STORAGE_SUFFIX = re.compile(r"(?:\.(?:mbox|mbx|sbd))?(?:\.(?:gz|bz2|xz|zst))?$", re.IGNORECASE)
_DOTTED_PATH = re.compile(r"\.|inbox\.|\[(?:gmail|google mail)\]\.", re.IGNORECASE)
_MODIFIED_UTF7 = re.compile(r"&([A-Za-z0-9+,]*)-")
_YEAR = re.compile(r"(?:19|20)\d\d(?:\d\d)?$")


class Role(StrEnum):
    JUNK = "Junk"
    TRASH = "Trash"
    SENT = "Sent"
    DRAFTS = "Drafts"


class FolderNames(Struct, frozen=True):
    """The common names of the special folders, and a site's own, which outrank them."""

    added: tuple[tuple[str, Role], ...] = ()

    def roles(self, name: str) -> set[Role]:
        """Of a folder or mbox. In Maildir++, one name holds every level: `.INBOX.Junk`."""
        name = without_suffix(name)
        levels = name.split(".") if _DOTTED_PATH.match(name) else [name]
        known = _spellings(self.added)
        return {known[key][1] for key in map(_key, levels) if key in known}

    def called(self, role: Role) -> list[str]:
        return [name for name, its_role in _spellings(self.added).values() if its_role == role]


def folder_names(config: Config) -> FolderNames:
    training = config.training
    configured = {
        Role.JUNK: training.junk_folders,
        Role.TRASH: training.trash_folders,
        Role.SENT: training.sent_folders,
    }
    sources = (_special_use(config.state_dir / SPECIAL_USE), configured)
    return FolderNames(
        tuple((name, role) for each in sources for role, names in each.items() for name in names)
    )


def without_suffix(name: str) -> str:
    return _STORAGE_SUFFIX.sub("", name, count=1)


def _special_use(path: Path) -> dict[Role, tuple[str, ...]]:
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[Role, tuple[str, ...]])
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        # Whoever trains on mail of their own need not have a state directory.
        return {}
    except (ValueError, RecursionError) as error:
        raise UbefilterError(
            f"{path} is damaged. Delete it, and run `ubefilter dovecot`."
        ) from error


@functools.cache
def _spellings(added: tuple[tuple[str, Role], ...]) -> dict[str, tuple[str, Role]]:
    table = tomllib.loads(Path(__file__).with_name("folder_names.toml").read_text("utf-8"))
    names = [
        (name, Role(role))
        for role, languages in table.items()
        for listed in languages.values()
        for name in listed.split(", ")
    ]
    # Names are matched level by level, so of `INBOX/Rubbish` only the last level counts.
    names += [(_decoded(re.split(r"[./]", name.rstrip("./"))[-1]), role) for name, role in added]
    return {key: (name, role) for name, role in names if (key := _key(name))}


def _key(level: str) -> str:
    level = unicodedata.normalize("NFC", _decoded(level)).lower()
    return _YEAR.sub("", re.sub(r"[-_ ]", "", level))


def _decoded(level: str) -> str:
    """From IMAP's spelling of other scripts (RFC 3501, 5.1.3), which servers keep on disk."""
    return _MODIFIED_UTF7.sub(
        lambda shifted: f"+{shifted[1].replace(',', '/') or 'ACY'}-".encode().decode(
            "utf-7", "replace"
        ),
        level,
    )

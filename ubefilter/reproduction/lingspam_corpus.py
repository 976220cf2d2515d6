"""Reading Ling-Spam (Androutsopoulos et al., 2000) as published."""

from dataclasses import dataclass
from pathlib import Path

from ubefilter.errors import UbefilterError

PARTS = range(1, 11)
VERSION = "lemm_stop"


@dataclass(frozen=True, slots=True)
class LingSpamMessage:
    text: str
    """A subject line, a blank line and the body."""
    is_spam: bool
    part: int
    """Which of the corpus's ten folds it belongs to, from 1."""


def read_lingspam(path: Path) -> list[LingSpamMessage]:
    """Every message, by part and then by name. `path` is lingspam_public or a version in it."""
    folder = _find_parts(path)
    messages = []
    for part in PARTS:
        files = sorted((folder / f"part{part}").glob("[!.]*.txt"))
        if not files:
            raise UbefilterError(
                f"{folder / f'part{part}'} is missing or holds no .txt messages. "
                "Unpack the whole of Ling-Spam again."
            )
        messages += [
            LingSpamMessage(file.read_text("latin-1"), file.name.startswith("spmsg"), part)
            for file in files
        ]
    return messages


def _find_parts(path: Path) -> Path:
    if not path.exists():
        raise UbefilterError(f"{path} does not exist. Name the folder lingspam_public.")
    if not path.is_dir():
        raise UbefilterError(f"{path} is a file. Unpack Ling-Spam, and name its folder.")
    for folder in (path / "lingspam_public" / VERSION, path / VERSION, path):
        if any((folder / f"part{part}").is_dir() for part in PARTS):
            return folder
    raise UbefilterError(
        f"{path} holds neither {VERSION} nor part1 to part10. Name the folder lingspam_public."
    )

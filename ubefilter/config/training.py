"""[training]: the mail that `train` and `retrain` read, and how."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any

from ubefilter.config.section import Section

_AGE = re.compile(r"([0-9]{1,5}) *(d|days?|w|weeks?|m|months?|y|years?)")
_DAYS = {"d": 1, "w": 7, "m": 30.4375, "y": 365.25}


class TrainingSettings(Section, frozen=True):
    ham: tuple[Path, ...] = ()
    """Mailboxes of good mail."""
    spam: tuple[Path, ...] = ()
    """Mailboxes of spam."""
    recipe: Path | None = None
    """What to compare; unset, the default recipe."""
    jobs: int | None = None
    """Processes to train with; unset, one for each core."""
    scheduler: str | None = None
    """A Dask scheduler to run the comparison on."""
    exclude: tuple[str, ...] = ()
    """Folders and files to leave out, by name or by path; `*` stands for any part of a name."""
    since: Any = None
    """Leave out mail from before this date, or of this age ("2y") beside the newest mail."""
    max_ham: int = 10_000
    """The most good messages to train on."""
    max_spam: int = 10_000
    """The most spam to train on."""
    junk_folders: tuple[str, ...] = ()
    """More names of Junk folders."""
    trash_folders: tuple[str, ...] = ()
    """More names of Trash folders."""
    sent_folders: tuple[str, ...] = ()
    """More names of Sent folders."""

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= 1024:
            raise ValueError(f"the number of jobs must be from 1 to 1024, not {self.jobs}.")
        if self.scheduler is not None and not self.scheduler.strip():
            raise ValueError("the scheduler's address is empty. Write tcp://HOST:PORT.")
        for name, cap in (("max_ham", self.max_ham), ("max_spam", self.max_spam)):
            if not 50 <= cap <= 1_000_000_000:
                raise ValueError(f"{name} must be from 50 to 1,000,000,000, not {cap}.")
        if not all(pattern.strip("/ ") for pattern in self.exclude):
            raise ValueError("an entry of exclude is empty. Write a folder's name or path.")
        self.earliest(0)

    def earliest(self, newest: float) -> float | None:
        """The Unix time that `since` stands for, if the newest mail arrived at `newest`."""
        if self.since is None:
            return None
        # TOML has dates of its own, which msgspec cannot put in one type with text.
        text = self.since.isoformat() if isinstance(self.since, date) else self.since
        if isinstance(text, str):
            if age := _AGE.fullmatch(text.strip().lower()):
                return newest - int(age[1]) * _DAYS[age[2][0]] * 86400
            with suppress(ValueError):
                when = datetime.fromisoformat(text.strip())
                return when.replace(tzinfo=when.tzinfo or UTC).timestamp()
        raise ValueError(
            'since must be a date such as "2024-01-31", or an age such as "90d", "6m" or "2y", '
            f"not {self.since!r}."
        )

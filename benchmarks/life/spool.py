"""A site's Maildirs and its configuration."""

import contextlib
import io
import json
import time
from email.utils import formatdate
from itertools import count
from pathlib import Path

from benchmarks.life.users import USERS
from ubefilter.cli.main import main
from ubefilter.config.site import load_config
from ubefilter.errors import UbefilterError

WEEK = 7 * 86400


class Spool:
    def __init__(self, folder: Path, weeks: int) -> None:
        """Its first week began so many weeks ago."""
        self.folder, self.file = folder, folder / "ubefilter.toml"
        self._start, self._numbers = time.time() - (weeks + 1) * WEEK, count()
        for user in range(USERS):
            for is_junk in (False, True):
                for part in ("cur", "new", "tmp"):
                    (self._maildir(user, is_junk) / part).mkdir(parents=True)
        self.file.write_text(
            'state_dir = "state"\n[training]\n'
            'ham = ["example.org/*/Maildir"]\nspam = ["example.org/*/Maildir/.Junk"]\n'
        )
        self.config = load_config(self.file)

    def store(self, raw: bytes, user: int, is_junk: bool, week: float) -> Path:
        """As a mail server stores it, and marked as read."""
        when = int(self._start + week * WEEK)
        path = self._maildir(user, is_junk) / "cur" / f"{when}.M{next(self._numbers)}.mx:2,S"
        path.write_bytes(f"Received: by mx.example.org; {formatdate(when)}\n".encode() + raw)
        return path

    def retrain(self, *flags: str | Path) -> dict[str, str]:
        """In this process, so that the learners are compiled only once."""
        out, err = io.StringIO(), io.StringIO()
        with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
            main(["retrain", "--json", "--config", str(self.file), *map(str, flags)])
        if not out.getvalue():
            raise UbefilterError(f"`ubefilter retrain` failed:\n{err.getvalue()[-2000:]}")
        return dict(json.loads(out.getvalue()))

    def _maildir(self, user: int, is_junk: bool) -> Path:
        return self.folder / f"example.org/user{user}/Maildir" / (".Junk" if is_junk else "")


def address(user: int) -> str:
    return f"user{user}@example.org"

"""What another account may do with a file. Only root can ask on behalf of others."""

import os
import pwd
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from ubefilter.config.site import Config

SERVICE_USER = "ubefilter"

_NOBODY = 65534


@dataclass(frozen=True, slots=True)
class Account:
    name: str
    uid: int
    groups: tuple[int, ...]
    """The primary one first."""

    @classmethod
    def find(cls, user: str | int) -> Self | None:
        try:
            entry = pwd.getpwnam(user) if isinstance(user, str) else pwd.getpwuid(user)
        except KeyError:
            return None
        groups = os.getgrouplist(entry.pw_name, entry.pw_gid)
        return cls(entry.pw_name, entry.pw_uid, (entry.pw_gid, *groups))

    @classmethod
    def stranger(cls, *groups: int) -> Self:
        """A user who owns nothing, and is in these groups only."""
        return cls("nobody", _NOBODY, (_NOBODY, *groups))

    @property
    def can_be_tried(self) -> bool:
        return os.geteuid() in (0, self.uid)

    def obstacle(
        self, path: Path, right: Literal["r", "w"], start: Path = Path("/")
    ) -> Path | None:
        """The first folder after `start` that keeps this account from `path`, or `path` itself."""
        path = path.resolve()
        start = start.resolve() if path.is_relative_to(start.resolve()) else Path("/")
        way = path.relative_to(start)
        if self._may(right, way, start):
            return None
        closed = (up for up in reversed(way.parents) if not self._may("x", up, start))
        return start / next(closed, way)

    def _may(self, right: str, path: Path, start: Path) -> bool:
        # The kernel's own answer, which takes in access control lists.
        is_other = self.uid != os.geteuid()
        trial = subprocess.run(
            ["test", f"-{right}", f"./{path}"],
            cwd=start,
            env={"PATH": os.defpath},
            user=self.uid if is_other else None,
            group=self.groups[0] if is_other else None,
            extra_groups=self.groups if is_other else None,
        )
        return trial.returncode == 0


def service_account(config: Config) -> Account | None:
    """The account of the systemd units; with another state directory, that directory's owner."""
    if config.state_dir == Config().state_dir and (account := Account.find(SERVICE_USER)):
        return account
    try:
        return Account.find(config.state_dir.stat().st_uid)
    except OSError:
        return None

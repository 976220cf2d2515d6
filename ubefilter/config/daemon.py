"""[daemon]: the supervisor of every daemon."""

import re

from ubefilter.config.limits import Positive
from ubefilter.config.section import Section

MAX_WORKERS = 256


class DaemonSettings(Section, frozen=True):
    workers: int = 1
    """Processes that filter mail. Each can keep one core busy."""
    socket_mode: str | None = None
    """A Unix socket's permissions; unset, "0660" with `socket_group` and "0666" without."""
    socket_group: str | None = None
    """A Unix socket's group, by name or number."""
    stop_seconds: Positive = 30
    """How long the transactions in flight may take after SIGTERM."""

    def __post_init__(self) -> None:
        if not 1 <= self.workers <= MAX_WORKERS:
            raise ValueError(f"workers must be from 1 to {MAX_WORKERS}, not {self.workers}.")
        if self.socket_mode is not None and not re.fullmatch("0?[0-7]{3}", self.socket_mode):
            raise ValueError(
                f'the socket mode must be octal, like "0660", not {self.socket_mode!r}.'
            )

    @property
    def mode(self) -> int:
        if self.socket_mode is not None:
            return int(self.socket_mode, 8)
        return 0o666 if self.socket_group is None else 0o660

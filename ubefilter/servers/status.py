"""What the supervisor knows about the running daemon."""

from dataclasses import dataclass

from ubefilter.servers.pool import Pool
from ubefilter.servers.spam_rate import SpamRateWatch


@dataclass(slots=True)
class Status:
    pool: Pool
    spam_rate: SpamRateWatch
    reloads: int = 0
    failed_reloads: int = 0
    reload_failed: bool = False
    """The last one did, so the files on disk are not what is being served."""

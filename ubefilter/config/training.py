"""[training]: the mail that `train` and `retrain` read, and how."""

from pathlib import Path

from ubefilter.config.section import Section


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

    def __post_init__(self) -> None:
        if self.jobs is not None and not 1 <= self.jobs <= 1024:
            raise ValueError(f"the number of jobs must be from 1 to 1024, not {self.jobs}.")
        if self.scheduler is not None and not self.scheduler.strip():
            raise ValueError("the scheduler's address is empty. Write tcp://HOST:PORT.")

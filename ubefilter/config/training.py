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

"""How the latest retraining run ended, for `doctor` and the metrics. Anyone may read it."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

import msgspec

from ubefilter.config.site import Config
from ubefilter.files import drafted
from ubefilter.state.directory import open_owned

FILE = "last-run.json"
ERROR = "error"

Kind = Literal["quick", "full"]
T = TypeVar("T")


class LastRun(msgspec.Struct, frozen=True):
    finished: float
    kind: Kind
    reason: str
    """As in `retrain --json`, or ERROR."""
    text: str
    needs_admin: bool
    mark: int
    """The memory's mark, up to which the labels were dealt with."""
    full_finished: float | None = None
    """When a full run last ended with nothing for an admin to do."""
    full_problem: str | None = None
    """The text of the last full run, if that needed an admin. Quick runs do not clear it."""


def last_run(config: Config) -> LastRun | None:
    return read_note(config.state_dir / FILE, LastRun)


def note_run(
    config: Config, kind: Kind, reason: str, text: str, needs_admin: bool, mark: int | None = None
) -> None:
    """Without a mark, the earlier one stays."""
    now = time.time()
    before = last_run(config) or LastRun(now, kind, reason, text, needs_admin, 0)
    finished, problem = before.full_finished, before.full_problem
    if kind == "full":
        finished, problem = (finished, text) if needs_admin else (now, None)
    mark = before.mark if mark is None else mark
    run = LastRun(now, kind, reason, text, needs_admin, mark, finished, problem)
    write_note(config.state_dir / FILE, run, 0o644)


def read_note(path: Path, kind: type[T]) -> T | None:
    """None if it is missing or damaged: the next run writes it again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError, RecursionError):
        return None


def write_note(path: Path, note: msgspec.Struct, mode: int) -> None:
    """Only under the retraining lock. A note that cannot be written must not fail the run."""
    draft, content = path.with_name(f".{path.name}.tmp"), msgspec.json.encode(note)
    with suppress(OSError):
        draft.unlink(missing_ok=True)
        with drafted(draft, content, lambda name, flags: open_owned(name, flags, mode)):
            draft.replace(path)

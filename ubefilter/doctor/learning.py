"""Whether the site still learns: retraining may be paused, failing or behind."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress

from ubefilter.config.site import Config
from ubefilter.doctor.finding import Check, Finding
from ubefilter.state.last_run import LastRun, last_run
from ubefilter.state.store.database import STORE, connect_read_only
from ubefilter.state.store.drop import DROP_FOLDER, waiting
from ubefilter.state.store.records import Origin
from ubefilter.state.versions import ModelVersions

LEARNING = Check("learning")
LATE_SECONDS = 3600
"""A correction is learnt in seconds, and at the latest when the timer next starts a quick run."""
STALE_DAYS = 3

_TIMERS = "See `systemctl list-timers 'ubefilter-*'` and `journalctl -u 'ubefilter-retrain*'`."


def check_learning(config: Config) -> Iterator[Finding]:
    run = last_run(config)
    problems = list(_problems(config, run))
    yield from problems
    if run and not problems:
        yield LEARNING.ok(
            f"retraining last ran {_span(time.time() - run.finished)} ago ({run.reason})."
        )


def _problems(config: Config, run: LastRun | None) -> Iterator[Finding]:
    now = time.time()
    if run and (problem := run.text if run.needs_admin else run.full_problem):
        flag = " --quick" if run.needs_admin and run.kind == "quick" else ""
        cause, *hints = problem.split("\n")
        remedy = "\n".join([*hints, f"Fix that, and run `ubefilter retrain{flag}`."])
        yield LEARNING.failed(f"retraining is failing: {cause}", remedy)
    elif _is_paused(config):
        yield LEARNING.warning(
            "learning from corrections is paused, since a model was rolled back.",
            "To go on, run `ubefilter models activate` with the id of the active model.",
        )
    elif (waited := now - min(_unlearnt(config, run), default=now)) > LATE_SECONDS:
        yield LEARNING.warning(
            f"learning is behind: corrections have waited for {_span(waited)}.", _TIMERS
        )
    elif run and run.full_finished and now - run.full_finished > STALE_DAYS * 86400:
        yield LEARNING.warning(
            f"learning is behind: the last full run was {_span(now - run.full_finished)} ago.",
            _TIMERS,
        )


def _is_paused(config: Config) -> bool:
    with suppress(PermissionError):
        return ModelVersions(config).is_paused()
    return False


def _unlearnt(config: Config, run: LastRun | None) -> Iterator[float]:
    """The times of corrections that no run has dealt with, as far as this user may see them."""
    folder, store = config.state_dir / DROP_FOLDER, config.state_dir / STORE
    for name in waiting(folder) if os.access(folder, os.R_OK) else ():
        with suppress(FileNotFoundError):
            yield (folder / name).lstat().st_mtime
    # The check of the store reports its faults.
    with suppress(sqlite3.Error), connect_read_only(store) as database:
        yield from database.column(
            float,
            "SELECT max(learned) FROM messages JOIN corrections USING (identity)"
            " WHERE origin = ? AND changed > ? GROUP BY identity",
            int(Origin.CORRECTION),
            run.mark if run else 0,
        )


def _span(seconds: float) -> str:
    for unit, size in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} seconds"

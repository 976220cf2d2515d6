"""A comparison's folds and held-out scores on disk, so that a later run need not repeat its tasks.

That run may follow a kill or a finished run, and either way its mail differs a little. So messages
are known by key and not by row. One that has gone drops out of the folds, and a new one is in none,
which leaves every score a held-out one. The final fit is not kept: it learns all of the mail.
"""

import os
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from ubefilter.learners.base import Flags, Floats, Indices
from ubefilter.state.directory import open_owned
from ubefilter.state.notes import read_note, write_note
from ubefilter.trainer.corpus import Vectors
from ubefilter.trainer.folds import Fold
from ubefilter.trainer.timeline import Timeline

MAX_CHANGE = 0.1
"""The share of a class that may be new, or gone, before the comparison is made afresh."""

Keys = NDArray[np.uint64]
Folds = tuple[list[Fold], list[str]]
"""With the notes on them."""

_PLAN = "plan.json"


class _Plan(msgspec.Struct):
    """Each `bytes` holds keys."""

    settings: str
    started: float
    mail: bytes
    folds: list[tuple[bytes, bytes]]
    """What each trains on and tests."""
    notes: list[str]
    later_errors: bytes = b""


class _Result(msgspec.Struct):
    started: float
    """That of its plan."""
    fold: int
    tested: bytes
    scores: bytes
    """Compressed, one row for each variant."""


class Checkpoint:
    """`settings` names all that the scores depend on, other than the mail."""

    def __init__(self, folder: Path, settings: str, vectors: Vectors, read_only: bool) -> None:
        self._folder, self._settings, self._read_only = folder, settings, read_only
        # The last bit is the label, so a relabelled message counts as one gone and one new.
        self._keys: Keys = vectors.keys >> 1 << 1 | vectors.is_spam.astype(np.uint64)
        self._results: dict[str, tuple[int, Keys, Floats]] = {}
        self._plan = read_note(folder / _PLAN, _Plan)
        try:
            reason = self._plan and self._why_outdated(self._plan)
        except ValueError:
            reason = "the record of the last comparison is damaged"
        if reason:
            self.discard(reason)

    @property
    def is_new(self) -> Flags:
        """The messages that have come since the comparison began; none if it begins now."""
        return ~np.isin(self._keys, _decoded(self._plan.mail) if self._plan else self._keys)

    def add_later_errors(self, rows: Indices) -> Flags:
        """Note new messages that a model got wrong. Gives all that were noted for this plan."""
        if (plan := self._plan) is None:
            return np.zeros(len(self._keys), np.bool_)
        errors = np.union1d(_decoded(plan.later_errors), self._keys[rows])
        if errors.tobytes() != plan.later_errors:
            plan.later_errors = errors.tobytes()
            self._write(_PLAN, plan)
        return np.isin(self._keys, errors)

    def discard(self, reason: str) -> None:
        print(f"comparing the classifiers afresh: {reason}", file=sys.stderr)
        self._plan, self._results = None, {}

    def folds(self, timeline: Timeline, make: Callable[[], Folds]) -> Folds:
        """Those of the comparison that is kept, or else the new ones, which replace it."""
        if (plan := self._plan) is None:
            self._begin(*(made := make()))
            return made
        print(
            f"reusing {len(self._results)} finished tasks of the comparison begun on "
            f"{time.strftime('%Y-%m-%d', time.localtime(plan.started))}; "
            f"{self.is_new.sum():,} of the {len(self._keys):,} messages have come since",
            file=sys.stderr,
        )
        folds = [
            Fold(train, test, timeline.within).learning_only(timeline.learnt)
            for train, test in self._rows(plan)
        ]
        return folds, plan.notes

    def scores(self, task: str, fold: Fold) -> Floats | None:
        """Of the fold's test rows, one row for each variant. None if the task is still to do."""
        if task not in self._results:
            return None
        _, tested, scores = self._results.pop(task)
        order = tested.argsort()
        return scores.take(order[tested[order].searchsorted(self._keys[fold.test])], axis=1)

    def save(self, task: str, number: int, fold: Fold, scores: Floats) -> None:
        assert self._plan is not None
        tested, packed = self._keys[fold.test].tobytes(), zlib.compress(scores.tobytes(), 1)
        self._write(f"{task}.scores.json", _Result(self._plan.started, number, tested, packed))

    def _why_outdated(self, plan: _Plan) -> str | None:
        if plan.settings != self._settings:
            return "the settings or the version have changed"
        before = _decoded(plan.mail)
        new, gone = self._keys[self.is_new], np.setdiff1d(before, self._keys)
        if (np.maximum(_by_class(new), _by_class(gone)) > MAX_CHANGE * _by_class(before)).any():
            return f"over {MAX_CHANGE:.0%} of the ham or of the spam has changed"
        self._load_results(plan)
        for sides, rows in zip(plan.folds, self._rows(plan), strict=True):
            for keys, left in zip(sides, rows, strict=True):
                if (2 * _by_class(self._keys[left]) < _by_class(_decoded(keys))).any():
                    return "much of the mail in one fold has gone"
        return None

    def _load_results(self, plan: _Plan) -> None:
        for path in self._folder.glob("*.scores.json"):
            if (result := read_note(path, _Result)) and result.started == plan.started:
                # A damaged one is only a task to do again.
                with suppress(ValueError, zlib.error):
                    tested = _decoded(result.tested)
                    scores = np.frombuffer(zlib.decompress(result.scores)).reshape(-1, len(tested))
                    self._results[path.name.split(".")[0]] = (result.fold, tested, scores)

    def _rows(self, plan: _Plan) -> list[tuple[Indices, Indices]]:
        """Each fold's training and test rows."""
        rows = []
        for number, sides in enumerate(plan.folds):
            train, test = (np.isin(self._keys, _decoded(keys)) for keys in sides)
            # A message that was away while a task ran has no score from it.
            for fold, tested, _ in self._results.values():
                if fold == number:
                    test &= np.isin(self._keys, tested)
            rows.append((np.flatnonzero(train), np.flatnonzero(test)))
        return rows

    def _begin(self, folds: Sequence[Fold], notes: list[str]) -> None:
        keys = self._keys
        sides = [(keys[fold.train].tobytes(), keys[fold.test].tobytes()) for fold in folds]
        self._plan = _Plan(self._settings, time.time(), keys.tobytes(), sides, notes)
        if self._read_only:
            return
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            os.close(open_owned(self._folder, os.O_RDONLY | os.O_DIRECTORY, 0o700))
            for path in self._folder.glob("*.json*"):
                path.unlink()
        except OSError as error:
            print(
                f"warning: cannot keep the comparison in {self._folder}: {error.strerror}.",
                file=sys.stderr,
            )
            self._read_only = True
        self._write(_PLAN, self._plan)

    def _write(self, name: str, note: msgspec.Struct) -> None:
        # Root must not follow a link that the service's user has put in the folder's place.
        if not self._read_only and not self._folder.is_symlink():
            write_note(self._folder / name, note, 0o600)


def _decoded(keys: bytes) -> Keys:
    return np.frombuffer(keys, np.uint64)


def _by_class(keys: Keys) -> Indices:
    return np.bincount((keys & 1).astype(np.intp), minlength=2)

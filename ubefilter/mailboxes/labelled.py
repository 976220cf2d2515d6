"""The mail to train or evaluate on: each distinct message once, under one label."""

import glob
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.arrival import arrival
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.roles import Role, folder_roles
from ubefilter.mailboxes.storage import StoredMessage, read_path
from ubefilter.mailboxes.tally import Tally, printable

MAX_CONFLICTS_LISTED = 20

_LABELS = {False: "ham", True: "spam"}


@dataclass(frozen=True, slots=True)
class Correction:
    """A label that a person gave one message. It outranks the label of any folder."""

    identity: bytes
    raw: bytes
    is_spam: bool
    learned: float


@dataclass(frozen=True, slots=True)
class LabelledMessage:
    source: str
    raw: bytes
    is_spam: bool
    identity: bytes
    corrected: bool
    arrived: float | None


class LabelledPaths:
    """The paths named as ham and as spam, and which of the mail inside them each one labels."""

    def __init__(self, ham: Iterable[Path], spam: Iterable[Path]) -> None:
        self._named: dict[str, tuple[Path, bool]] = {}
        for is_spam, paths in ((False, ham), (True, spam)):
            for pattern in paths:
                for path in _matches(pattern):
                    self._add(path, is_spam)
        # Longest first, so that a subfolder goes to the nearest folder that is named.
        for real in sorted(self._named, key=len, reverse=True):
            self._add_subfolders(Path(real), self._named[real][1])

    def paths(self, is_spam: bool) -> list[Path]:
        return [path for path, label in self._named.values() if label == is_spam]

    def read(self, path: Path, is_spam: bool, tally: Tally) -> Iterator[StoredMessage]:
        def exclude(inner: str) -> bool:
            if os.path.realpath(inner) in self._named:
                return True
            reason = _unlabelled(inner.rpartition(os.sep)[2], is_spam)
            if reason:
                tally.note(f"skipped, {reason}", inner)
            return bool(reason)

        for message in read_path(path, tally, exclude):
            if message.raw and not message.raw.isspace():
                yield message
            else:
                tally.note("skipped, empty file", message.source)

    def _add(self, path: Path, is_spam: bool) -> None:
        try:
            path.stat()
        except OSError as error:
            raise UbefilterError(
                f"cannot read the {_LABELS[is_spam]} in {path}: {error.strerror}."
            ) from error
        if self._named.setdefault(os.path.realpath(path), (path, is_spam))[1] != is_spam:
            raise UbefilterError(f"{path} is named as both ham and spam. Name it once.")

    def _add_subfolders(self, folder: Path, is_spam: bool) -> None:
        """Maildir++ keeps the subfolder `.Junk.Old` beside `.Junk`, not inside it."""
        if not folder.name.startswith(".") or not os.path.exists(folder.parent / "cur"):  # noqa: PTH110
            return
        for sibling in sorted(folder.parent.glob(".*")):
            below = sibling.name.removeprefix(folder.name)
            is_below = below != sibling.name and below.startswith(".") and sibling.is_dir()
            if is_below and not _unlabelled(below, is_spam):
                self._named.setdefault(os.path.realpath(sibling), (sibling, is_spam))


def _matches(pattern: Path) -> list[Path]:
    """With `*`, one path names every user's Junk. One that matches nothing stays, to be refused."""
    if "*" not in str(pattern) or os.path.lexists(pattern):
        return [pattern]
    only_stars = "*".join(map(glob.escape, str(pattern).split("*")))
    return sorted(map(Path, glob.glob(only_stars))) or [pattern]  # noqa: PTH207


def _unlabelled(name: str, is_spam: bool) -> str | None:
    """Why a file or folder does not take the label of the path that it lies in."""
    if "T" in name.partition(":2,")[2]:
        return "marked as deleted"
    roles = folder_roles(name) - ({Role.JUNK} if is_spam else set())
    return f"{min(roles)} folder that was not named" if roles else None


class LabelledMail:
    """Iterate for the ham, the spam, and then corrected messages that no folder holds."""

    def __init__(
        self,
        ham_paths: Sequence[Path],
        spam_paths: Sequence[Path],
        corrections: Iterable[Correction] = (),
    ) -> None:
        self._paths = LabelledPaths(ham_paths, spam_paths)
        # They are read twice, so that only their labels need stay in memory.
        self._corrections = list(corrections) if isinstance(corrections, Iterator) else corrections
        self._piped: dict[Path, list[StoredMessage]] = {}
        self._reset()

    def _reset(self) -> None:
        self._tally = Tally()
        self._read: Counter[Path] = Counter()
        self._kept: Counter[bool] = Counter()
        self._corrected = 0
        self._conflicts: dict[bytes, tuple[str, str]] = {}

    def __iter__(self) -> Iterator[LabelledMessage]:
        self._reset()
        for message in self._distinct():
            self._kept[message.is_spam] += 1
            self._corrected += message.corrected
            yield message

    def _distinct(self) -> Iterator[LabelledMessage]:
        by_age = sorted((c.learned, c.identity, c.is_spam) for c in self._corrections)
        corrected = {key: is_spam for _, key, is_spam in by_age}
        # A first pass over the spam finds the conflicts without holding any mail.
        in_spam = {identity(m.raw): m.source for _, m in self._messages(True, Tally())}
        seen: set[bytes] = set()
        for is_spam in (False, True):
            for path, message in self._messages(is_spam, self._tally):
                self._read[path] += 1
                key = identity(message.raw)
                if key in self._conflicts:
                    continue
                if key in seen:
                    self._tally.note("duplicates, counted once", message.source)
                elif not is_spam and key in in_spam and key not in corrected:
                    self._conflicts[key] = (message.source, in_spam[key])
                else:
                    seen.add(key)
                    label, when = corrected.get(key, is_spam), arrival(message)
                    yield LabelledMessage(
                        message.source, message.raw, label, key, key in corrected, when
                    )
        for correction in self._corrections:
            key = correction.identity
            if key in corrected and key not in seen:
                seen.add(key)
                message = StoredMessage(f"correction:{key.hex()[:12]}", correction.raw)
                when = arrival(message)
                yield LabelledMessage(message.source, message.raw, corrected[key], key, True, when)

    def _messages(self, is_spam: bool, tally: Tally) -> Iterator[tuple[Path, StoredMessage]]:
        for path in self._paths.paths(is_spam):
            messages: Iterable[StoredMessage] = self._paths.read(path, is_spam, tally)
            if path.is_fifo():
                # A pipe can be read only once.
                if path not in self._piped:
                    self._piped[path] = list(messages)
                messages = self._piped[path]
            for message in messages:
                yield path, message

    def summary(self) -> list[str]:
        """What the last iteration read, skipped and left out."""
        lines = [
            f"{_LABELS[is_spam]}: read {_messages(self._read[path])} from {printable(str(path))}"
            for is_spam in (False, True)
            for path in self._paths.paths(is_spam)
        ]
        lines += self._tally.lines()
        if self._conflicts:
            lines.append(f"left out, labelled both ham and spam: {len(self._conflicts):,}")
            listed = list(self._conflicts.values())[:MAX_CONFLICTS_LISTED]
            lines += [f"  {printable(ham)} is also {printable(spam)}" for ham, spam in listed]
            if len(self._conflicts) > len(listed):
                lines.append(f"  and {len(self._conflicts) - len(listed):,} more")
        if self._corrected:
            lines.append(f"labelled by corrections: {self._corrected:,}")
        return [*lines, f"using {self._kept[False]:,} ham and {self._kept[True]:,} spam"]

    def require(self, minimum: int, purpose: str) -> None:
        """Refuse if the last iteration gave too few of a class for `purpose` ("training")."""
        for is_spam, label in _LABELS.items():
            if self._kept[is_spam] >= minimum:
                continue
            paths, kept = self._paths.paths(is_spam), self._kept[is_spam]
            needs = f"{purpose} needs at least {minimum:,} {label}"
            if not paths:
                raise UbefilterError(
                    f"no {label} folder is named; {needs}.\nName one with --{label}."
                )
            holds = f"{', '.join(map(str, paths))} {'holds' if len(paths) == 1 else 'hold'}"
            read = sum(self._read[path] for path in paths)
            usable = (
                "" if read == kept else f", {kept:,} after duplicates, conflicts and corrections"
            )
            raise UbefilterError(
                f"{holds} {_messages(read)}{usable}; {needs}.\nAdd another folder with --{label}."
            )


def _messages(count: int) -> str:
    return f"{count:,} message{'' if count == 1 else 's'}"

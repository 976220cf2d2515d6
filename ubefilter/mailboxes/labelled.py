"""The mail to train or evaluate on: each distinct message once, under one label."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import msgspec

from ubefilter.config.site import Config
from ubefilter.config.training import TrainingSettings
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.arrival import arrival
from ubefilter.mailboxes.facts import header_facts
from ubefilter.mailboxes.folders import Exclusion, is_named_as_message
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.named import COMMON_NAMES, LABELS, LabelledPaths, NamedPath
from ubefilter.mailboxes.owners import owner_of
from ubefilter.mailboxes.roles import FolderNames, folder_names
from ubefilter.mailboxes.selection import is_since, newest_arrival, select, spam_rate
from ubefilter.mailboxes.storage import StoredMessage
from ubefilter.mailboxes.tally import Tally, printable

MAX_CONFLICTS_LISTED = 20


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


class _Surveyed(msgspec.Struct, gc=False):
    """What the first reading keeps of a message, which may be one of a million."""

    identity: bytes
    is_spam: bool
    arrived: float | None
    owner: str
    sender: int
    source: str
    is_deliberate: bool = False
    is_by_verdict: bool = False


class LabelledMail:
    """Iterate for the ham, the spam, and then corrected messages that no folder holds.

    With `choice`, only the mail that those settings choose for training.
    """

    def __init__(
        self,
        ham_paths: Sequence[Path],
        spam_paths: Sequence[Path],
        corrections: Iterable[Correction] = (),
        names: FolderNames = COMMON_NAMES,
        choice: TrainingSettings | None = None,
    ) -> None:
        self._paths = LabelledPaths(ham_paths, spam_paths, names, choice.exclude if choice else ())
        self._choice = choice
        # They are read twice, so that only their labels need stay in memory.
        self._corrections = list(corrections) if isinstance(corrections, Iterator) else corrections
        self._piped: dict[Path, list[StoredMessage]] = {}
        self._reset()

    def _reset(self) -> None:
        self._tally = Tally()
        self._read: Counter[tuple[bool, Path]] = Counter()
        self._kept: Counter[bool] = Counter()
        self._corrected = 0
        self._conflicts: dict[bytes, tuple[str, str]] = {}
        self._notes: list[str] = []
        self.spam_rate: float | None = None
        """That of all the mail, if the last iteration gave only a sample of it."""

    def __iter__(self) -> Iterator[LabelledMessage]:
        self._reset()
        for message in self._distinct():
            self._kept[message.is_spam] += 1
            self._corrected += message.corrected
            yield message

    def _distinct(self) -> Iterator[LabelledMessage]:
        by_age = sorted((c.learned, c.identity, c.is_spam) for c in self._corrections)
        corrected = {key: is_spam for _, key, is_spam in by_age}
        # A first reading finds the conflicts and makes the choice without holding any mail.
        wanted = {each.identity: each for each in self._choose(self._survey(corrected))}
        # A Maildir's file may be renamed meanwhile, but keeps the start of its name.
        files = {_lasting_name(each.source) for each in wanted.values()}
        unfiled = corrected.keys() - wanted.keys()

        def is_unwanted(path: str) -> bool:
            return is_named_as_message(path) and _lasting_name(path) not in files

        for _, message in self._messages(Tally(), is_unwanted):
            if met := wanted.pop(key := identity(message.raw), None):
                yield LabelledMessage(
                    message.source, message.raw, met.is_spam, key, key in corrected, met.arrived
                )
        for correction in self._corrections:
            if (key := correction.identity) in unfiled:
                unfiled.remove(key)
                message = StoredMessage(f"correction:{key.hex()[:12]}", correction.raw)
                when = arrival(message)
                yield LabelledMessage(message.source, message.raw, corrected[key], key, True, when)

    def _survey(self, corrected: dict[bytes, bool]) -> list[_Surveyed]:
        met: dict[bytes, _Surveyed] = {}
        owners: dict[str, str] = {}
        for named, message in self._messages(self._tally):
            self._read[named.is_spam, named.pattern] += 1
            key, source = identity(message.raw), message.source
            if key in self._conflicts:
                continue
            if (first := met.get(key)) is None:
                is_file = is_named_as_message(source) or os.path.isfile(source)  # noqa: PTH113
                folder = source.rpartition(os.sep if is_file else ":")[0]
                if folder not in owners:
                    owners[folder] = owner_of(folder, named.pattern)
                facts, label = header_facts(message), corrected.get(key, named.is_spam)
                met[key] = _Surveyed(
                    key,
                    label,
                    facts.arrived,
                    owners[folder],
                    facts.sender,
                    source,
                    key in corrected,
                )
            elif first.is_spam == named.is_spam or key in corrected:
                self._tally.note("duplicates, counted once", source)
            else:
                self._conflicts[key] = (met.pop(key).source, source)
        return list(met.values())

    def _choose(self, met: list[_Surveyed]) -> list[_Surveyed]:
        if self._choice is None:
            return met
        selection = select(met, self._choice)
        self._notes = selection.notes
        if selection.is_sample:
            earliest = self._choice.earliest(newest_arrival(each.arrived for each in met))
            met = [each for each in met if is_since(each.arrived, earliest)]
            self.spam_rate = spam_rate([m.arrived for m in met], [m.is_spam for m in met])
        return selection.chosen

    def _messages(
        self, tally: Tally, unwanted: Exclusion | None = None
    ) -> Iterator[tuple[NamedPath, StoredMessage]]:
        for named in (*self._paths.paths(False), *self._paths.paths(True)):
            messages: Iterable[StoredMessage] = self._paths.read(named, tally, unwanted=unwanted)
            if named.path.is_fifo():
                # A pipe can be read only once.
                if named.path not in self._piped:
                    self._piped[named.path] = list(messages)
                messages = self._piped[named.path]
            for message in messages:
                yield named, message

    def summary(self) -> list[str]:
        """What the last iteration read, skipped and left out."""
        lines = [
            f"{LABELS[is_spam]}: read {in_messages(self._read[is_spam, pattern])}"
            f" from {printable(str(pattern))}"
            for is_spam, patterns in self._paths.patterns.items()
            for pattern in patterns
        ]
        lines += self._tally.lines()
        lines += conflict_lines(len(self._conflicts), self._conflicts.values())
        lines += self._notes
        if self._corrected:
            lines.append(f"labelled by corrections: {self._corrected:,}")
        return [*lines, f"using {self._kept[False]:,} ham and {self._kept[True]:,} spam"]

    def require(self, minimum: int, purpose: str) -> None:
        """Refuse if the last iteration gave too few of a class for `purpose` ("training")."""
        for is_spam, label in LABELS.items():
            if self._kept[is_spam] >= minimum:
                continue
            paths, kept = self._paths.patterns[is_spam], self._kept[is_spam]
            needs = f"{purpose} needs at least {minimum:,} {label}"
            if not paths:
                raise UbefilterError(
                    f"no {label} folder is named; {needs}.\nName one with --{label}."
                )
            holds = f"{', '.join(map(str, paths))} {'holds' if len(paths) == 1 else 'hold'}"
            read = sum(self._read[is_spam, path] for path in paths)
            usable = "" if read == kept else f", {kept:,} after those that were left out"
            # The reason for a skip may hold the way out, as it does for encrypted mail.
            lines = [
                f"{holds} {in_messages(read)}{usable}; {needs}.",
                f"Add another folder with --{label}.",
                *self._tally.lines(),
                *self._notes,
            ]
            raise UbefilterError("\n".join(lines))


def training_mail(config: Config) -> LabelledMail:
    """The mail that the settings under [training] name and choose."""
    settings = config.training
    return LabelledMail(settings.ham, settings.spam, names=folder_names(config), choice=settings)


def conflict_lines(count: int, sources: Iterable[tuple[str, str]]) -> list[str]:
    if not count:
        return []
    listed = list(islice(sources, MAX_CONFLICTS_LISTED))
    lines = [f"left out, labelled both ham and spam: {count:,}"]
    lines += [f"  {printable(ham)} is also {printable(spam)}" for ham, spam in listed]
    return lines + [f"  and {count - len(listed):,} more"] * (count > len(listed))


def in_messages(count: int) -> str:
    return f"{count:,} message{'' if count == 1 else 's'}"


def _lasting_name(path: str) -> str:
    return path.rpartition(os.sep)[2].partition(":")[0]

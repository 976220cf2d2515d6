"""The paths that are named as ham and as spam, and which of the mail inside them each labels."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.folders import is_named_as_message
from ubefilter.mailboxes.labels import holds_both_classes, labelled, why_unlabelled
from ubefilter.mailboxes.roles import FolderNames, Role
from ubefilter.mailboxes.storage import StoredMessage, read_path
from ubefilter.mailboxes.tally import Tally, printable

LABELS = {False: "ham", True: "spam"}
COMMON_NAMES = FolderNames()

_SEARCH_DEPTH = 5
_SEARCH_WIDTH = 200
"""Folders of each depth in which to look for the layout that is there."""


@dataclass(frozen=True, slots=True)
class NamedPath:
    path: Path
    is_spam: bool
    pattern: Path
    """As the admin wrote it."""


class LabelledPaths:
    """With `await_junk`, a Junk folder that no user has yet is only noted."""

    def __init__(
        self,
        ham: Iterable[Path],
        spam: Iterable[Path],
        names: FolderNames = COMMON_NAMES,
        exclude: Iterable[str] = (),
        await_junk: bool = False,
    ) -> None:
        self.names = names
        self.patterns = {False: list(dict.fromkeys(ham)), True: list(dict.fromkeys(spam))}
        self.notes: list[str] = []
        self._exclusions = [_exclusion(pattern) for pattern in exclude]
        self._named: dict[tuple[str, bool], NamedPath] = {}
        for is_spam, patterns in self.patterns.items():
            for pattern in patterns:
                found = _matches(pattern)
                if not found:
                    self._missing(pattern, is_spam, await_junk)
                for path in found:
                    self._add(NamedPath(path, is_spam, pattern))
        self._real = {real for real, _ in self._named}
        # Longest first, so that a subfolder goes to the nearest folder that is named.
        for real, is_spam in sorted(self._named, key=lambda key: len(key[0]), reverse=True):
            self._add_subfolders(Path(real), self._named[real, is_spam])
        self._names_files = not all(map(os.path.isdir, self._real))

    def paths(self, is_spam: bool) -> list[NamedPath]:
        return [named for named in self._named.values() if named.is_spam == is_spam]

    def read(self, named: NamedPath, tally: Tally, unwrap: bool = True) -> Iterator[StoredMessage]:
        def exclude(inner: str) -> bool:
            return self.leaves_out(inner, tally) or self.is_unlabelled(inner, named.is_spam, tally)

        if not self.is_excluded(str(named.path), tally):
            messages = read_path(named.path, tally, exclude)
            yield from labelled(messages, named.is_spam, self.names, tally, unwrap)

    def leaves_out(self, inner: str, tally: Tally) -> bool:
        """Whether a path inside a named one is excluded, or is named itself."""
        may_be_named = self._names_files or not is_named_as_message(inner)
        if may_be_named and os.path.realpath(inner) in self._real:
            return True
        return self.is_excluded(inner, tally)

    def is_excluded(self, path: str, tally: Tally) -> bool:
        if any(each.search(os.path.abspath(path)) for each in self._exclusions):  # noqa: PTH100
            tally.note("skipped, excluded", path)
            return True
        return False

    def is_unlabelled(self, inner: str, is_spam: bool, tally: Tally) -> bool:
        if reason := why_unlabelled(inner.rpartition(os.sep)[2], is_spam, self.names):
            tally.note(f"skipped, {reason}", inner)
        return bool(reason)

    def _add(self, named: NamedPath) -> None:
        try:
            named.path.stat()
        except OSError as error:
            raise UbefilterError(
                f"cannot read the {LABELS[named.is_spam]} in {named.path}: {error.strerror}."
            ) from error
        real = os.path.realpath(named.path)
        if (real, not named.is_spam) in self._named and not holds_both_classes(named.path):
            raise UbefilterError(f"{named.path} is named as both ham and spam. Name it once.")
        self._named.setdefault((real, named.is_spam), named)

    def _add_subfolders(self, folder: Path, named: NamedPath) -> None:
        """Maildir++ keeps the subfolder `.Junk.Old` beside `.Junk`, not inside it."""
        if not folder.name.startswith(".") or not os.path.exists(folder.parent / "cur"):  # noqa: PTH110
            return
        for sibling in sorted(folder.parent.glob(f"{glob.escape(folder.name)}.*")):
            below, real = sibling.name.removeprefix(folder.name), os.path.realpath(sibling)
            is_free = sibling.is_dir() and real not in self._real
            if is_free and not why_unlabelled(below, named.is_spam, self.names):
                self._real.add(real)
                self._named[real, named.is_spam] = NamedPath(sibling, named.is_spam, named.pattern)

    def _missing(self, pattern: Path, is_spam: bool, await_junk: bool) -> None:
        is_message = is_named_as_message(str(pattern))
        layouts = [] if is_message else _layouts(pattern, is_spam, self.names)
        is_junk = is_spam and Role.JUNK in self.names.roles(pattern.name)
        is_elsewhere = layouts and not any(map(_matches, self.patterns[True]))
        if await_junk and is_junk and not is_elsewhere and _matches(pattern.parent):
            self.notes.append(f"spam: there is no {printable(str(pattern))} yet")
            return
        problem = f"cannot read the {LABELS[is_spam]} in {pattern}: No such file or directory."
        if layouts:
            listed = " or ".join(f'"{printable(each)}"' for each in layouts)
            problem += f"\nDid you mean {listed}?"
        elif not os.access(base := _existing_base(pattern), os.R_OK | os.X_OK):
            problem += f"\nThere is no permission to look in {base}."
        raise UbefilterError(problem)


def _matches(pattern: Path) -> list[Path]:
    """With `*`, one path names every user's Junk."""
    try:
        pattern.lstat()
    except OSError as error:
        if "*" in str(pattern):
            only_stars = "*".join(map(glob.escape, str(pattern).split("*")))
            return sorted(map(Path, glob.glob(only_stars)))  # noqa: PTH207
        if isinstance(error, FileNotFoundError):
            return []
    return [pattern]


def _exclusion(pattern: str) -> re.Pattern[str]:
    """It matches whole names anywhere in a path, and Maildir++ folders without their dot."""
    pattern = os.path.expanduser(pattern.strip()).removeprefix("./").rstrip("/")  # noqa: PTH111
    *above, last = (
        "[^/]*".join(map(re.escape, re.split(r"\*+", name))) for name in pattern.split("/")
    )
    start = "^" if pattern.startswith("/") else "/"
    undotted = last.removeprefix(r"\.")
    end = rf"(?:{last}(?:/|$)|\.(?:INBOX\.)?{undotted}(?:[./]|$))"
    return re.compile(start + "".join(f"{name}/" for name in above) + end, re.IGNORECASE)


def _existing_base(pattern: Path) -> Path:
    return next((parent for parent in pattern.parents if os.path.isdir(parent)), Path())  # noqa: PTH112


def _layouts(pattern: Path, is_spam: bool, names: FolderNames) -> list[str]:
    """Patterns for the Maildirs, or the Junk folders, that lie where `pattern` found none."""
    base = _existing_base(pattern)
    # Far above a mistyped path, whatever mail there is has nothing to do with it.
    if len(base.absolute().parts) < 3 and "*" not in pattern.parts[len(base.parts)]:
        return []
    found: list[tuple[str, ...]] = []
    level = [base]
    for _ in range(_SEARCH_DEPTH):
        children = [child for folder in level for child in _children(folder)]
        if is_spam:
            hits = {each for each in children if Role.JUNK in names.roles(each.name)}
            if pattern.name.startswith("."):
                # Among Maildirs, somebody's plain folder called junk is something else.
                hits = set(filter(_is_maildir, hits))
        else:
            hits = {each for each in children if _is_maildir(each) and not _is_maildir(each.parent)}
        found += sorted(each.relative_to(base).parts for each in hits)
        level = [each for each in children if each not in hits][:_SEARCH_WIDTH]
    return _generalised(base, found, "*" in str(pattern), is_spam)


def _is_maildir(folder: Path) -> bool:
    return os.path.isdir(folder / "cur")  # noqa: PTH112


def _children(folder: Path) -> list[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        listed = sorted(entry.name for entry in islice(entries, _SEARCH_WIDTH))
        return [folder / name for name in listed if name not in ("cur", "new", "tmp")]
    return []


def _generalised(
    base: Path, found: list[tuple[str, ...]], is_starred: bool, is_spam: bool
) -> list[str]:
    """The commonest shapes among these paths, with `*` where they differ."""
    shapes: dict[tuple[int, str], list[tuple[str, ...]]] = {}
    for parts in found:
        shapes.setdefault((len(parts), parts[-1] if is_spam else ""), []).append(parts)
    patterns: Counter[str] = Counter()
    for paths in shapes.values():
        levels = [names[0] if len(set(names)) == 1 else "*" for names in zip(*paths, strict=True)]
        # The few users that were found may share a name.
        if is_starred and "Maildir" in levels[1:]:
            levels[levels.index("Maildir", 1) - 1] = "*"
        elif is_starred and "*" not in levels and len(levels) > is_spam:
            levels[0] = "*"
        patterns[str(base.joinpath(*levels))] = len(paths)
    return [each for each, _ in patterns.most_common(3)]

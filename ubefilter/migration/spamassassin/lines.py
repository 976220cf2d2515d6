"""The lines that SpamAssassin 4 would act on, after comments, conditions and `include`."""

import re
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ubefilter.config.rule_conditions import parse_condition
from ubefilter.config.section import read_text
from ubefilter.config.spamassassin import canonical_setting
from ubefilter.errors import UbefilterError

MAX_INCLUDE_DEPTH = 20
MAX_SHOWN_CHARS = 200

_DEFAULT_PLUGINS = (
    "AskDNS AutoLearnThreshold Bayes BodyEval Check DKIM DMARC DNSEval FreeMail HashBL HeaderEval "
    "HTMLEval HTTPSMismatch ImageInfo MIMEEval MIMEHeader Pyzor Razor2 RelayEval ReplaceTags "
    "SpamCop SPF URIDetail URIDNSBL URIEval VBounce WelcomeListSubject WhiteListSubject WLBLEval"
).split()
_SECRET = re.compile("password|secret|token|key|dsn|sql")
_COMMENT = re.compile(r"(?<!\\)#.*")


class NotCarried(Exception):
    """The text says why a line has no counterpart in the new configuration."""


@dataclass(frozen=True, slots=True)
class Line:
    order: int
    path: Path
    number: int
    key: str
    value: str
    text: str

    @property
    def place(self) -> str:
        return f"{self.path}:{self.number}"

    @property
    def shown(self) -> str:
        """Without passwords, since others can read the new file."""
        if _SECRET.search(self.key):
            return f"{self.key} ..."
        text = " ".join(self.text.split())
        return text if len(text) <= MAX_SHOWN_CHARS else f"{text[:MAX_SHOWN_CHARS]}..."


class Notes:
    """What the admin must know about single lines."""

    def __init__(self) -> None:
        self.left_out: dict[Line, list[str]] = {}
        self.changed: dict[Line, list[str]] = {}
        self.inexact: dict[str, list[str]] = {}
        """For each way in which rules may match other mail than they did, their names."""

    def leave_out(self, line: Line, reason: object) -> None:
        self.left_out.setdefault(line, []).append(str(reason))

    def change(self, line: Line, how: str) -> None:
        if how not in (known := self.changed.setdefault(line, [])):
            known.append(how)


class Reader:
    def __init__(self, notes: Notes) -> None:
        self.files: list[Path] = []
        self._notes = notes
        self._seen: set[Path] = set()
        self._plugins = set(_DEFAULT_PLUGINS)
        self._count = 0

    def read(self, paths: Iterable[Path]) -> Iterator[Line]:
        """A folder stands for its `.cf` files, in the order of their names."""
        for path in paths:
            files = list(map(_plain_file, sorted(path.glob("*.cf")))) if path.is_dir() else [path]
            if not files:
                raise UbefilterError(f"{path} holds no .cf file. Name the files themselves.")
            for file in files:
                yield from self._read(file, _text(file), depth=0)

    def _read(self, path: Path, text: str, depth: int) -> Iterator[Line]:
        if path.resolve() in self._seen:
            return
        self._seen.add(path.resolve())
        self.files.append(path)
        # For each open `if`: its line, and whether this branch applies, which may be unknown.
        branches: list[tuple[Line, bool | None]] = []
        for line in self._lines(path, text):
            if line.key in ("if", "ifplugin"):
                branches.append((line, self._holds(line)))
            elif line.key in ("else", "endif"):
                if not branches:
                    self._notes.leave_out(line, "There is no `if` before it.")
                    continue
                opening, applies = branches.pop()
                if line.key == "else":
                    branches.append((opening, None if applies is None else not applies))
            elif barred := next((each for each in branches if not each[1]), None):
                why = "cannot be decided here" if barred[1] is None else "rules it out by default"
                self._notes.leave_out(line, f"The condition on line {barred[0].number} {why}.")
            elif "\ufffd" in line.value and line.key != "describe":
                self._notes.leave_out(line, "It is not UTF-8 text. Save the file as UTF-8.")
            elif line.key == "include":
                yield from self._include(line, depth)
            else:
                if line.key in ("loadplugin", "tryplugin") and line.value:
                    self._plugins.add(line.value.split()[0].rpartition("::")[2])
                yield line

    def _lines(self, path: Path, text: str) -> Iterator[Line]:
        for number, whole in enumerate(text.split("\n"), 1):
            if plain := _COMMENT.sub("", whole).strip():
                key, value = first_word(plain.replace("\\#", "#"))
                self._count += 1
                yield Line(self._count, path, number, canonical_setting(key), value, plain)

    def _include(self, line: Line, depth: int) -> Iterator[Line]:
        path = line.path.parent / line.value
        try:
            # A user must not be able to make root copy any file's lines into the result.
            if is_user_file(line.path) or depth == MAX_INCLUDE_DEPTH:
                raise UbefilterError("name that file on the command line, if you want it.")
            text = _text(_plain_file(path))
        except UbefilterError as error:
            self._notes.leave_out(line, f"The file was not read: {error}")
        else:
            yield from self._read(path, text, depth + 1)

    def _holds(self, line: Line) -> bool | None:
        def is_there(call: re.Match[str]) -> str:
            plugin = re.search(r"Plugin::(\w+)", call[1])
            is_ours = call[1].strip().startswith("Mail::SpamAssassin::")
            return str(int(plugin[1] in self._plugins if plugin else is_ours))

        text = f"plugin({line.value})" if line.key == "ifplugin" else line.value
        text = re.sub(r"\b(?:plugin|can|has) *\(([^()]*)\)", is_there, text)
        text = re.sub(r"\bversion\b", "4.000001", text.replace("perl_version", "5.036"))
        try:
            condition = parse_condition(text)
        except ValueError:
            return None
        return None if condition.names else bool(condition.value(()))


def is_user_file(path: Path) -> bool:
    return "user_prefs" in path.name


def first_word(text: str) -> tuple[str, str]:
    word, rest, *_ = [*text.split(maxsplit=1), "", ""]
    return word, rest


def _plain_file(path: Path) -> Path:
    """A pipe or a terminal would be waited for. Why a missing file is missing, reading says."""
    with suppress(OSError):
        if not stat.S_ISREG(path.stat().st_mode):
            raise UbefilterError(f"{path} is not a plain file.")
    return path


def _text(path: Path) -> str:
    """Old files have comments in Latin-1, which must not stop the rest from being read."""
    text = read_text(path, errors="replace")
    if "\0" in text:
        raise UbefilterError(f"{path} is not UTF-8 text. Save it as UTF-8.")
    return text

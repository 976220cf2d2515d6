"""Asking Dovecot about its folders, and filling in the settings and Sieve scripts for it."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.files import shipped
from ubefilter.mailboxes.roles import FolderNames, Role

VERSIONS = ("2.3", "2.4")
SETTINGS = "ubefilter.conf"
HOOK = "bin/ubefilter-learn"
SCRIPTS = ("junk.sieve", "learn.sieve")

_SOCKET_RELEASES = re.compile(r"2\.3\.(19|2\d)\b|2\.4\.[01]\b")
_SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
# Sieve cannot replace text, but it can join the pieces that a pattern finds.
_WORDS = "^" + "([^-_ ]*)[-_ ]*" * 6 + "(.*)$"
_LEVELS = "^" + "([^./]*[^./0-9])?[0-9]*[./]*" * 5 + "(.*)$"


@dataclass(frozen=True, slots=True)
class MarkedFolder:
    """A folder with a special-use mark (RFC 6154)."""

    role: Role
    name: str
    namespace: str = "inbox"
    prefix: str = ""


@dataclass(frozen=True, slots=True)
class Dovecot:
    version: str
    settings: dict[tuple[str, ...], str]
    """By the blocks that each stands in, and then its name."""
    can_use_socket: bool = False
    """Whether it is a release known to speak the protocol of sieve_pipe.py."""

    def marked_folders(self) -> Iterator[MarkedFolder]:
        for path, marks in self.settings.items():
            if len(path) == 3 and path[0].startswith("namespace ") and path[2] == "special_use":
                namespace, name = (_unquoted(block.partition(" ")[2]) for block in path[:2])
                prefix = self.settings.get((path[0], "prefix"), "")
                for role in Role:
                    if f"\\{role}".lower() in marks.lower().split():
                        yield MarkedFolder(role, name, namespace, prefix)

    def junk_folder(self) -> MarkedFolder:
        """Where spam is filed: the main namespace's marked folder, and `Junk` if several are."""
        main = next(
            (
                path[0]
                for path, value in self.settings.items()
                if path[0].startswith("namespace ") and (path[1:], value) == (("inbox",), "yes")
            ),
            "namespace inbox",
        )
        namespace, prefix = (
            _unquoted(main.partition(" ")[2]),
            self.settings.get((main, "prefix"), ""),
        )
        marked = [
            folder.name
            for folder in self.marked_folders()
            if (folder.role, folder.namespace) == (Role.JUNK, namespace)
        ]
        name = "Junk" if "Junk" in marked or not marked else marked[0]
        return MarkedFolder(Role.JUNK, name, namespace, prefix)

    def clashes(self, ours: str, folder: Path) -> list[str]:
        """The site's own settings that the text `ours` would override once it is included."""
        if any(str(folder) in value for value in self.settings.values()):
            return []
        return [
            f"{path[-1]} = {self.settings[path]}"
            for path, value in _settings(ours)
            if path[:-1] in ((), ("plugin",))
            and not set(self.settings.get(path, "").split()) <= set(value.split())
        ]


def ask_dovecot(config: Path | None) -> Dovecot:
    way_out = "To write the files without asking Dovecot, name its version with --for."
    if not (dovecot := _program("dovecot")):
        raise UbefilterError(f"Dovecot is not installed here.\n{way_out}")
    release = _run(dovecot, "--version")
    version = release[:3]
    if version not in VERSIONS:
        raise UbefilterError(f"Dovecot {version} is not supported; {' and '.join(VERSIONS)} are.")
    try:
        settings = _run(_program("doveconf"), *(("-c", str(config)) if config else ()), "-n")
    except UbefilterError as error:
        raise UbefilterError(f"{error}\n{way_out}") from error
    return Dovecot(version, dict(_settings(settings)), bool(_SOCKET_RELEASES.match(release)))


def files(
    dovecot: Dovecot,
    names: FolderNames,
    folder: Path,
    drop_folder: Path,
    socket_folder: Path | None,
) -> dict[str, str]:
    """The text of each file, by its path inside `folder`."""
    junk = dovecot.junk_folder()
    socket_setting = "# Corrections go through the script in that folder."
    if socket_folder and dovecot.can_use_socket:
        # Dovecot takes even an absolute path to start from its base_dir.
        base = os.path.realpath(dovecot.settings.get(("base_dir",), "/run/dovecot"))
        socket_setting = f"sieve_pipe_socket_dir = {os.path.relpath(socket_folder, base)}"
    values = {
        "SOCKET_SETTING": socket_setting,
        "FOLDER": str(folder),
        "DROP_FOLDER": shlex.quote(str(drop_folder)),
        "NAMESPACE": junk.namespace,
        "JUNK": _quoted(junk.name),
        "JUNK_IN_FULL": _quoted(junk.prefix + junk.name),
        "JUNK_NAMES": _sieve_list(names.called(Role.JUNK)),
        "TRASH_NAMES": _sieve_list(names.called(Role.TRASH)),
        "WORDS": _quoted(_WORDS),
        "LEVELS": _quoted(_LEVELS),
    }
    in_wheel = shipped("dovecot")
    templates = in_wheel if in_wheel.is_dir() else shipped("deploy") / "dovecot"
    sources = {name: name for name in (HOOK, *SCRIPTS)} | {SETTINGS: f"{dovecot.version}.conf"}
    return {
        name: re.sub(
            r"@([A-Z_]+)@", lambda found: values[found[1]], (templates / source).read_text("utf-8")
        )
        for name, source in sources.items()
    }


def compile_scripts(version: str, folder: Path) -> bool:
    """Mail users cannot save compiled scripts there. False if this Dovecot cannot compile them."""
    dovecot, sievec = _program("dovecot"), _program("sievec")
    if not (dovecot and sievec and _run(dovecot, "--version").startswith(version)):
        return False
    head = "dovecot_config_version = 2.4.0\ndovecot_storage_version = 2.4.0\n" * (version == "2.4")
    with tempfile.TemporaryDirectory() as scratch:
        config = Path(scratch, "dovecot.conf")
        config.write_text(f"{head}!include {folder / SETTINGS}\n", "utf-8")
        for script in SCRIPTS:
            _run(sievec, "-c", str(config), str(folder / script))
    return True


def _sieve_list(names: list[str]) -> str:
    """Sieve changes the case of ASCII alone, so other letters are listed in each usual case."""
    keys = {
        re.sub(rb"[-_ ]|[0-9]+$", b"", spelling.encode().lower()).decode()
        for name in names
        for spelling in (name, name.lower(), name.capitalize(), name.title(), name.upper())
    }
    return "[\n  " + ",\n  ".join(_quoted(f"/{key}/") for key in sorted(keys) if key) + "]"


def _settings(text: str) -> Iterator[tuple[tuple[str, ...], str]]:
    blocks: list[str] = []
    for line in map(str.strip, text.splitlines()):
        if setting := re.fullmatch(r"([\w/.-]+) =(.*)", line):
            yield (*blocks, setting[1]), _unquoted(setting[2].strip())
        elif line.endswith("{"):
            blocks.append(line[:-1].strip())
        elif line == "}":
            blocks.pop()


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text.startswith('"') else text


def _program(name: str) -> str:
    # An ordinary user's PATH lacks sbin.
    return shutil.which(name) or shutil.which(name, path=_SYSTEM_PATH) or ""


def _run(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    if done.returncode:
        raise UbefilterError(f"{Path(command[0]).name} failed: {done.stderr.strip()}")
    return done.stdout

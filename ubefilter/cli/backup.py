"""`ubefilter backup`: archive the configuration and the state directory while they are in use."""

import argparse
import os
import sqlite3
import sys
import tarfile
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ubefilter.config.site import SYSTEM_CONFIG, config_path, load_config
from ubefilter.errors import UbefilterError
from ubefilter.files import require_writable, sync_folder
from ubefilter.state.locks import promotion_lock
from ubefilter.state.store.database import BUSY_SECONDS
from ubefilter.state.store.drop import DROP_FOLDER
from ubefilter.state.versions import ModelVersions

_DATABASE = ".sqlite"
# What these hold is in the database's copy, which they would damage when they are restored.
_LOGS = tuple(f"{_DATABASE}-{each}" for each in ("journal", "wal", "shm"))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the tar file to write")


def run(args: argparse.Namespace) -> int:
    config, file, out = load_config(args.config), config_path(args.config), args.file.resolve()
    if not (state := config.state_dir.resolve()).is_dir():
        raise UbefilterError(f"there is no state directory at {state}, so nothing to back up.")
    # Only the system's file has a folder of its own, with the lists and the recipe.
    roots = [state, *([file.parent if file == SYSTEM_CONFIG else file] if file else [])]
    roots = [each.resolve() for each in roots]
    if inside := [each for each in roots if out.is_relative_to(each)]:
        raise UbefilterError(f"the backup is to hold {inside[0]}, so write it somewhere else.")
    require_writable(out)
    with TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as scratch:
        with (draft := Path(scratch, "draft")).open("xb") as stream:
            draft.chmod(0o600)
            with tarfile.open(fileobj=stream, mode="w") as archive:
                with promotion_lock(state, wait=True), ModelVersions(config).lock():
                    databases = [each for root in roots for each in _add_files(archive, root)]
                links = [Path("/", each.name) for each in archive.getmembers() if each.issym()]
                # Last, so that a correction that leaves the drop folder meanwhile is in the store.
                for path in databases:
                    _add_database(archive, path, Path(scratch, "copy"))
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(out)
    sync_folder(out.parent)
    print(f"Wrote {out}, with {' and '.join(map(str, roots))}.")
    print("It holds mail and secret keys, so keep it private.")
    for link in links:
        if not any(map(Path(os.path.realpath(link)).is_relative_to, roots)):
            print(f"warning: {link} is a link. Back up what it leads to yourself.", file=sys.stderr)
    if config.history.url:
        print("The history and users' preferences are in PostgreSQL. Back those up with pg_dump.")
    return 0


def _add_files(archive: tarfile.TarFile, path: Path) -> list[Path]:
    """Gives the databases, which are left for later."""
    with suppress(FileNotFoundError):
        if path.is_symlink():
            archive.add(path)
        elif path.is_dir():
            archive.add(path, recursive=False)
            # Mail users write in the drop folder, and only its plain files mean anything.
            if path.name == DROP_FOLDER:
                for child in sorted(path.iterdir()):
                    _add_file(archive, child)
                return []
            return [each for child in sorted(path.iterdir()) for each in _add_files(archive, child)]
        elif path.suffix == _DATABASE:
            return [path]
        elif not path.name.endswith(_LOGS):
            _add_file(archive, path)
    return []


def _add_file(archive: tarfile.TarFile, path: Path) -> None:
    def opener(name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK)

    if path.is_file() and not path.is_symlink():
        # The size must be that of the open file, since a newer one may take its name.
        with suppress(FileNotFoundError), open(path, "rb", opener=opener) as stream:
            archive.addfile(archive.gettarinfo(fileobj=stream), stream)


def _add_database(archive: tarfile.TarFile, path: Path, copy: Path) -> None:
    """A plain copy of a database that is being written can be damaged."""
    try:
        with (
            closing(sqlite3.connect(path, BUSY_SECONDS)) as live,
            closing(sqlite3.connect(copy)) as target,
        ):
            live.backup(target)
    except sqlite3.Error as error:
        raise UbefilterError(f"cannot copy {path}: {error}. No backup was written.") from error
    entry = archive.gettarinfo(path)
    entry.size = copy.stat().st_size
    with copy.open("rb") as stream:
        archive.addfile(entry, stream)
    copy.unlink()

"""The state directory: its owner, its room, the store and the drop folder."""

import os
import shlex
import shutil
import sqlite3
import stat
from collections.abc import Iterator
from pathlib import Path

from ubefilter.config.site import Config
from ubefilter.doctor.accounts import Account, service_account
from ubefilter.doctor.finding import Check, Finding
from ubefilter.state.store.database import STORE, connect_read_only
from ubefilter.state.store.drop import DROP_FOLDER
from ubefilter.state.store.schema import APPLICATION_ID, FORMAT, check_corrections

STATE = Check("state")
CORRECTIONS = Check("corrections")
LOW_SPACE_BYTES = 200 << 20


def check_state(config: Config) -> Iterator[Finding]:
    folder = config.state_dir
    if not folder.is_dir():
        yield STATE.warning(
            f"there is no folder {folder} for models and corrections.",
            "Run deploy/install, or make it for the service's user.",
        )
        return
    service = service_account(config)
    kept = [
        folder,
        folder / STORE,
        folder / f"{STORE}-journal",
        folder / DROP_FOLDER,
        folder / "models",
    ]
    kept += [*folder.glob(".*.lock"), *folder.glob("models/.lock")]
    foreign = [p for p in kept if service and p.exists() and p.stat().st_uid != service.uid]
    free = shutil.disk_usage(folder).free
    if service and foreign:
        yield STATE.failed(
            f"{foreign[0]} does not belong to the service's user, {service.name}.",
            f"Run: chown -R {service.name} {shlex.quote(str(folder))}",
        )
    elif free < LOW_SPACE_BYTES:
        yield STATE.warning(
            f"{folder} has only {free >> 20} MiB free.",
            "Make room, for instance with `ubefilter models prune`.",
        )
    else:
        yield STATE.ok(f"{folder} has {free >> 20:,} MiB free.")


def check_store(config: Config) -> Iterator[Finding]:
    path = (config.state_dir / STORE).absolute()
    if not path.exists():
        return
    if not os.access(path, os.R_OK):
        yield CORRECTIONS.skipped(f"no permission to read {path}.", "Run doctor as root.")
        return
    if path.stat().st_mode & 0o077:
        yield CORRECTIONS.failed(
            f"{path} holds users' mail, and is open to others than its owner.",
            f"Run: chmod 600 {shlex.quote(str(path))}",
        )
    try:
        yield _inspect_store(path)
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY):
            # Read-only, we cannot undo the half of a write that a killed `learn` left.
            yield CORRECTIONS.skipped(f"{path} is in mid-change.", "Try after the next retraining.")
        else:
            yield _damaged(path, str(error))


def _inspect_store(path: Path) -> Finding:
    with connect_read_only(path) as database:
        application, version = (
            database.number(f"PRAGMA {name}") for name in ("application_id", "user_version")
        )
        is_sound = database.column(str, "PRAGMA quick_check(1)") == ["ok"]
        if not is_sound or application not in (0, APPLICATION_ID):
            return _damaged(path, "it fails its checks")
        if version > FORMAT:
            return CORRECTIONS.failed(f"{path} has a newer format.", "Upgrade ubefilter.")
        if version:
            check_corrections(database)
        count = database.number("SELECT count(*) FROM corrections") if version else 0
    return CORRECTIONS.ok(f"the store is sound. Corrections in it: {count:,}.")


def _damaged(path: Path, cause: str) -> Finding:
    return CORRECTIONS.failed(
        f"{path} is damaged: {cause}.",
        "Restore it from a backup, or move it away to start an empty one.",
    )


def check_drop_folder(config: Config, config_file: Path | None) -> Iterator[Finding]:
    folder = config.state_dir / DROP_FOLDER
    if not folder.is_dir() or not os.access(folder, os.R_OK):
        return
    status = folder.stat()
    if stat.S_IMODE(status.st_mode) & 0o1777 != 0o1730:
        yield CORRECTIONS.failed(
            f"the drop folder has mode {stat.S_IMODE(status.st_mode):o}. Mail users must be able "
            "to write there, but not to see each other's mail.",
            f"Run: chmod 1730 {shlex.quote(str(folder))}",
        )
    elif (mail_user := Account.stranger(status.st_gid)).can_be_tried:
        closed = mail_user.obstacle(folder, "w")
        if closed := closed or (config_file and mail_user.obstacle(config_file, "r")):
            yield CORRECTIONS.failed(
                f"mail users are kept out by {closed}, so their corrections are not recorded.",
                f"Run: chmod o+{'x' if closed.is_dir() else 'r'} {shlex.quote(str(closed))}",
            )

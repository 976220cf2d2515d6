"""The moves that can be undone. It names no user and no folder, so erasing need not know of it."""

import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct, field

from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.files import drafted, sync_folder
from ubefilter.history.rows import time_of
from ubefilter.state.directory import make_state_dir, open_owned
from ubefilter.state.locks import locked

FOLDER = "pull-backs"
FILE = "moves.json"
PATIENCE_SECONDS = 60


class Move(Struct):
    cause: str
    """The id of the message that was pulled back, with which this one went."""
    id: str
    folder: str
    """The `folder_digest` of where it was."""
    is_undone: bool = False
    when: float = field(default_factory=time.time)


class Lesson(Struct):
    """What a pull-back taught."""

    cause: str
    id: str
    identity: bytes


class Journal(Struct):
    moves: dict[str, Move] = {}
    """By the `key` of the message and its user."""
    lessons: dict[str, Lesson] = {}
    """By the `key` of the cause and the teacher."""
    followed: dict[str, float] = {}
    """By a campaign's identity, the time up to which its copies have been looked for."""


def key(id: str, user: str) -> str:
    return hashlib.sha256(f"{id} {user}".encode(errors="replace")).hexdigest()[:24]


def read_journal(config: Config) -> Journal:
    path = config.state_dir / FOLDER / FILE
    try:
        return msgspec.json.decode(path.read_bytes(), type=Journal)
    except FileNotFoundError:
        return Journal()
    except ValueError as error:
        raise UbefilterError(
            f"{path} is damaged. Delete it; earlier pull-backs can then not be undone."
        ) from error


@contextmanager
def editing(config: Config) -> Iterator[tuple[Journal, Callable[[], None]]]:
    """The journal, locked, and a function that saves it."""
    make_state_dir(config.state_dir)
    (folder := config.state_dir / FOLDER).mkdir(0o700, exist_ok=True)
    with locked(
        open_owned(folder, os.O_RDONLY | os.O_DIRECTORY, 0o700), PATIENCE_SECONDS
    ) as is_ours:
        if not is_ours:
            raise UbefilterError("another pull-back is still moving mail. Try again in a while.")
        journal, oldest = read_journal(config), time.time() - config.history.days * 86400
        journal.moves = {k: x for k, x in journal.moves.items() if time_of(x.id) >= oldest}
        journal.lessons = {k: x for k, x in journal.lessons.items() if time_of(x.cause) >= oldest}
        yield journal, lambda: _save(journal, folder)


def _save(journal: Journal, folder: Path) -> None:
    (draft := folder / f".{FILE}").unlink(missing_ok=True)
    content = msgspec.json.encode(journal)
    with drafted(draft, content, lambda path, flags: open_owned(path, flags, 0o600)):
        draft.replace(folder / FILE)
    sync_folder(folder)

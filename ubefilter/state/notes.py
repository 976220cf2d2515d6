"""Small JSON files in the state directory, whose loss costs only repeated work."""

from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ubefilter.files import drafted
from ubefilter.state.directory import open_owned

T = TypeVar("T")


def read_note(path: Path, kind: type[T]) -> T | None:
    """None if it is missing or damaged: the next run writes it again."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, ValueError, RecursionError):
        return None


def write_note(path: Path, note: msgspec.Struct, mode: int) -> None:
    """Only under the retraining lock. A note that cannot be written must not fail the run."""
    draft, content = path.with_name(f".{path.name}.tmp"), msgspec.json.encode(note)
    with suppress(OSError):
        draft.unlink(missing_ok=True)
        with drafted(draft, content, lambda name, flags: open_owned(name, flags, mode)):
            draft.replace(path)

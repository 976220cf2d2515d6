"""Reading a TOML file into typed sections, with errors that name the key at fault."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ubefilter.errors import UbefilterError

MAX_FILE_BYTES = 16 * 1024 * 1024


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of keys. `__post_init__` refuses a bad value by raising ValueError."""


S = TypeVar("S", bound=Section)


def read_text(path: Path) -> str:
    """A text file that an admin wrote."""
    try:
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise UbefilterError(f"cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise UbefilterError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    if len(text) > MAX_FILE_BYTES:
        raise UbefilterError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB, the limit.")
    return text


def read_toml(path: Path, kind: type[S]) -> S:
    """The file as `kind`. A relative path in it starts from the file's own folder."""

    def to_path(wanted: type, value: Any) -> Path:
        if wanted is not Path or not isinstance(value, str) or not value:
            raise TypeError("Expected a path in quotes")
        return path.absolute().parent / Path(value).expanduser()

    try:
        return msgspec.convert(tomllib.loads(read_text(path)), kind, dec_hook=to_path)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UbefilterError(f"{path} is not valid TOML: {error}.") from error
    except msgspec.ValidationError as error:
        raise UbefilterError(f"{path}: {_reword(str(error), kind)}") from error


def _reword(problem: str, kind: type[Section]) -> str:
    problem, _, where = problem.partition(" - at `$.")
    where = where.rstrip("`")
    unknown = re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL)
    if not unknown:
        return f"{where}: {problem}" if where else problem
    key = f"{where}.{unknown[1]}" if where else unknown[1]
    known = _keys(msgspec.inspect.type_info(kind))
    misplaced = [name for name in known if name.endswith(f".{unknown[1]}")]
    close = misplaced or difflib.get_close_matches(key.lower(), known, n=1)
    return f"unknown key {key!r}." + (f" Did you mean {close[0]!r}?" if close else "")


def _keys(info: msgspec.inspect.Type, prefix: str = "") -> list[str]:
    if isinstance(info, msgspec.inspect.VarTupleType):
        return _keys(info.item_type, prefix)
    keys = []
    if isinstance(info, msgspec.inspect.StructType):
        for field in info.fields:
            name = prefix + field.encode_name
            keys += [name, *_keys(field.type, f"{name}.")]
    return keys

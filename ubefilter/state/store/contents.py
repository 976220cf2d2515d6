"""The bytes and the vectors of remembered messages. Each is parsed once for each schema."""

import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ubefilter.batches import in_batches
from ubefilter.config.limits import Limits
from ubefilter.errors import UbefilterError
from ubefilter.features.document import Document
from ubefilter.features.formats import SCHEMAS
from ubefilter.features.schema import Schema
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.vector import Vector, cache_key
from ubefilter.mailboxes.folders import list_folder
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.storage import read_path
from ubefilter.mailboxes.tally import Tally
from ubefilter.message.forwarded import reported_original
from ubefilter.message.mime import Message
from ubefilter.message.sketch import SKETCH_BYTES
from ubefilter.progress import Report, progress
from ubefilter.state.store.database import Database
from ubefilter.state.store.reading import Run

BATCH_MESSAGES = 200
BATCH_BYTES = 8 * 1024 * 1024
BATCHES_AT_ONCE = 8
MIN_RESEMBLANCE = 0.25


class Text(NamedTuple):
    identity: bytes
    raw: bytes


def source_of(database: Database, key: bytes) -> str:
    """Where an admin can look at it."""
    for path, place, _ in _places(database, key):
        return os.fsdecode(path + place)
    is_corrected = database.number("SELECT 1 FROM corrections WHERE identity = ?", key)
    return f"{'correction' if is_corrected else 'remembered'}:{key.hex()[:12]}"


def texts(database: Database, identities: Iterable[bytes]) -> Iterator[Text]:
    """Good mail that has left its folder since the last scan is missing.

    They come in the order given, but for those in mboxes and those that were renamed just now.
    """
    in_mbox: defaultdict[bytes, set[bytes]] = defaultdict(set)
    renamed: defaultdict[bytes, dict[bytes, bytes]] = defaultdict(dict)
    for key in identities:
        if raw := _corrected(database, key) or _in_own_file(database, key) or kept(database, key):
            yield Text(key, raw)
            continue
        for path, place, name in _places(database, key)[:1]:
            if place.startswith(b"/"):
                renamed[path][name] = key
            else:
                in_mbox[path].add(key)
    for path, wanted in in_mbox.items():
        yield from _search(os.fsdecode(path), wanted)
    for path, keys in renamed.items():
        # A client has changed its flags since the scan.
        with suppress(OSError):
            files = list_folder(os.fsdecode(path), Tally()).messages
            for name, key in keys.items():
                if file := files.get(os.fsdecode(name)):
                    yield from _search(file, {key})


def _places(database: Database, key: bytes) -> list[tuple[bytes, bytes, bytes]]:
    return database.rows(
        tuple[bytes, bytes, bytes],
        "SELECT path, place, name FROM copies JOIN folders ON folders.id = folder"
        " WHERE identity = ? AND gone IS NULL ORDER BY copies.id LIMIT 3",
        key,
    )


def _corrected(database: Database, key: bytes) -> bytes:
    found = database.column(bytes, "SELECT raw FROM corrections WHERE identity = ? LIMIT 1", key)
    return reported_original(found[0]) if found else b""


def _in_own_file(database: Database, key: bytes) -> bytes:
    for path, place, _ in _places(database, key):
        for text in _search(os.fsdecode(path + place), {key}) if place[:1] != b":" else ():
            return text.raw
    return b""


def kept(database: Database, key: bytes) -> bytes:
    found = database.column(bytes, "SELECT packed FROM texts WHERE identity = ?", key)
    try:
        return zlib.decompress(found[0]) if found else b""
    except zlib.error as error:
        raise sqlite3.DatabaseError(f"a kept spam cannot be read: {error}") from error


def _search(path: str, wanted: set[bytes]) -> Iterator[Text]:
    # A pipe that has taken the file's place would block.
    if not (file := Path(path)).is_file():
        return
    with suppress(UbefilterError):
        for message in read_path(file):
            if (key := identity(raw := reported_original(message.raw))) in wanted:
                wanted.remove(key)
                yield Text(key, raw)
            if not wanted:
                return


@dataclass(frozen=True, slots=True)
class VectorCache:
    database: Database
    features: FeatureSettings
    limits: Limits
    schema: Schema
    redacted: Callable[[bytes], bytes] = bytes

    def read(self, identities: list[bytes], run: Run) -> Iterator[tuple[bytes, str, Vector]]:
        """The identity, subject and vector of each that can still be read, in their order."""
        schema = cache_key(self.features, self.limits, self.schema)
        where = "FROM vectors WHERE identity = ? AND schema = ?"
        missing = [
            key for key in identities if not self.database.number(f"SELECT 1 {where}", key, schema)
        ]
        with progress("Parsing mail", "messages") as report:
            self._fill(missing, schema, run, report)
        for key in identities:
            query = f"SELECT subject, vector {where}"
            for subject, encoded in self.database.rows(tuple[str, bytes], query, key, schema):
                try:
                    vector = Vector.decode(encoded)
                except ValueError as error:
                    raise sqlite3.DatabaseError(f"a vector cannot be read: {error}") from error
                yield key, subject, vector

    def _fill(self, missing: list[bytes], schema: str, run: Run, report: Report) -> None:
        found = (Text(key, self.redacted(raw)) for key, raw in texts(self.database, missing))
        batches = in_batches(found, BATCH_BYTES, BATCH_MESSAGES)
        settings, done = (self.features, self.limits, self.schema.version), 0
        while tasks := [(batch, *settings) for batch in islice(batches, BATCHES_AT_ONCE)]:
            if done:
                report(done, len(missing))
            for parsed in run(_parse, tasks):
                done += len(parsed)
                with self.database.transaction():
                    # Not for a message that was forgotten or erased meanwhile.
                    self.database.run_each(
                        "INSERT OR IGNORE INTO vectors (identity, schema, sketch, subject, vector)"
                        " SELECT identity, ?, ?, ?, ? FROM messages WHERE identity = ?",
                        [(schema, *each) for each in parsed],
                    )


def _parse(
    batch: list[Text], features: FeatureSettings, limits: Limits, version: int
) -> list[tuple[bytes, str, bytes, bytes]]:
    parsed = []
    for key, raw in batch:
        document = Document(Message(raw, limits), features, SCHEMAS[version])
        subject = document.message.header(b"subject")[:200].encode(errors="replace").decode()
        parsed.append((document.message.sketch, subject, document.vector.encode(), key))
    return parsed


def nearest(database: Database, sketches: list[bytes], limit: int) -> list[bytes]:
    """The identities of the parsed mail whose text is most like one of these, nearest first."""
    query = "SELECT id, sketch FROM vectors WHERE length(sketch) = ?"
    rows = database.rows(tuple[int, bytes], query, SKETCH_BYTES)
    known = np.frombuffer(b"".join(each for _, each in rows), np.uint8).reshape(-1, SKETCH_BYTES)
    agreeing = np.zeros(len(rows), np.uint8)
    for each in filter(None, set(sketches)):
        same = (known == np.frombuffer(each, np.uint8)).sum(axis=1, dtype=np.uint8)
        np.maximum(agreeing, same, out=agreeing)
    best = np.argsort(agreeing, kind="stable")[::-1][:limit]
    best = best[agreeing[best] >= MIN_RESEMBLANCE * SKETCH_BYTES]
    query = "SELECT identity FROM vectors WHERE id = ?"
    return [key for at in best.tolist() for key in database.column(bytes, query, rows[at][0])]

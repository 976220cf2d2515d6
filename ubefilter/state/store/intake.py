"""Reading the new mail that a scan finds, and committing it to the store in batches.

A folder counts as known only once all its mail is in. So a run that is killed goes on where it
stopped.
"""

import math
from dataclasses import dataclass
from itertools import chain, starmap
from typing import NamedTuple

from ubefilter.batches import in_batches
from ubefilter.config.corrections import CorrectionsSettings
from ubefilter.progress import Report
from ubefilter.state.store.addresses import note_deliveries
from ubefilter.state.store.database import Database
from ubefilter.state.store.labelling import Kind, update_labels
from ubefilter.state.store.reading import Found, Reader, Reading, Run
from ubefilter.state.store.retention import SENT, expire_spam

BATCH_MESSAGES = 500
BATCH_BYTES = 4 * 1024 * 1024
BATCHES_AT_ONCE = 8
COMMIT_BYTES = 16 * 1024 * 1024


class _Read(NamedTuple):
    found: Found
    reading: Reading

    @property
    def raw(self) -> bytes:
        """What takes room until it is committed."""
        return self.reading.packed or b""


@dataclass
class Intake:
    database: Database
    reader: Reader
    run: Run
    limits: CorrectionsSettings
    progress: Report
    most: float = math.inf
    """The most messages to read."""

    def __post_init__(self) -> None:
        self._read = 0
        self._found: list[Found] = []
        self._found_bytes = 0
        # Written together, since a commit for each would be slow where every file is an mbox.
        self._new_folders: list[tuple[int, bytes, int, bytes, str]] = []
        self._finished: list[tuple[str, bytes, int]] = []

    @property
    def room(self) -> float:
        """How many more messages may be added."""
        return self.most - self._read - len(self._found)

    def add_folder(self, row: int, path: bytes, kind: Kind, pattern: bytes, owner: str) -> None:
        self._new_folders.append((row, path, int(kind), pattern, owner))

    def finish_folder(self, row: int, signature: str, children: bytes) -> None:
        """All of its new mail has been added."""
        self._finished.append((signature, children, row))

    def add(self, found: Found) -> None:
        self._found.append(found)
        self._found_bytes += len(found.raw)
        batches = max(len(self._found) / BATCH_MESSAGES, self._found_bytes / BATCH_BYTES)
        if batches >= BATCHES_AT_ONCE:
            self.flush()
            expire_spam(self.database, self.limits)
            self.progress(self._read, None)

    def flush(self) -> None:
        folders, self._new_folders = self._new_folders, []
        if folders:
            with self.database.transaction():
                self.database.run_each(
                    "INSERT OR REPLACE INTO folders (id, path, kind, pattern, owner)"
                    " VALUES (?, ?, ?, ?, ?)",
                    folders,
                )
        batches = list(in_batches(self._found, BATCH_BYTES, BATCH_MESSAGES))
        self._found, self._found_bytes = [], 0
        results = self.run(self.reader.read_all, [(batch,) for batch in batches])
        read = zip(chain.from_iterable(batches), chain.from_iterable(results), strict=True)
        # Few commits, since each writes pages all over the indexes.
        for group in in_batches(starmap(_Read, read), COMMIT_BYTES):
            with self.database.transaction():
                self._store(group)
            self._read += len(group)
        finished, self._finished = self._finished, []
        if finished:
            with self.database.transaction():
                self.database.run_each(
                    "UPDATE folders SET signature = ?1, children = ?2"
                    " WHERE id = ?3 AND (signature, children) != (?1, ?2)",
                    finished,
                )

    def _store(self, group: list[_Read]) -> None:
        database = self.database
        for found, reading in group:
            # The folder is no longer there if its user was erased meanwhile.
            is_stored = database.run(
                "INSERT INTO copies (folder, name, place, stamp, identity, skipped, facts,"
                " sent_keys, is_seen, judged) SELECT id, ?, ?, ?, ?, ?, ?, ?, ?, ? FROM folders"
                " WHERE id = ?",
                *(found.name, found.place, found.stamp, reading.identity, reading.skipped),
                *(reading.facts, reading.sent_keys, reading.is_seen, reading.judged, found.folder),
            )
            if is_stored and reading.deliveries:
                [owner] = database.column(
                    str, "SELECT owner FROM folders WHERE id = ?", found.folder
                )
                note_deliveries(database, owner, reading.deliveries, reading.arrived)
            if is_stored and reading.packed:
                database.run(
                    "INSERT OR IGNORE INTO texts VALUES (?, ?, ?, ?)",
                    *(reading.identity, reading.arrived or 0, len(reading.packed), reading.packed),
                )
        if any(reading.sent_keys for _, reading in group):
            database.put(SENT, database.get(SENT) + 1)
        update_labels(database, (reading.identity for _, reading in group if reading.identity))

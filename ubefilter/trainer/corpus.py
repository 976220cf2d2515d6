"""Labelled mail as matrices. Messages stream through; only their features are kept."""

from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ubefilter.batches import in_batches
from ubefilter.config.limits import Limits
from ubefilter.features.document import Document
from ubefilter.features.grams import WIDTH, Slots
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.terms import STATISTICS
from ubefilter.learners.base import Flags, Floats, Matrix
from ubefilter.mail.labelled import LabelledMessage
from ubefilter.trainer.workers import Workers

BATCH_MESSAGES = 250
BATCH_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True, eq=False)
class Vectors:
    """What the learners need, one row a message. It is sent to every worker."""

    is_spam: Flags
    slots: Matrix
    term_counts: Matrix
    vocabulary: str
    """The columns of `term_counts`, one to a line; a list would be slow to send."""
    statistics: Floats


@dataclass(frozen=True, slots=True)
class Entry:
    """What the report and the folds need to know of one message."""

    source: str
    subject: str
    identity: bytes
    arrived: float | None
    corrected: bool


@dataclass(frozen=True, eq=False)
class Corpus:
    vectors: Vectors
    entries: list[Entry]


class _Row(NamedTuple):
    entry: Entry
    is_spam: bool
    slots: Slots
    terms: Counter[str]
    statistics: list[float]


def read_corpus(
    messages: Iterable[LabelledMessage], features: FeatureSettings, limits: Limits, workers: Workers
) -> Corpus:
    entries, labels, statistics = [], [], []
    slots, slot_ends = array("i"), array("q", [0])
    columns, counts, term_ends = array("i"), array("i"), array("q", [0])
    vocabulary: dict[str, int] = {}
    batches = (
        (batch, features, limits) for batch in in_batches(messages, BATCH_BYTES, BATCH_MESSAGES)
    )
    for rows in workers.map("Reading mail", _read, batches):
        for row in rows:
            entries.append(row.entry)
            labels.append(row.is_spam)
            statistics.append(row.statistics)
            slots.frombytes(row.slots.tobytes())
            slot_ends.append(len(slots))
            columns.extend([vocabulary.setdefault(term, len(vocabulary)) for term in row.terms])
            counts.extend(row.terms.values())
            term_ends.append(len(columns))
    vectors = Vectors(
        is_spam=np.array(labels, dtype=np.bool_),
        slots=_matrix(np.ones(len(slots), np.bool_), slots, slot_ends, WIDTH),
        term_counts=_matrix(counts, columns, term_ends, max(len(vocabulary), 1)),
        vocabulary="\n".join(vocabulary),
        statistics=np.array(statistics).reshape(-1, len(STATISTICS)),
    )
    return Corpus(vectors, entries)


def _matrix(values: object, columns: "array[int]", ends: "array[int]", width: int) -> Matrix:
    # With 64-bit row ends, SciPy would widen every column index to match.
    starts = np.asarray(ends, dtype=np.int32 if len(columns) < 2**31 else np.int64)
    matrix = sparse.csr_array(
        (np.asarray(values), np.asarray(columns), starts), shape=(len(ends) - 1, width)
    )
    matrix.sort_indices()
    return matrix


def _read(batch: list[LabelledMessage], features: FeatureSettings, limits: Limits) -> list[_Row]:
    rows = []
    for message in batch:
        document = Document(message.raw, features, limits)
        subject = document.message.header(b"subject")[:200]
        entry = Entry(message.source, subject, message.identity, message.arrived, message.corrected)
        rows.append(
            _Row(entry, message.is_spam, document.slots, document.terms, document.statistics)
        )
    return rows

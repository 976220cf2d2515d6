"""Labelled mail as matrices. Messages stream through; only their features are kept."""

from array import array
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ubefilter.batches import in_batches
from ubefilter.config.limits import Limits
from ubefilter.features.document import Document
from ubefilter.features.formats import NEWEST
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.terms import STATISTICS
from ubefilter.features.tokenizers import Hashes
from ubefilter.features.traits.catalogue import TRAITS
from ubefilter.features.traits.parties import Origin
from ubefilter.features.vector import Vector
from ubefilter.learners.base import Flags, Floats, Indices, Matrix
from ubefilter.mailboxes.labelled import LabelledMessage
from ubefilter.message.mime import Message
from ubefilter.senders.kinds import Standing
from ubefilter.senders.standings import delivered_standing
from ubefilter.trainer.workers import Workers

BATCH_MESSAGES = 250
BATCH_BYTES = 16 * 1024 * 1024


@dataclass(frozen=True, eq=False)
class Vectors:
    """What the learners need, one row a message. It is sent to every worker."""

    is_spam: Flags
    slots: Matrix
    traits: Matrix
    origins: list[Origin]
    tokens: list[Hashes]
    keys: NDArray[np.uint64]
    """The start of each message's identity."""
    term_counts: Matrix
    vocabulary: str
    """The columns of `term_counts`, one to a line; a list would be slow to send."""
    statistics: Floats
    arrived: Floats
    """Unix time; NaN if the message is undated."""
    corrected: Flags
    weights: Floats
    """What each label counts for in a fit. Mail of weight 0 is validated on, but never learnt."""

    def take(self, rows: Indices) -> "Vectors":
        return replace(
            self,
            is_spam=self.is_spam[rows],
            slots=self.slots[rows],
            traits=self.traits[rows],
            origins=[self.origins[row] for row in rows],
            tokens=[self.tokens[row] for row in rows],
            keys=self.keys[rows],
            term_counts=self.term_counts[rows],
            statistics=self.statistics[rows],
            arrived=self.arrived[rows],
            corrected=self.corrected[rows],
            weights=self.weights[rows],
        )


@dataclass(frozen=True, slots=True)
class Entry:
    """What the report and the folds need to know of one message."""

    source: str
    subject: str
    identity: bytes
    arrived: float | None
    corrected: bool
    domain: str = ""
    """That of the mailbox which holds it, if its path tells."""
    standing: Standing = Standing.UNKNOWN
    """Its sender's, as recorded on delivery."""


@dataclass(frozen=True, eq=False)
class Corpus:
    vectors: Vectors
    entries: list[Entry]


class Row(NamedTuple):
    entry: Entry
    is_spam: bool
    vector: Vector
    weight: float = 1.0


def read_corpus(
    messages: Iterable[LabelledMessage],
    features: FeatureSettings,
    limits: Limits,
    workers: Workers,
) -> Corpus:
    batches = (
        (batch, features, limits) for batch in in_batches(messages, BATCH_BYTES, BATCH_MESSAGES)
    )
    return build_corpus(chain.from_iterable(workers.map("Reading mail", _read, batches)))


def build_corpus(rows: Iterable[Row]) -> Corpus:
    entries, labels, statistics, weights, tokens = [], [], [], [], []
    slots, slot_ends = array("i"), array("q", [0])
    traits, trait_ends, origins = array("i"), array("q", [0]), []
    columns, counts, term_ends = array("i"), array("i"), array("q", [0])
    vocabulary: dict[str, int] = {}
    for entry, is_spam, vector, weight in rows:
        entries.append(entry)
        labels.append(is_spam)
        weights.append(weight)
        tokens.append(vector.tokens)
        statistics.append(vector.statistics)
        slots.frombytes(vector.slots.tobytes())
        slot_ends.append(len(slots))
        traits.extend(list(vector.traits))
        trait_ends.append(len(traits))
        origins.append(vector.origin)
        columns.extend([vocabulary.setdefault(term, len(vocabulary)) for term in vector.terms])
        counts.extend(vector.terms.values())
        term_ends.append(len(columns))
    vectors = Vectors(
        is_spam=np.array(labels, dtype=np.bool_),
        slots=_matrix(np.ones(len(slots), np.bool_), slots, slot_ends, NEWEST.width),
        traits=_matrix(np.ones(len(traits), np.bool_), traits, trait_ends, len(TRAITS)),
        origins=origins,
        tokens=tokens,
        keys=np.array([int.from_bytes(entry.identity[:8]) for entry in entries], dtype=np.uint64),
        term_counts=_matrix(counts, columns, term_ends, max(len(vocabulary), 1)),
        vocabulary="\n".join(vocabulary),
        statistics=np.array(statistics).reshape(-1, len(STATISTICS)),
        arrived=np.array([entry.arrived for entry in entries], dtype=np.float64),
        corrected=np.array([entry.corrected for entry in entries], dtype=np.bool_),
        weights=np.array(weights, dtype=np.float64),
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


def _read(batch: list[LabelledMessage], features: FeatureSettings, limits: Limits) -> list[Row]:
    rows = []
    for message in batch:
        document = Document(Message(message.raw, limits), features)
        subject = document.message.header(b"subject")[:200]
        entry = Entry(
            message.source,
            subject,
            message.identity,
            message.arrived,
            message.corrected,
            message.domain,
            delivered_standing(document.message),
        )
        rows.append(Row(entry, message.is_spam, document.vector))
    return rows

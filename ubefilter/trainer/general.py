"""The starter's general knowledge, as a site's model builds on it."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ubefilter.features.formats import NEWEST
from ubefilter.learners.base import Floats, Indices
from ubefilter.model.file import load_model
from ubefilter.model.gram_scorer import GramScorer
from ubefilter.model.locate import starter_path
from ubefilter.trainer.corpus import Vectors

_HELD_OUT = np.dtype([("key", "<u8"), ("scores", "<f2", 2)])


@dataclass(frozen=True, eq=False)
class GeneralKnowledge:
    scorer: GramScorer
    held_out: NDArray[np.void]
    """For each message that the starter learnt, the scores of a copy that lacked its site.

    Whoever trains on the public corpora would otherwise validate the starter on its own
    training mail, and be promised too few errors.
    """

    def scores(self, vectors: Vectors, rows: Indices) -> Floats:
        scores = score_rows(self.scorer, vectors, rows)
        _, ours, theirs = np.intersect1d(vectors.keys, self.held_out["key"], return_indices=True)
        place = np.full(len(vectors.keys), -1)
        place[ours] = theirs
        is_learnt = place[rows] >= 0
        scores[is_learnt] = self.held_out["scores"][place[rows][is_learnt]]
        return scores


def load_general_knowledge() -> GeneralKnowledge | None:
    """None if the starter was replaced by a model of another format or kind."""
    path = starter_path()
    starter = load_model(path)
    scorer = starter.scorers[starter.choose().tag.scorer]
    if not isinstance(scorer, GramScorer) or scorer.schema != NEWEST.version or scorer.general:
        return None
    beside = held_out_path(path)
    return GeneralKnowledge(scorer, np.load(beside) if beside.exists() else np.empty(0, _HELD_OUT))


def held_out_path(starter: Path) -> Path:
    return starter.with_suffix(".scores")


def encode_held_out(keys: NDArray[np.uint64], scores: Floats) -> bytes:
    table = np.empty(len(keys), _HELD_OUT)
    table["key"], table["scores"] = keys, scores
    np.save(stream := io.BytesIO(), table, allow_pickle=False)
    return stream.getvalue()


def score_rows(scorer: GramScorer, vectors: Vectors, rows: Indices) -> Floats:
    """One row of the whole and the guarded score for each message, as serving works them out."""
    # A copy keeps the table out of what is exported or sent to a worker.
    scorer = replace(scorer)
    scorer.prepare()
    columns, starts = np.asarray(vectors.slots.indices), np.asarray(vectors.slots.indptr)
    tokens = np.asarray(vectors.tokens)
    scores = [
        scorer.scores(
            columns[starts[row] : starts[row + 1]].astype(np.uint32),
            tokens[slice(*vectors.token_spans[row])],
        )
        for row in rows
    ]
    return np.array(scores).reshape(-1, 2)

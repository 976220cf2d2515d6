"""Telling that much of the mail has the wrong label, from the site's own mail alone.

A probe classifier scores each message without having learnt it. Good mail that is labelled spam
then scores like any other good mail, so half of it falls below the median of the good mail.
Real spam hardly ever does, however hard it is to catch. Twice that count estimates the wrong
labels, in any language. The same goes for other quantiles, and for spam that is labelled good.
"""

from dataclasses import dataclass

import numpy as np

from ubefilter.features.formats import NEWEST
from ubefilter.learners.base import Flags, Floats, Indices
from ubefilter.learners.ngram_svm import NgramSVM
from ubefilter.mailboxes.tally import printable
from ubefilter.retraining.labels import Labels, key
from ubefilter.trainer.campaigns import find_campaigns
from ubefilter.trainer.corpus import Corpus, Vectors
from ubefilter.trainer.folds import ages

MIN_WRONG = 20
"""Up to this many wrong labels are everyday slips."""
MIN_SETTLED = 25
SETTLED_SHARE = 0.75
"""Of each class. With no record of earlier labels, this much of the oldest mail stands in."""
PROBE_FOLDS = 3
PROBE_ROWS = 2500
"""The most messages of a class that one fit learns from."""

_WORDS = NEWEST.numbers["words"]
_KINDS = {False: "good mail", True: "spam"}
_ADVICE = "Mend the folders, or undo the corrections with `ubefilter learn --forget`."


@dataclass(frozen=True, slots=True)
class _Probe:
    penalty: float
    """The SVM's C, times the number of messages."""
    quantile: float


# It learns the wrong labels too, so it is kept too stiff to fit them.
_OF_ALL_MAIL = _Probe(penalty=30, quantile=0.5)
# New mail differs from the old, so the net is wider.
_OF_CHANGES = _Probe(penalty=600, quantile=0.75)


def find_poison(corpus: Corpus, before: Labels | None, limit: float) -> str | None:
    """Why the labels look poisoned, if they do. `before` is what the incumbent learnt."""
    if limit == 1:
        return None
    is_spam = corpus.vectors.is_spam
    old = np.array([(before or {}).get(key(entry.identity), -1) for entry in corpus.entries])
    return (
        _many_relabelled(corpus, old, limit)
        or _wrong_changes(corpus, old == is_spam, limit)
        or _wrong_overall(corpus, limit)
    )


def _many_relabelled(corpus: Corpus, old: Indices, limit: float) -> str | None:
    for label in (True, False):
        earlier = old == (not label)
        moved = np.flatnonzero(earlier & (corpus.vectors.is_spam == label))
        if len(moved) > max(MIN_WRONG, limit * earlier.sum()):
            return (
                f"{len(moved):,} of the {earlier.sum():,} messages that the active model learnt "
                f"as {_KINDS[not label]} are now labelled {_KINDS[label]}, "
                f"{_examples(corpus, moved)}. {_ADVICE}"
            )
    return None


def _wrong_changes(corpus: Corpus, is_settled: Flags, limit: float) -> str | None:
    """The probe learns settled mail only, so a batch of wrong labels can't vouch for itself."""
    is_spam = corpus.vectors.is_spam
    if np.bincount(is_spam[is_settled], minlength=2).min() < MIN_SETTLED:
        is_settled = ages(corpus.entries, is_spam) < SETTLED_SHARE
    if (~is_settled).sum() <= MIN_WRONG:
        return None
    scores = _scores(corpus.vectors, is_settled, _OF_CHANGES)
    for label in (True, False):
        own = is_spam == label
        changed = own & ~is_settled
        # Changes that are mostly wrong get a fifth of the allowance.
        allowed = np.clip(changed.sum() / 2, limit * own.sum() / 5, limit * own.sum())
        wrong, rows = _estimate(corpus.vectors, scores, changed, label, _OF_CHANGES)
        if wrong > max(MIN_WRONG, allowed):
            return _complaint(corpus, wrong, f"{changed.sum():,} messages newly", label, rows)
    return None


def _wrong_overall(corpus: Corpus, limit: float) -> str | None:
    is_spam = corpus.vectors.is_spam
    scores = _scores(corpus.vectors, np.ones_like(is_spam), _OF_ALL_MAIL)
    for label in (True, False):
        own = is_spam == label
        wrong, rows = _estimate(corpus.vectors, scores, own, label, _OF_ALL_MAIL)
        if wrong > max(MIN_WRONG, limit * own.sum()):
            return _complaint(corpus, wrong, f"{own.sum():,} messages", label, rows)
    return None


def _estimate(
    vectors: Vectors, scores: Floats, among: Flags, label: bool, probe: _Probe
) -> tuple[int, Indices]:
    """How many of these have `label` wrongly, and the suspects, likeliest first."""
    leaning = scores if label else -scores
    line = np.quantile(leaning[vectors.is_spam != label], probe.quantile)
    rows = np.flatnonzero(among & (leaning < line))
    # Many copies of one message that is hard to tell are one doubt, not many.
    rows = rows[np.unique(find_campaigns(vectors.slots[rows]))]
    return min(round(len(rows) / probe.quantile), int(among.sum())), rows[leaning[rows].argsort()]


def _scores(vectors: Vectors, may_learn: Flags, probe: _Probe) -> Floats:
    # Words alone: by its headers, one user's inbox dumped in Junk would pass for a kind of spam.
    words, is_spam = vectors.slots[:, slice(*NEWEST.bounds[_WORDS : _WORDS + 2])], vectors.is_spam
    order = np.random.default_rng(0).permutation(len(is_spam))
    order = order[np.lexsort((may_learn[order], is_spam[order]))]
    scores = np.empty(len(is_spam))
    for fold in range(PROBE_FOLDS):
        test = order[fold::PROBE_FOLDS]
        rest = np.delete(order, slice(fold, None, PROBE_FOLDS))
        rest = rest[may_learn[rest]]
        train = np.concatenate([rest[is_spam[rest] == each][:PROBE_ROWS] for each in (False, True)])
        fitted = NgramSVM("idf", C=probe.penalty / len(train)).fit(words[train], is_spam[train])
        scores[test] = fitted.decision_function(words[test])
    return scores


def _complaint(corpus: Corpus, wrong: int, among: str, label: bool, rows: Indices) -> str:
    return (
        f"about {wrong:,} of the {among} labelled {_KINDS[label]} look like your "
        f"{_KINDS[not label]}, {_examples(corpus, rows)}. {_ADVICE}"
    )


def _examples(corpus: Corpus, rows: Indices) -> str:
    return "such as " + ", ".join(printable(corpus.entries[row].source) for row in rows[:3])

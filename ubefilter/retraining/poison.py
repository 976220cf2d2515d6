"""Telling that much of the mail has the wrong label, from the site's own mail alone.

A probe classifier scores each message without having learnt it. Good mail that is labelled spam
then scores like any other good mail, so half of it falls below the median of the good mail.
Real spam hardly ever does, however hard it is to catch. Twice that count estimates the wrong
labels, in any language. The same goes for spam that is labelled good.
"""

import numpy as np

from ubefilter.features.grams import BOUNDS, VIEWS
from ubefilter.learners.base import Flags, Floats, Indices
from ubefilter.learners.ngram_svm import NgramSVM
from ubefilter.mail.tally import printable
from ubefilter.retraining.labels import Labels, key
from ubefilter.trainer.corpus import Corpus, Vectors

MIN_WRONG = 10
"""Fewer wrong labels than this are everyday slips."""
MIN_BURST = 20
BURST_SHARE = 0.02
"""Of a class. Changes that are mostly wrong count from both this and MIN_BURST."""
PROBE_FOLDS = 3
PROBE_ROWS = 5000
"""The most messages that one probe learns from."""

_WORDS = [view.name for view in VIEWS].index("words")
_KINDS = {False: "good mail", True: "spam"}
_ADVICE = "Mend the folders, or undo the corrections with `ubefilter learn --forget`."


def find_poison(corpus: Corpus, before: Labels | None, limit: float) -> str | None:
    """Why the labels look poisoned, if they do. `before` is what the incumbent learnt."""
    is_spam = corpus.vectors.is_spam
    old = [(before or {}).get(key(entry.identity)) for entry in corpus.entries]
    was_known = np.array([label is not None for label in old])
    was_spam = np.array([bool(label) for label in old])
    is_changed = ~was_known | (was_spam != is_spam)
    for label in (True, False):
        earlier = was_known & (was_spam != label)
        moved = earlier & is_changed
        if moved.sum() >= MIN_BURST and moved.sum() > limit * earlier.sum():
            return (
                f"{moved.sum():,} of the {earlier.sum():,} messages that the active model learnt "
                f"as {_KINDS[not label]} are now labelled {_KINDS[label]}, "
                f"{_examples(corpus, np.flatnonzero(moved))}. {_ADVICE}"
            )
    scores = _probe(corpus.vectors)
    for label in (True, False):
        own, leaning = is_spam == label, scores if label else -scores
        is_doubted = own & (leaning < np.median(leaning[~own]))
        burst = max(MIN_BURST, BURST_SHARE * own.sum(), (own & is_changed).sum() / 2)
        for among, allowed, verb in (
            (own, max(MIN_WRONG, limit * own.sum()), "labelled"),
            (own & is_changed, burst, "newly labelled"),
        ):
            rows = np.flatnonzero(among & is_doubted)
            wrong = min(2 * len(rows), among.sum())
            if wrong > allowed and limit < 1:
                return (
                    f"about {wrong:,} of the {among.sum():,} messages {verb} {_KINDS[label]} "
                    f"look like your {_KINDS[not label]}, "
                    f"{_examples(corpus, rows[leaning[rows].argsort()])}. {_ADVICE}"
                )
    return None


def _probe(vectors: Vectors) -> Floats:
    # Words alone: by its headers, one user's inbox dumped in Junk would pass for a kind of spam.
    words, is_spam = vectors.slots[:, BOUNDS[_WORDS] : BOUNDS[_WORDS + 1]], vectors.is_spam
    order = _shuffled_by_class(is_spam)
    scores = np.empty(len(is_spam))
    for fold in range(PROBE_FOLDS):
        test = order[fold::PROBE_FOLDS]
        rest = np.delete(order, slice(fold, None, PROBE_FOLDS))
        classes = [rest[is_spam[rest] == label][: PROBE_ROWS // 2] for label in (False, True)]
        train = np.concatenate(classes)
        probe = NgramSVM("idf", C=1.0).fit(words[train], is_spam[train])
        scores[test] = probe.decision_function(words[test])
    return scores


def _shuffled_by_class(is_spam: Flags) -> Indices:
    order = np.random.default_rng(0).permutation(len(is_spam))
    return order[is_spam[order].argsort(kind="stable")]


def _examples(corpus: Corpus, rows: Indices) -> str:
    return "such as " + ", ".join(printable(corpus.entries[row].source) for row in rows[:3])

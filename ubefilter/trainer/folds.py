"""Splitting mail so that validation resembles use: trained on the past, tried on what follows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ubefilter.errors import UbefilterError
from ubefilter.learners.base import Flags, Floats, Indices
from ubefilter.trainer.campaigns import find_campaigns
from ubefilter.trainer.corpus import Corpus, Entry
from ubefilter.trainer.recipe import Validation
from ubefilter.trainer.timeline import Timeline

DATED_SHARE = 0.8
"""With fewer dates than this in a class, the order of its files stands for time."""
MIN_NOVEL_SHARE = 0.2
MIN_ON_EACH_SIDE = 5
"""Of each class: to learn in the first fold, to validate on in all, and to anchor a fit."""
ERA_DAYS = 30
"""Classes whose middle messages are further apart than this are of different times."""


@dataclass(frozen=True, eq=False)
class Fold:
    train: Indices
    test: Indices
    typical: Flags | None = None
    """Which of all the messages are like those to come, if not every one is."""

    def anchor_rows(self, of_class: Flags) -> Indices:
        """The training rows of one class that set the scale of a fit's scores."""
        rows = self.train[of_class[self.train]]
        typical = rows if self.typical is None else rows[self.typical[rows]]
        return typical if len(typical) >= MIN_ON_EACH_SIDE else rows

    def learning_only(self, learnt: Flags) -> "Fold":
        return replace(self, train=self.train[learnt[self.train]])


def ages(entries: Sequence[Entry], is_spam: Flags) -> Floats:
    """Each message's place in time within its class, from 0 (oldest) to just under 1."""
    places = np.empty(len(entries))
    for rows in (np.flatnonzero(~is_spam), np.flatnonzero(is_spam)):
        times = np.array([entries[row].arrived for row in rows.tolist()], dtype=np.float64)
        dated = np.flatnonzero(~np.isnan(times))
        if len(dated) > DATED_SHARE * len(rows):
            # An undated message stays beside its neighbours in the folder.
            rows = rows[np.interp(np.arange(len(rows)), dated, times[dated]).argsort(kind="stable")]
        places[rows] = np.arange(len(rows)) / max(len(rows), 1)
    return places


def forward_folds(
    corpus: Corpus, validation: Validation, timeline: Timeline | None = None
) -> tuple[list[Fold], list[str]]:
    """The folds, and notes for the admin. A campaign that a fold trains on is not tested in it."""
    is_spam, timeline = corpus.vectors.is_spam, timeline or Timeline.of(corpus.vectors)
    block, past_the_end = _blocks(corpus, validation, timeline), validation.folds + 1
    campaigns = find_campaigns(corpus.vectors.slots)
    first_block = np.full(len(block), past_the_end)
    np.minimum.at(first_block, campaigns[timeline.learnt], block[timeline.learnt])
    is_tested = block <= first_block[campaigns]
    notes = _different_eras(corpus) if timeline.period is None else []
    for name, of_class in (("good mail", ~is_spam), ("spam", is_spam)):
        if is_tested[of_class & (block > 0) & (block < past_the_end)].mean() < MIN_NOVEL_SHARE:
            is_tested |= of_class
            notes.append(
                f"Nearly all the later {name} repeats earlier messages, so validation had to use "
                f"those repeats. Expect more errors on {name} of a new kind."
            )
    folds = [
        Fold(
            np.flatnonzero((block < number) & timeline.learnt),
            np.flatnonzero((block == number) & is_tested),
            timeline.within,
        )
        for number in range(1, past_the_end)
    ]
    return [fold for fold in folds if len(fold.test)], notes


def _blocks(corpus: Corpus, validation: Validation, timeline: Timeline) -> Indices:
    """The fold that tests each message: 0 if all train on it, one past the last if none does."""
    is_spam, within = corpus.vectors.is_spam, timeline.within
    learnt = timeline.without_surplus().learnt
    starts = np.linspace(validation.warm_up, 1, validation.folds, endpoint=False)
    age = ages(corpus.entries, is_spam)

    def cut(*groups: Flags) -> Indices:
        block = np.where(timeline.final_only, validation.folds + 1, 0)
        for rows in map(np.flatnonzero, groups):
            by_time = [corpus.vectors.arrived[rows]] if timeline.period else []
            rows = rows[np.lexsort([age[rows], *by_time])]
            block[rows] = starts.searchsorted(np.arange(len(rows)) / len(rows), side="right")
        return block

    def is_usable(block: Indices) -> bool:
        sides = (learnt & (block == 0), within & (block > 0))
        counts = [np.bincount(is_spam[side], minlength=2) for side in sides]
        return bool(np.min(counts) >= MIN_ON_EACH_SIDE)

    by_class = (within & ~is_spam, within & is_spam)
    if timeline.period and is_usable(block := cut(within)):
        return block
    # Dates are lacking or a class comes in bursts, so each class keeps its own order.
    if is_usable(block := cut(*by_class)):
        return block
    # What may be learnt of a class is all at one end, so the rest can't be placed around it.
    return cut(learnt & ~is_spam, learnt & is_spam)


def _different_eras(corpus: Corpus) -> list[str]:
    """A note if the classes, which have no common period, are known to be of different times."""
    arrived, is_spam = corpus.vectors.arrived, corpus.vectors.is_spam
    ham, spam = arrived[~is_spam], arrived[is_spam]
    if min(np.mean(~np.isnan(ham)), np.mean(~np.isnan(spam))) <= DATED_SHARE:
        return []
    days = float(np.nanmedian(spam) - np.nanmedian(ham)) / 86400
    if abs(days) <= ERA_DAYS:
        return []
    older, newer = ("good mail", "spam") if days > 0 else ("spam", "good mail")
    return [
        f"The good mail and the spam hardly overlap in time: the {older} is typically "
        f"{abs(days):,.0f} days older. The model may have learnt to take all recent mail for "
        f"{newer}, so neither its error rates nor the spam rate can be trusted. Add recent {older}."
    ]


def site_folds(corpus: Corpus, paths: Sequence[Path]) -> list[Fold]:
    """One fold for each site, which is the folder that holds its ham and spam paths."""
    sites = list(dict.fromkeys(f"{path.parent}{os.sep}" for path in paths))
    folds, learnt = [], corpus.vectors.weights > 0
    for site in sites:
        is_own = np.array([entry.source.startswith(site) for entry in corpus.entries])
        if len(np.unique(corpus.vectors.is_spam[is_own])) < 2 or is_own.all():
            raise UbefilterError(
                "the recipe holds out whole sites, so it needs two or more, each a folder with "
                f"its own ham and spam.\n{site} is not such a folder, or is the only one."
            )
        folds.append(Fold(np.flatnonzero(~is_own & learnt), np.flatnonzero(is_own)))
    return folds

"""Splitting mail so that validation resembles use: trained on the past, tried on what follows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ubefilter.errors import UbefilterError
from ubefilter.learners.base import Flags, Floats, Indices
from ubefilter.trainer.campaigns import find_campaigns
from ubefilter.trainer.corpus import Corpus, Entry
from ubefilter.trainer.recipe import Validation

DATED_SHARE = 0.8
"""With fewer dates than this in a class, the order of its files stands for time."""
MIN_NOVEL_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Fold:
    train: Indices
    test: Indices


def ages(entries: Sequence[Entry], is_spam: Flags) -> Floats:
    """Each message's place in time within its class, from 0 (oldest) to just under 1.

    By class, because a Junk folder rarely reaches as far back as an inbox.
    """
    places = np.empty(len(entries))
    for rows in (np.flatnonzero(~is_spam), np.flatnonzero(is_spam)):
        times = np.array([entries[row].arrived for row in rows.tolist()], dtype=np.float64)
        dated = np.flatnonzero(~np.isnan(times))
        if len(dated) > DATED_SHARE * len(rows):
            # An undated message stays beside its neighbours in the folder.
            rows = rows[np.interp(np.arange(len(rows)), dated, times[dated]).argsort(kind="stable")]
        places[rows] = np.arange(len(rows)) / max(len(rows), 1)
    return places


def forward_folds(corpus: Corpus, validation: Validation) -> tuple[list[Fold], list[str]]:
    """The folds, and notes for the admin. A campaign that a fold trains on is not tested in it."""
    is_spam = corpus.vectors.is_spam
    starts = np.linspace(validation.warm_up, 1, validation.folds, endpoint=False)
    block = starts.searchsorted(ages(corpus.entries, is_spam), side="right")
    campaigns = find_campaigns(corpus.vectors.slots)
    first_block = np.full(len(block), validation.folds)
    np.minimum.at(first_block, campaigns, block)
    is_tested = block == first_block[campaigns]
    notes = []
    for name, of_class in (("good mail", ~is_spam), ("spam", is_spam)):
        if is_tested[of_class & (block > 0)].mean() < MIN_NOVEL_SHARE:
            is_tested |= of_class
            notes.append(
                f"Nearly all the later {name} repeats earlier messages, so validation had to use "
                f"those repeats. Expect more errors on {name} of a new kind."
            )
    folds = [
        Fold(np.flatnonzero(block < number), np.flatnonzero((block == number) & is_tested))
        for number in range(1, validation.folds + 1)
    ]
    return [fold for fold in folds if len(fold.test)], notes


def site_folds(corpus: Corpus, paths: Sequence[Path]) -> list[Fold]:
    """One fold for each site, which is the folder that holds its ham and spam paths."""
    sites = list(dict.fromkeys(f"{path.parent}{os.sep}" for path in paths))
    folds = []
    for site in sites:
        is_own = np.array([entry.source.startswith(site) for entry in corpus.entries])
        if len(np.unique(corpus.vectors.is_spam[is_own])) < 2 or is_own.all():
            raise UbefilterError(
                "the recipe holds out whole sites, so it needs two or more, each a folder with "
                f"its own ham and spam.\n{site} is not such a folder, or is the only one."
            )
        folds.append(Fold(np.flatnonzero(~is_own), np.flatnonzero(is_own)))
    return folds

"""Whether a new model may replace the active one. docs/retraining.md gives the rule."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ubefilter.config.site import Config
from ubefilter.model.model import Model
from ubefilter.retraining.decision import Decision, Reason
from ubefilter.retraining.incumbent import Incumbent
from ubefilter.retraining.labels import key
from ubefilter.retraining.paired_cost_test import Contest, hold_contests
from ubefilter.retraining.poison import find_poison
from ubefilter.retraining.site_mail import Item, SiteMail
from ubefilter.retraining.swaps import find_swap
from ubefilter.trainer.corpus import Corpus, Vectors, read_corpus
from ubefilter.trainer.folds import DATED_SHARE
from ubefilter.trainer.training import refit
from ubefilter.trainer.workers import Workers

HELD_OUT_SHARE = 0.25
MAX_HELD_OUT = 2000
MIN_HELD_OUT = 10
"""All three are of each class."""


@dataclass(frozen=True, eq=False)
class Gate:
    config: Config
    mail: SiteMail
    corpus: Corpus
    incumbent: Incumbent
    workers: Workers

    def judge(self, model: Model, is_refit: bool) -> Decision:
        """`model` has learnt all of `corpus`, so twins that have not stand in for it."""
        incumbent, limit = self.incumbent, self.config.retraining.max_mislabelled
        if found := find_swap(self.config, self.mail, incumbent):
            return Decision(Reason.SWAPPED, f"The labels look swapped: {found}")
        if found := find_poison(self.corpus, incumbent.labels, limit):
            return Decision(Reason.POISONED, f"The labels look wrong: {found}")
        contests = self._on_new_mail(model)
        if not contests and (lost := self._lost_mail(model)):
            return Decision(Reason.MAIL_MISSING, lost)
        # A refit's twin and the incumbent's would be one and the same.
        if not is_refit and not (incumbent.is_starter and contests):
            contests += self._between_twins(model)
        if any(contest.is_lost for contest in contests):
            return Decision(Reason.WORSE, f"It is worse than {incumbent.name}.", tuple(contests))
        if contests:
            text = f"It is no worse than {incumbent.name}."
            return Decision(Reason.NO_WORSE, text, tuple(contests))
        return Decision(
            Reason.LABELS_SOUND,
            "The labels look sound, and there is too little new mail for a comparison.",
        )

    def _on_new_mail(self, model: Model) -> list[Contest]:
        """Against the incumbent as it is, on mail that it never saw."""
        held_out = []
        for own in self._classes():
            unseen = [item for item in own if self.incumbent.never_saw(item)]
            # The twin learns the older half of what is new, so that harm from that shows.
            held_out.append(_newest(unseen, min(len(unseen) / 2, HELD_OUT_SHARE * len(own))))
        if not (keys := self._usable(held_out)):
            return []
        twin, rival = self._twin(model, self.corpus, keys), self.incumbent
        return hold_contests(twin, rival.model, rival.name, self.mail.only(keys), self.config)

    def _between_twins(self, model: Model) -> list[Contest]:
        """Against the incumbent's classifiers, with both fitted again without the newest mail."""
        active, corpus = self.incumbent.model, self.corpus
        keys = self._usable([_newest(own, HELD_OUT_SHARE * len(own)) for own in self._classes()])
        if not keys or not active.provenance.fits:
            return []
        twin = self._twin(model, corpus, keys)
        if active.features != model.features:
            messages = self.mail.only(self.mail.labels)
            corpus = read_corpus(messages, active.features, self.config.limits, self.workers)
        rival, name = self._twin(active, corpus, keys), f"a refit of {self.incumbent.name}"
        return hold_contests(twin, rival, name, self.mail.only(keys), self.config)

    def _twin(self, model: Model, corpus: Corpus, held_out: set[bytes]) -> Model:
        twin = refit(model, _without(corpus, held_out), self.workers)
        # The training mail's spam rate picks the vertex, and the twin must pick the same.
        return replace(twin, provenance=model.provenance)

    def _classes(self) -> list[list[Item]]:
        return [[i for i in self.mail.items if i.is_spam == label] for label in (False, True)]

    def _usable(self, held_out: list[list[Item]]) -> set[bytes]:
        """The keys, if each class has enough mail to judge on and enough left to learn from."""
        for own, held in zip(self._classes(), held_out, strict=True):
            left = sum(item.is_learnt for item in own) - sum(item.is_learnt for item in held)
            if min(len(held), left) < MIN_HELD_OUT:
                return set()
        return {item.key for held in held_out for item in held}

    def _lost_mail(self, model: Model) -> str | None:
        """Twins are blind to this, since both would go without the mail."""
        new, old = model.provenance, self.incumbent.model.provenance
        for kind, now, before in (
            ("good messages", new.ham, old.ham),
            ("spam", new.spam, old.spam),
        ):
            if now < before / 2 and not self.incumbent.is_starter:
                return (
                    f"The active model learnt from {before:,} {kind}, and only {now:,} are left, "
                    "with too little new mail to show that they are enough. Check that every "
                    "mailbox is there and can be read."
                )
        return None


def _newest(items: Sequence[Item], count: float) -> list[Item]:
    if sum(item.arrived is not None for item in items) > DATED_SHARE * len(items):
        items = sorted(items, key=lambda item: item.arrived or 0)
    return list(items[len(items) - min(int(count), MAX_HELD_OUT) :])


def _without(corpus: Corpus, keys: set[bytes]) -> Vectors:
    rows = np.flatnonzero([key(entry.identity) not in keys for entry in corpus.entries])
    return corpus.vectors.take(rows)

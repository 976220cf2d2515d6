"""Training on all of the site's mail. Importing this takes seconds, so quick runs avoid it."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from ubefilter.config.costs import Costs
from ubefilter.config.site import Config
from ubefilter.features.formats import NEWEST
from ubefilter.features.settings import FeatureSettings
from ubefilter.model.advice import catches_next_to_nothing
from ubefilter.model.choice import overlay
from ubefilter.model.model import REQUIRED, Model
from ubefilter.retraining.decision import Decision, Reason
from ubefilter.retraining.examples import Examples, Flags, Floats
from ubefilter.retraining.gate import Gate
from ubefilter.retraining.incumbent import Incumbent
from ubefilter.retraining.kept_comparison import discard_if_rates_are_outdated, open_checkpoint
from ubefilter.retraining.label_checks import LabelChecks, leaning
from ubefilter.retraining.labels import Labels, key
from ubefilter.retraining.own_verdicts import (
    shortage,
    with_personal_rescues,
    with_unreported_errors,
)
from ubefilter.retraining.resemblance import words_of
from ubefilter.retraining.site_mail import RememberedMail
from ubefilter.retraining.strength import DOUBTED, weigh_labels
from ubefilter.state.store.records import Origin, Record
from ubefilter.trainer.cluster import training_workers
from ubefilter.trainer.corpus import Corpus, build_corpus
from ubefilter.trainer.site import site_recipe
from ubefilter.trainer.timeline import Timeline
from ubefilter.trainer.training import Outcome, refit, train
from ubefilter.trainer.workers import Workers

HARMED = 0.05
"""If more of the labels that the active model learnt no longer hold, its scores prove little."""


@dataclass(frozen=True, eq=False)
class Trained:
    model: Model
    labels: Labels
    decision: Decision
    outcome: Outcome | None
    """None for a refit."""


def missing_mail(mail: RememberedMail, incumbent: Incumbent, is_spam: bool) -> str | None:
    """What to tell the admin, if over half of the class that the incumbent learnt has gone."""
    if incumbent.is_starter:
        return None
    provenance = incumbent.model.provenance
    before = provenance.spam if is_spam else provenance.ham
    now = sum(count for (label, _), count in mail.counts().items() if label == is_spam)
    if now >= before / 2:
        return None
    return (
        f"The active model learnt from {before:,} {'spam' if is_spam else 'good messages'}, and "
        f"only {now:,} are left, with too little new mail to show that they are enough. Check "
        "that every mailbox is there and can be read."
    )


@dataclass(frozen=True, eq=False)
class FullTraining:
    config: Config
    mail: RememberedMail
    incumbent: Incumbent

    def run(self, same_classifiers: bool) -> Trained | str:
        """The new model and the gate's word on it, or else why there is too little mail."""
        config, incumbent, trust = self.config, self.incumbent, self.config.retraining.trust_flagged
        recipe, chosen = site_recipe(config), self.mail.choose()
        print("\n".join(self.mail.summary()), file=sys.stderr)
        if too_little := shortage(chosen, trust):
            return too_little
        # Thresholds do not carry over from an older format.
        same_classifiers &= incumbent.model.schema is NEWEST and bool(
            incumbent.model.provenance.fits
        )
        features = incumbent.model.features if same_classifiers else recipe.features
        # Before the corpus is in memory, since this looks at every message of the site.
        spam_rate = self.mail.spam_rate()
        corpus, records, refusal = self._read(chosen, features)
        if too_little := shortage(records, trust):
            return too_little
        workers, outcome = Workers(config.training.jobs, quiet=True), None
        if same_classifiers:
            model = refit(incumbent.trained, corpus.vectors, workers)
        else:
            # Never the site's [costs]: a key in the model would outlive its deletion there.
            costs = overlay(Costs(spam_rate=spam_rate), recipe.costs)
            paths = (*config.training.ham, *config.training.spam)
            kept = open_checkpoint(config, recipe, corpus.vectors, not refusal, self.mail.dry_run)
            if kept:
                discard_if_rates_are_outdated(kept, config, self.mail, records, incumbent)
            with training_workers(config.training) as cluster:
                outcome = train(corpus, recipe, costs, cluster, paths, kept)
            model = with_unreported_errors(outcome.model, records)
            rescued = {each for each in chosen if each.is_personal and not each.is_spam}
            unlearnt = self.mail.vectors(list(rescued.difference(records)), features)
            model = with_personal_rescues(model, [vector for _, vector in unlearnt])
        if problem := catches_next_to_nothing(model, model.choose(config.costs)):
            print(f"warning: {problem}", file=sys.stderr)
        missing = missing_mail(self.mail, incumbent, False) or missing_mail(
            self.mail, incumbent, True
        )
        if refusal is None and same_classifiers:
            text = "It was fitted again, without the corrections that were taken back."
            refusal = Decision(Reason.MAIL_MISSING, missing) if missing else None
            decision = refusal or Decision(Reason.LABELS_SOUND, text)
        else:
            gate = Gate(config, self.mail, records, corpus.vectors, incumbent, workers)
            decision = refusal or gate.judge(model, missing)
        learnt = zip(records, corpus.vectors.weights, strict=True)
        labels = {key(each.identity): each.is_spam for each, weight in learnt if weight > 0}
        return Trained(model, labels, decision, outcome)

    def _read(
        self, chosen: list[Record], features: FeatureSettings
    ) -> tuple[Corpus, list[Record], Decision | None]:
        """The mail with its weights, and the refusal if its labels fail the checks."""
        model = self.incumbent.model
        tag = model.choose(self.config.costs).tag
        model.prepare([tag])
        records, words, margins = [], [], []
        for record, vector in self.mail.vectors(chosen, model.features, model.schema):
            records.append(record)
            words.append(words_of(vector, model.schema))
            margins.append(model.score(vector, tag) - REQUIRED)
        examples = Examples(records, words, np.array(margins))
        weights = weigh_labels(examples, self.config.retraining.trust_flagged)
        # We passed it then and would flag it now. It is more likely opened spam than an error,
        # and validation would count it in full against every model that catches it.
        weights[examples.have(Origin.READ) & (examples.margins >= 0)] = DOUBTED
        if self.incumbent.mislearnt(records, self.mail.every_record([Origin.UNREAD])) > HARMED:
            weights[_let_through(examples, weights)] = DOUBTED
        weight_of = {e: w for e, w in zip(records, weights.tolist(), strict=True) if w != DOUBTED}
        rows = self.mail.rows(list(weight_of), features, weight_of.__getitem__)
        corpus = build_corpus(rows)
        by_identity = {each.identity: each for each in weight_of}
        kept = [by_identity[entry.identity] for entry in corpus.entries]
        _summarise(examples, weights)
        # Old mail of one class alone differs from the rest by its era, whatever its label.
        period = Timeline.of(corpus.vectors).period
        is_current = [
            period is None or e.is_deliberate or (e.arrived or period.start) >= period.start
            for e in records
        ]
        current = examples.take(np.flatnonzero(is_current & (weights != DOUBTED)))
        totals = np.bincount(current.is_spam, minlength=2).tolist()
        checks = LabelChecks(self.config, self.incumbent, current, totals, self.mail.source)
        return corpus, kept, checks.refusal()


def _let_through(examples: Examples, weights: Floats) -> Flags:
    """Opened mail that leans to spam. A harmed model passed it, and its scores cannot tell."""
    is_read, is_spam = examples.have(Origin.READ), examples.is_spam
    is_sure = ~is_read & (weights > 0)
    if not ((is_sure & is_spam).any() and (is_sure & ~is_spam).any()):
        return np.zeros_like(is_read)
    scores = leaning(examples, is_sure)
    middle = (np.median(scores[is_sure & is_spam]) + np.median(scores[is_sure & ~is_spam])) / 2
    return np.asarray(is_read & (scores > middle))


def _summarise(examples: Examples, weights: Floats) -> None:
    flagged, is_learnt = examples.have(Origin.FLAGGED), weights > 0
    for title, rows in (
        ("left out, as one user's word alone, or as contradicted", weights == DOUBTED),
        ("left out, tagged by ubefilter itself", flagged & (weights == 0)),
        ("given little weight, as it was only left in place", is_learnt & (weights < 0.5)),
    ):
        if rows.any():
            print(f"{title}: {rows.sum():,}", file=sys.stderr)
    ham, spam = np.bincount(examples.is_spam[is_learnt], minlength=2)
    print(f"using {ham:,} good messages and {spam:,} spam", file=sys.stderr)


def make_report(config: Config, outcome: Outcome, model: Model) -> bytes | None:
    from ubefilter.trainer.report import render_report

    try:
        as_served = replace(model, costs=overlay(model.costs, config.costs))
        return render_report(outcome, as_served, config.state_dir)
    except Exception as error:  # A fault in a chart must not cost the site its model.
        print(f"warning: cannot make the report: {error!r}", file=sys.stderr)
        return None

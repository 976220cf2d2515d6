"""One retraining run, full or quick, from the mailboxes to the decision.

The trainer takes seconds to import, so it is imported only once there is something to train.
"""

import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ubefilter.config.costs import Costs
from ubefilter.config.site import Config
from ubefilter.features.settings import FeatureSettings
from ubefilter.model.choice import overlay
from ubefilter.model.file import encode_model, model_id
from ubefilter.model.model import REQUIRED, Model
from ubefilter.retraining import refusal
from ubefilter.retraining.decision import Decision, Reason
from ubefilter.retraining.incumbent import Incumbent, load_incumbent
from ubefilter.retraining.labels import key
from ubefilter.retraining.promotion import Candidate, store_and_promote
from ubefilter.retraining.site_mail import SiteMail
from ubefilter.state.locks import full_turn, quick_turn
from ubefilter.state.memory.store import read_corrections
from ubefilter.state.versions import ModelVersions

if TYPE_CHECKING:
    from ubefilter.retraining.gate import Gate
    from ubefilter.trainer.training import Outcome


@dataclass(frozen=True, slots=True)
class Retraining:
    config: Config
    force: bool = False
    """Promote whatever the gate says."""
    dry_run: bool = False
    """Decide, but store and promote nothing."""

    def full(self) -> Decision:
        mail = SiteMail(self.config)
        with full_turn(self.config.state_dir):
            from ubefilter.trainer.cluster import training_workers
            from ubefilter.trainer.site import site_recipe
            from ubefilter.trainer.training import train

            settings, recipe = self.config.training, site_recipe(self.config)
            with training_workers(settings) as workers:
                gate = self._read(mail, load_incumbent(self.config), recipe.features)
                # Never the site's [costs]: a key in the model would outlive its deletion there.
                costs = recipe.costs
                if mail.flagged:
                    # Most spam may have been left out, but it is no rarer for that.
                    costs = overlay(Costs(spam_rate=mail.spam_rate), costs)
                paths = (*settings.ham, *settings.spam)
                outcome = train(gate.corpus, recipe, costs, workers, paths)
            model, content = _encoded(outcome.model)
            decision = self._decide(gate, model, is_refit=False)
            if self.dry_run:
                return decision
            as_served = replace(model, costs=overlay(model.costs, self.config.costs))
            candidate = Candidate(content, mail.labels, _report(outcome, as_served), False)
            return store_and_promote(self.config, gate.incumbent, candidate, decision)

    def quick(self) -> Decision:
        mail = SiteMail(self.config)
        with quick_turn(self.config.state_dir) as is_ours:
            if not is_ours:
                return Decision(Reason.BUSY, "Another `ubefilter retrain` is running.")
            incumbent = load_incumbent(self.config)
            if decision := self._needless(mail, incumbent):
                return decision
            from ubefilter.trainer.training import refit

            gate = self._read(mail, incumbent, incumbent.model.features)
            model, content = _encoded(refit(incumbent.model, gate.corpus.vectors, gate.workers))
            decision = self._decide(gate, model, is_refit=True)
            if self.dry_run:
                return decision
            candidate = Candidate(content, mail.labels, None, True)
            settled = store_and_promote(self.config, incumbent, candidate, decision)
            if not decision.promotes:
                refusal.remember(self.config, incumbent, mail, decision)
            return settled

    def _needless(self, mail: SiteMail, incumbent: Incumbent) -> Decision | None:
        """Why a quick run should not even refit."""
        if ModelVersions(self.config).is_paused() and not self.force:
            return Decision(
                Reason.ROLLED_BACK,
                "A model was rolled back, so quick runs wait until another is activated.",
            )
        if incumbent.is_starter or not incumbent.model.provenance.fits:
            return Decision(
                Reason.NO_SITE_MODEL,
                "The site has no model of its own to refit yet. Run `ubefilter retrain`.",
            )
        for _ in mail:
            pass
        if mail.labels == incumbent.labels:
            return Decision(Reason.UNCHANGED, "The active model has learnt all of this mail.")
        return None if self.force else refusal.recall(self.config, incumbent, mail)

    def _read(self, mail: SiteMail, incumbent: Incumbent, features: FeatureSettings) -> "Gate":
        from ubefilter.retraining.gate import Gate
        from ubefilter.trainer.corpus import read_corpus
        from ubefilter.trainer.training import MIN_MESSAGES
        from ubefilter.trainer.workers import Workers

        workers = Workers(self.config.training.jobs)
        corpus = read_corpus(mail, features, self.config.limits, workers)
        print("\n".join(mail.summary()), file=sys.stderr)
        mail.require(MIN_MESSAGES)
        return Gate(self.config, mail, corpus, incumbent, replace(workers, quiet=True))

    def _decide(self, gate: "Gate", model: Model, is_refit: bool) -> Decision:
        if model.id == gate.incumbent.model.id:
            return Decision(Reason.UNCHANGED, "It is the same as the active model.", model=model.id)
        if ModelVersions(self.config).was_rolled_back(model.id):
            decision = Decision(Reason.ROLLED_BACK, "This very model was rolled back.")
        else:
            decision = gate.judge(model, is_refit)
        if self.force and not decision.promotes:
            text = f"--force overrides the refusal. {decision.text}"
            decision = replace(decision, reason=Reason.FORCED, text=text)
        if decision.promotes:
            _warn_of_unheeded(self.config, model, gate.incumbent)
        return replace(decision, model=model.id)


def _warn_of_unheeded(config: Config, model: Model, incumbent: Incumbent) -> None:
    tag, known = model.choose(config.costs).tag, incumbent.labels or {}
    heeded = [
        (model.score(model.read(each.raw, config.limits), tag) >= REQUIRED) == each.is_spam
        for each in read_corrections(config)
        if known.get(key(each.identity)) != each.is_spam
    ]
    if not all(heeded):
        print(
            f"warning: the new model, {tag.description}, still gets {heeded.count(False):,} of "
            f"the {len(heeded):,} new corrections wrong.",
            file=sys.stderr,
        )


def _report(outcome: "Outcome", model: Model) -> bytes | None:
    from ubefilter.trainer.report import render_report

    try:
        return render_report(outcome, model)
    except Exception as error:  # A fault in a chart must not cost the site its model.
        print(f"warning: cannot make the report: {error!r}", file=sys.stderr)
        return None


def _encoded(model: Model) -> tuple[Model, bytes]:
    content = encode_model(model)
    return replace(model, id=model_id(content)), content

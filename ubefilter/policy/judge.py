"""From a message and its envelope to a verdict, whatever fails. `decision.py` decides."""

from collections.abc import Callable

from ubefilter.budget import Causes, describe, with_retries
from ubefilter.config.site import Config
from ubefilter.message.mail import Envelope, Mail
from ubefilter.model.model import Model
from ubefilter.model.retrained_costs import without_site_costs
from ubefilter.policy.decision import decide
from ubefilter.policy.evidence import Evidence
from ubefilter.policy.lists import AccessLists
from ubefilter.policy.matching import network_set
from ubefilter.policy.personal import Personal
from ubefilter.policy.preferences import Wishes
from ubefilter.policy.recipients import Treatments
from ubefilter.policy.rules import Rules
from ubefilter.policy.verdict import (
    Action,
    Reason,
    Verdict,
)
from ubefilter.senders.sender import Senders

_NO_ENVELOPE = Envelope()


class Judge:
    """One model under one configuration. No message affects the verdict on another."""

    def __init__(self, model: Model, config: Config, *, prepared: bool = True) -> None:
        self.model = model = without_site_costs(model, config.state_dir / "models")
        self.config = config
        self.treatments = Treatments(model, config)
        self.choice = self.treatments.site.choice
        self.places = {id(vertex): place for place, vertex in enumerate(model.hull)}
        """Where each vertex stands on the hull, by its identity."""
        self.lists = AccessLists(config)
        self.rules = Rules(config.rules, config.limits)
        self.personal = Personal(config)
        self.wishes = Wishes(config)
        self.senders = Senders(config)
        self.may_block = config.senders.asks_dns
        """Whether judging may wait for DNS."""
        self.trusted_networks = network_set(config.policy.trusted_networks)
        if prepared:
            self.prepare()

    def prepare(self) -> None:
        """Build the scoring tables, which pays for all but a few messages."""
        self.model.prepare(self.treatments.vertices())

    def judge(
        self, raw: bytes, envelope: Envelope = _NO_ENVELOPE, may_reject: bool = True
    ) -> Verdict:
        """In the caller's own process. It never raises: a failure is a verdict too."""
        mail = Mail(raw, envelope)
        return self.ensure(
            lambda barred: self.decide(Evidence(self, mail, None, barred), may_reject)
        )

    def ensure(self, attempt: Callable[[Causes], Verdict]) -> Verdict:
        """The verdict of the first attempt that succeeds, each with fewer stages than the last."""
        try:
            return with_retries(attempt)
        except Exception as error:
            return self.failure(error)

    def failure(self, error: Exception) -> Verdict:
        """The verdict for a message that could not be judged at all."""
        policy = self.config.policy
        action = Action.ACCEPT if policy.shadow else Action(policy.on_error)
        return Verdict(action, None, Reason.INTERNAL_ERROR, self.model.id, error=describe(error))

    def decide(self, evidence: Evidence, may_reject: bool = True) -> Verdict:
        """One attempt, which may raise."""
        policy = self.config.policy
        decision = decide(evidence, may_reject and not (policy.dry_run or policy.shadow))
        if decision.score is None:
            return Verdict(decision.action, None, decision.reason, self.model.id)
        sender, left_out = evidence.sender_so_far, evidence.budget.left_out
        relayed, hits = evidence.look_up.relayed_client, decision.hits
        notes = [evidence.listed.note, sender.note, decision.note]
        notes += [relayed.doubt] if relayed else []
        for stage, cause in left_out.items():
            notes.append(f"judged without {stage}: {cause}")
        return Verdict(
            decision.action,
            decision.score,
            decision.reason,
            self.model.id,
            decision.vertex,
            decision.withheld,
            standing=sender.standing,
            rules=hits.names if hits.rules else (),
            points=hits.points if hits.rules and decision.vertex else 0.0,
            entry=decision.entry,
            note="; ".join(filter(None, notes)) or None,
            without=tuple(left_out),
            client=str(relayed.address) if relayed and relayed.address else None,
            relay=str(relayed.relay) if relayed else None,
            is_verified=sender.is_verified,
        )

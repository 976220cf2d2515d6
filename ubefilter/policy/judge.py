"""From a message and its envelope to a verdict."""

import traceback
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from ubefilter.config.patterns import parse_network
from ubefilter.config.site import Config
from ubefilter.message.mail import Envelope
from ubefilter.model.assessment import assess
from ubefilter.model.model import Model
from ubefilter.policy.lists import AccessLists
from ubefilter.policy.matching import NetworkTable
from ubefilter.policy.recipients import Treatment, Treatments
from ubefilter.policy.verdict import (
    ALLOWED_SCORE,
    DENIED_SCORE,
    GTUBE_SCORE,
    Action,
    Reason,
    Verdict,
)

_NO_ENVELOPE = Envelope()
_MILDEST_FIRST = (Action.TAG, Action.QUARANTINE, Action.REJECT)


class Judge:
    """One model under one configuration. No message affects the verdict on another."""

    def __init__(self, model: Model, config: Config, *, prepared: bool = True) -> None:
        self.model = model
        self.config = config
        self._treatments = Treatments(model, config)
        self.choice = self._treatments.choice
        self._lists = AccessLists(config.policy)
        self._trusted = NetworkTable(
            {parse_network(entry): True for entry in config.policy.trusted_networks}
        )
        if prepared:
            self.prepare()

    def prepare(self) -> None:
        """Build the scoring tables, which pays for all but a few messages."""
        self.model.prepare(self._treatments.vertices())

    def judge(
        self, raw: bytes, envelope: Envelope = _NO_ENVELOPE, may_reject: bool = True
    ) -> Verdict:
        """Never raises: a failure is a verdict too."""
        try:
            return self._decide(raw, envelope, may_reject)
        except Exception as error:
            return self.failure(error)

    def failure(self, error: Exception) -> Verdict:
        """The verdict for a message that could not be judged."""
        description = f"{type(error).__name__}: {error}"
        if frames := traceback.extract_tb(error.__traceback__, limit=-1):
            description += f" ({Path(frames[0].filename).name}:{frames[0].lineno})"
        action = Action(self.config.policy.on_error)
        return Verdict(action, None, Reason.INTERNAL_ERROR, self.model.id, error=description)

    def _decide(self, raw: bytes, envelope: Envelope, may_reject: bool) -> Verdict:
        if envelope.authenticated:
            return Verdict(Action.ACCEPT, None, Reason.AUTHENTICATED, self.model.id)
        if self._trusted.find(envelope.client_address):
            return Verdict(Action.ACCEPT, None, Reason.TRUSTED_NETWORK, self.model.id)
        limit = self.config.limits.recipients
        found = [self._treatments.find(recipient) for recipient in envelope.recipients[:limit]]
        treatments = [treatment for treatment in found if treatment is not None]
        if len(envelope.recipients) > limit or not found:
            treatments.append(self._treatments.site)
        if not treatments:
            return Verdict(Action.ACCEPT, None, Reason.EXEMPT_RECIPIENT, self.model.id)
        verdict = self._weigh(raw, envelope, treatments)
        if verdict.action in (Action.REJECT, Action.QUARANTINE):
            # An exempt recipient must get the message, and one past the limit may be exempt.
            if len(envelope.recipients) > limit or None in found:
                return replace(verdict, action=Action.TAG)
            if self.config.policy.dry_run or not may_reject:
                return replace(verdict, action=Action.TAG, withheld=verdict.action)
        return verdict

    def _weigh(self, raw: bytes, envelope: Envelope, treatments: list[Treatment]) -> Verdict:
        """Recipients share one copy of the message, so the mildest of their verdicts stands."""
        model_id = self.model.id
        document = self.model.read(raw, self.config.limits)
        if document.message.gtube:
            action = _mildest(each.gtube_action for each in treatments)
            return Verdict(action, GTUBE_SCORE, Reason.GTUBE, model_id)
        listed = self._lists.find(raw, envelope)
        if listed is Reason.ALLOWED_NETWORK or listed is Reason.ALLOWED_SENDER:
            return Verdict(Action.ACCEPT, ALLOWED_SCORE, listed, model_id)
        if listed is not None:
            action = _mildest(each.reject_action for each in treatments)
            return Verdict(action, DENIED_SCORE, listed, model_id)
        found = assess(self.model, document, [each.choice for each in treatments])
        action = Action.TAG if found.is_tagged else Action.ACCEPT
        if found.is_rejected:
            action = _mildest(each.reject_action for each in treatments)
        return Verdict(action, found.score, Reason.CONTENT, model_id, found.vertex)


def _mildest(actions: Iterable[Action]) -> Action:
    return min(actions, key=_MILDEST_FIRST.index)

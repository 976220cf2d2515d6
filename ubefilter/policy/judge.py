"""From a message and its envelope to a verdict."""

import traceback
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from ubefilter.config.patterns import parse_network
from ubefilter.config.site import Config
from ubefilter.features.document import Document
from ubefilter.message.mail import Envelope, Mail
from ubefilter.model.assessment import assess
from ubefilter.model.model import Model
from ubefilter.policy.lists import AccessLists, Listed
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
from ubefilter.senders.sender import Sender, Senders

_NO_ENVELOPE = Envelope()
_MILDEST_FIRST = (Action.TAG, Action.QUARANTINE, Action.REJECT)


class Judge:
    """One model under one configuration. No message affects the verdict on another."""

    def __init__(self, model: Model, config: Config, *, prepared: bool = True) -> None:
        self.model = model
        self.config = config
        self._treatments = Treatments(model, config)
        self.choice = self._treatments.choice
        self._lists = AccessLists(config)
        self._senders = Senders(config)
        self.may_block = self._senders.may_block
        """Whether `look_up` may wait for DNS."""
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
        """Look the sender up, and decide."""
        return self.decide(Mail(raw, envelope), None, may_reject)

    def look_up(self, mail: Mail, since: float | None = None) -> Sender:
        """The one step that may wait, for DNS. It never raises: a failure accuses nobody.

        The wait is counted from `since`, a reading of `time.monotonic`, or else from now.
        """
        if isinstance(self._treatments_of(mail.envelope), Reason):
            return Sender()
        try:
            return self._senders.look_up(mail, since)
        except Exception as error:
            return Sender(note=f"the sender could not be looked up: {_describe(error)}")

    def decide(
        self,
        mail: Mail,
        sender: Sender | None = None,
        may_reject: bool = True,
        document: Document | None = None,
    ) -> Verdict:
        """Never raises: a failure is a verdict too. A caller may bring the steps already done."""
        try:
            return self._decide(mail, sender or self.look_up(mail), may_reject, document)
        except Exception as error:
            return self.failure(error)

    def failure(self, error: Exception) -> Verdict:
        """The verdict for a message that could not be judged."""
        policy = self.config.policy
        action = Action.ACCEPT if policy.shadow else Action(policy.on_error)
        return Verdict(action, None, Reason.INTERNAL_ERROR, self.model.id, error=_describe(error))

    def _treatments_of(self, envelope: Envelope) -> list[Treatment | None] | Reason:
        """Each recipient's, or None for one who may be exempt; or why the mail passes unscored."""
        if envelope.authenticated:
            return Reason.AUTHENTICATED
        if self._trusted.find(envelope.client_address):
            return Reason.TRUSTED_NETWORK
        limit = self.config.limits.recipients
        found = [self._treatments.find(recipient) for recipient in envelope.recipients[:limit]]
        if len(envelope.recipients) > limit:
            found += [self._treatments.site, None]
        if found and not any(found):
            return Reason.EXEMPT_RECIPIENT
        return found or [self._treatments.site]

    def _decide(
        self, mail: Mail, sender: Sender, may_reject: bool, document: Document | None
    ) -> Verdict:
        found = self._treatments_of(mail.envelope)
        if isinstance(found, Reason):
            return Verdict(Action.ACCEPT, None, found, self.model.id)
        document = document or self.model.read(mail.raw, self.config.limits)
        listed = self._lists.find(mail.envelope, sender)
        verdict = self._weigh(document, listed, [each for each in found if each is not None])
        note = "; ".join(filter(None, (listed.note, sender.note))) or None
        verdict = replace(verdict, standing=sender.standing, note=note)
        if verdict.action in (Action.REJECT, Action.QUARANTINE):
            if None in found:  # An exempt recipient must get the message.
                return replace(verdict, action=Action.TAG)
            if self.config.policy.dry_run or self.config.policy.shadow or not may_reject:
                return replace(verdict, action=Action.TAG, withheld=verdict.action)
        return verdict

    def _weigh(self, document: Document, listed: Listed, treatments: list[Treatment]) -> Verdict:
        """Recipients share one copy of the message, so the mildest of their verdicts stands."""
        model_id = self.model.id
        if document.message.gtube:
            action = _mildest(each.gtube_action for each in treatments)
            return Verdict(action, GTUBE_SCORE, Reason.GTUBE, model_id)
        if listed.reason in (Reason.ALLOWED_NETWORK, Reason.ALLOWED_SENDER):
            return Verdict(
                Action.ACCEPT, ALLOWED_SCORE, listed.reason, model_id, entry=listed.entry
            )
        if listed.reason is not None:
            action = _mildest(each.reject_action for each in treatments)
            return Verdict(action, DENIED_SCORE, listed.reason, model_id, entry=listed.entry)
        found = assess(self.model, document, [each.choice for each in treatments])
        action = Action.TAG if found.is_tagged else Action.ACCEPT
        if found.is_rejected:
            action = _mildest(each.reject_action for each in treatments)
        return Verdict(action, found.score, Reason.CONTENT, model_id, found.vertex)


def _describe(error: Exception) -> str:
    description = f"{type(error).__name__}: {error}"
    if frames := traceback.extract_tb(error.__traceback__, limit=-1):
        description += f" ({Path(frames[0].filename).name}:{frames[0].lineno})"
    return description


def _mildest(actions: Iterable[Action]) -> Action:
    return min(actions, key=_MILDEST_FIRST.index)

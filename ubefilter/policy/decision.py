"""The whole decision about a message, from top to bottom.

Some mail is not filtered. For the rest, the first of `OVERRIDES` that applies decides, and if none
does, the score. The recipients' own preferences may then change that, and a rejection may
become a tag. `Evidence` does the reading, looking up and scoring, and only what is asked of it.
"""

from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from ubefilter.budget import Stage
from ubefilter.model.choice import Vertex
from ubefilter.model.model import REQUIRED
from ubefilter.policy.evidence import Evidence
from ubefilter.policy.preferences import Listing, Wish
from ubefilter.policy.recipients import Treatment
from ubefilter.policy.rules import NO_HITS, Hits
from ubefilter.policy.verdict import ALLOWED_SCORE, DENIED_SCORE, GTUBE_SCORE, Action, Reason

_MILDEST_FIRST = (Action.TAG, Action.QUARANTINE, Action.REJECT)
_OPEN_TO_WISHES = (Reason.CONTENT, Reason.CORRECTION, Reason.LISTED_CLIENT)


class Decision(Struct, frozen=True):
    action: Action
    score: float | None
    reason: Reason
    entry: str | None = None
    hits: Hits = NO_HITS
    vertex: Vertex | None = None
    note: str | None = None
    withheld: Action | None = None


def decide(evidence: Evidence, may_reject: bool) -> Decision:
    if evidence.mail.envelope.authenticated:
        return _outgoing(evidence, may_reject)
    if evidence.is_from_trusted_network:
        return Decision(Action.ACCEPT, None, Reason.TRUSTED_NETWORK)
    if evidence.is_our_digest:
        return Decision(Action.ACCEPT, None, Reason.DIGEST)
    if not evidence.treatments:
        return Decision(Action.ACCEPT, None, Reason.EXEMPT_RECIPIENT)
    for override in OVERRIDES:
        if overridden := override(evidence):
            break
    decision = _as_preferred(overridden or _by_score(evidence), evidence)
    return _softened(decision, evidence, may_reject)


def _outgoing(evidence: Evidence, may_reject: bool) -> Decision:
    """A logged-in client's mail is refused or passes as it is. Its score is for counting."""
    if refusal := _denied(evidence) or _rejecting_rule(evidence):
        if may_reject:
            return replace(refusal, action=Action.REJECT)
        return replace(refusal, action=Action.ACCEPT, withheld=Action.REJECT)
    if not evidence.mail.envelope.login:
        return Decision(Action.ACCEPT, None, Reason.AUTHENTICATED)
    scored = _gtube(evidence) or _other_rule(evidence) or _by_score(evidence)
    # With no vertex, it stays out of the estimate of incoming mail's spam rate.
    return replace(scored, action=Action.ACCEPT, reason=Reason.AUTHENTICATED, vertex=None)


def _denied(evidence: Evidence) -> Decision | None:
    """First, since it needs nothing of the body, and so no body can get round it."""
    listed = evidence.listed
    if listed.reason in (Reason.DENIED_NETWORK, Reason.DENIED_SENDER):
        return Decision(_reject_action(evidence), DENIED_SCORE, listed.reason, listed.entry)
    return None


def _gtube(evidence: Evidence) -> Decision | None:
    if evidence.message.gtube:
        action = _mildest(each.gtube_action for each in evidence.treatments)
        return Decision(action, GTUBE_SCORE, Reason.GTUBE)
    return None


def _allowed(evidence: Evidence) -> Decision | None:
    listed = evidence.listed
    if listed.reason in (Reason.ALLOWED_NETWORK, Reason.ALLOWED_SENDER):
        return Decision(Action.ACCEPT, ALLOWED_SCORE, listed.reason, listed.entry)
    return None


def _rejecting_rule(evidence: Evidence) -> Decision | None:
    hits = evidence.hits
    if hits.action == "reject":
        return Decision(_reject_action(evidence), DENIED_SCORE, Reason.RULE, hits.decider, hits)
    return None


def _other_rule(evidence: Evidence) -> Decision | None:
    hits = evidence.hits
    if hits.action == "accept":
        return Decision(Action.ACCEPT, ALLOWED_SCORE, Reason.RULE, hits.decider, hits)
    if hits.action == "tag":
        return _at_least_tagged(evidence, Reason.RULE, hits.decider)
    return None


def _forged(evidence: Evidence) -> Decision | None:
    return _at_least_tagged(evidence, Reason.DMARC_POLICY) if evidence.sender.is_forged else None


def _correction(evidence: Evidence) -> Decision | None:
    """Where the recipients' corrections agree with the score, the score stays."""
    is_spam = evidence.corrected_as_spam
    if is_spam is None or is_spam == evidence.assessment.is_tagged:
        return None
    action, score = (Action.TAG, REQUIRED) if is_spam else (Action.ACCEPT, 0.0)
    return Decision(action, score, Reason.CORRECTION, hits=evidence.hits)


def _listed_client(evidence: Evidence) -> Decision | None:
    if evidence.sender.has_listed_client and evidence.corrected_as_spam is not False:
        return _at_least_tagged(evidence, Reason.LISTED_CLIENT)
    return None


OVERRIDES = (
    _denied,
    _gtube,
    _allowed,
    _rejecting_rule,
    _other_rule,
    _forged,
    _correction,
    _listed_client,
)
"""In the order of the table of reasons in docs/policy.md."""


def _by_score(evidence: Evidence) -> Decision:
    found, left_out = evidence.assessment, evidence.budget.left_out
    action = Action.TAG if found.is_tagged else Action.ACCEPT
    # A stage that was left out might have excused the message, so it is only tagged.
    is_in_doubt = Stage.RULES in left_out or (
        Stage.DNS in left_out and not evidence.sender.is_forged
    )
    if evidence.is_past_rejecting_point and not is_in_doubt:
        # So is one that any of its readers wants.
        action = Action.TAG if False in evidence.opinions else _reject_action(evidence)
    return Decision(action, found.score, Reason.CONTENT, hits=evidence.hits, vertex=found.vertex)


def _as_preferred(site: Decision, evidence: Evidence) -> Decision:
    """Recipients share one copy, so their choices move it only if they all want the same."""
    is_final = site.action is not Action.ACCEPT and site.reason not in _OPEN_TO_WISHES
    if is_final or not evidence.wishes:
        return site
    wishes = dict.fromkeys(zip(evidence.wishes, evidence.recipients, strict=True))
    own = [_as_wished(site, *each, evidence) for each in wishes]
    if len({each.action is Action.ACCEPT for each in own}) == 1:
        note = next((wish.note for wish, _ in wishes if wish.note), None)
        return replace(min(own, key=lambda each: each.score or 0.0), note=note)
    # Whoever wants the message can still find it in Junk.
    action = Action.ACCEPT if site.action is Action.ACCEPT else Action.TAG
    return replace(site, action=action, note="its recipients' preferences disagree")


def _as_wished(
    site: Decision, wish: Wish, treatment: Treatment | None, evidence: Evidence
) -> Decision:
    """For one recipient alone. No wish rejects mail, or passes what the admin's rules tag."""
    is_passed = site.action is Action.ACCEPT
    if treatment is None or site.hits.action == "tag":
        return site
    if wish.listing is Listing.BLOCK:
        blocked = Decision(Action.TAG, REQUIRED, Reason.RECIPIENT_BLOCKED, wish.entry, site.hits)
        return blocked if is_passed else site
    if site.reason not in _OPEN_TO_WISHES:
        return site
    if wish.listing is Listing.ALLOW:
        return Decision(Action.ACCEPT, ALLOWED_SCORE, Reason.RECIPIENT_ALLOWED, wish.entry)
    is_accused = evidence.sender.is_forged or evidence.sender.has_listed_client
    if wish.cost_ratio is None or is_accused or evidence.corrected_as_spam is not None:
        return site
    found = evidence.assessment_at(treatment, wish.cost_ratio)
    action = (Action.TAG if is_passed else site.action) if found.is_tagged else Action.ACCEPT
    return Decision(action, found.score, Reason.CONTENT, hits=site.hits, vertex=found.vertex)


def _softened(decision: Decision, evidence: Evidence, may_reject: bool) -> Decision:
    if decision.action not in (Action.REJECT, Action.QUARANTINE):
        return decision
    if None in evidence.recipients:  # An exempt recipient must get the message.
        return replace(decision, action=Action.TAG)
    # A relay that has accepted the message would bounce it, to a forged address.
    would_bounce = decision.action is Action.REJECT and evidence.look_up.relayed_client
    if would_bounce or not may_reject:
        return replace(decision, action=Action.TAG, withheld=decision.action)
    return decision


def _at_least_tagged(evidence: Evidence, reason: Reason, entry: str | None = None) -> Decision:
    if evidence.assessment.is_tagged:
        return _by_score(evidence)
    return Decision(Action.TAG, REQUIRED, reason, entry, evidence.hits)


def _reject_action(evidence: Evidence) -> Action:
    return _mildest(each.reject_action for each in evidence.treatments)


def _mildest(actions: Iterable[Action]) -> Action:
    """Recipients share one copy of the message, so the mildest of their verdicts stands."""
    return min(actions, key=_MILDEST_FIRST.index)

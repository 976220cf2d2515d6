"""The decision about one message: an action, and a stable code for its reason."""

import math
from enum import StrEnum

from msgspec import Struct

from ubefilter.budget import Stage
from ubefilter.model.choice import Vertex
from ubefilter.model.model import REQUIRED
from ubefilter.senders.kinds import Standing

# SpamAssassin's scores for the same events, so that rules written for it keep working.
GTUBE_SCORE = 1000.0
DENIED_SCORE = 100.0
ALLOWED_SCORE = -100.0


class Action(StrEnum):
    ACCEPT = "accept"
    TAG = "tag"
    QUARANTINE = "quarantine"
    REJECT = "reject"
    DEFER = "defer"


class Reason(StrEnum):
    CONTENT = "content"
    GTUBE = "gtube"
    AUTHENTICATED = "authenticated"
    LOGIN_STOPPED = "login_stopped"
    TRUSTED_NETWORK = "trusted_network"
    DIGEST = "digest"
    EXEMPT_RECIPIENT = "exempt_recipient"
    ALLOWED_NETWORK = "allowed_network"
    ALLOWED_SENDER = "allowed_sender"
    DENIED_NETWORK = "denied_network"
    DENIED_SENDER = "denied_sender"
    RULE = "rule"
    RECIPIENT_ALLOWED = "recipient_allowed"
    RECIPIENT_BLOCKED = "recipient_blocked"
    DMARC_POLICY = "dmarc_policy"
    CORRECTION = "correction"
    LISTED_CLIENT = "listed_client"
    INTERNAL_ERROR = "internal_error"
    TOO_MANY_FIELDS = "too_many_fields"


_SPAM_ACTIONS = frozenset({Action.TAG, Action.QUARANTINE, Action.REJECT})
# Neither names the score or the list, which would help a sender to get around them.
_REPLIES = {
    Action.REJECT: "550 5.7.1 Message rejected as spam",
    Action.DEFER: "451 4.3.0 The spam filter failed; try again later",
}


class Verdict(Struct, frozen=True, omit_defaults=True):
    action: Action
    score: float | None
    """None if the message passed unscored."""
    reason: Reason
    model_id: str
    vertex: Vertex | None = None
    """The hull vertex that gave the score, if the content decided."""
    withheld: Action | None = None
    """The stronger action that a dry run, or a place that cannot reject, turned into a tag."""
    error: str | None = None
    """What failed, for the log."""
    standing: Standing = Standing.UNKNOWN
    rules: tuple[str, ...] = ()
    """The names of the site's rules that matched."""
    points: float = 0.0
    """What those rules added to the score."""
    entry: str | None = None
    """The list entry or the rule that decided."""
    note: str | None = None
    """For the admin: why an allow entry failed, or what DNS said. It may quote the message."""
    without: tuple[Stage, ...] = ()
    """The stages that failed or ran out of time. The note says why."""
    contact: str | None = None
    """Whom the user of a stopped login is to ask."""
    client: str | None = None
    """The true client, where a relay names one. Otherwise the envelope's stands."""
    relay: str | None = None
    """The known relay that had accepted the message."""
    is_verified: bool = False
    """Whether the From address is proven."""

    @property
    def is_spam(self) -> bool:
        return self.action in _SPAM_ACTIONS

    @property
    def reply(self) -> str | None:
        """The SMTP reply that refuses the message, if it is refused."""
        if self.reason is Reason.TOO_MANY_FIELDS:
            return "451 4.3.4 The message has too many X-Spam header fields"
        if self.reason is Reason.LOGIN_STOPPED:
            return f"451 4.7.1 This account is stopped for sending unusual mail; ask {self.contact}"
        return _REPLIES.get(self.action)


def display_score(score: float) -> str:
    """One decimal, never rounded up to the tagging point from below it."""
    if abs(score) > GTUBE_SCORE:
        score = math.copysign(GTUBE_SCORE, score)
    elif REQUIRED - 0.1 < score < REQUIRED:
        score = REQUIRED - 0.1
    return f"{score:z.1f}"

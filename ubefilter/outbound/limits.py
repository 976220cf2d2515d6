"""When a login has sent too much. `python -m benchmarks.outbound` measures these rules."""

from enum import Enum, StrEnum, auto

from msgspec import Struct

from ubefilter.config.outbound import OutboundSettings, login_name
from ubefilter.config.patterns import parse_client
from ubefilter.model.model import REQUIRED

DOUBTFUL_SCORE = 1.0
"""About one good message in ten scores this much, and nine spam in ten."""
PAUSE_SECONDS = 1.0
DOUBTFUL_AFTER_A_PAUSE = 2.5
"""A person or a mail program pauses between messages, and a hijacker's script seldom does."""
RECIPIENTS_PER_POINT = 20
"""A letter to a club is one sample of its author's mail, so only a high score counts against it."""
NEW_NETWORK_POINTS = 2.0
"""Most hijackers use a network that their victim never has, but so does a user who travels."""
SUSPECT_SHARE = 1 / 3
"""Once so much of its mail to new recipients is suspect, the rest is not believed either."""
GROWTH = 2
"""A login may write to this many times the new recipients of its busiest day."""
SPAM_WEIGHT = 2.5
"""The least that one spam adds to a run, so the default limit allows 20 in a row."""
GOOD_WEIGHT = 0.25
"""What a good message takes off a run, so that a busy login's false positives do not add up."""


def network_of(client: str | None) -> str:
    """About one provider's share of addresses: a /16 in IPv4, and a /32 in IPv6."""
    address = parse_client(client)
    return address.packed[: 2 if address.version == 4 else 4].hex() if address else ""


class Kind(Enum):
    GOOD = auto()
    DOUBTFUL = auto()
    SPAM = auto()

    @classmethod
    def of(cls, score: float | None, recipients: int, pause: float, is_away: bool) -> "Kind":
        """`pause` is the seconds since the login's last message. An unscored one is doubtful."""
        if score is None:
            return cls.DOUBTFUL
        if score >= REQUIRED:
            return cls.SPAM
        least = DOUBTFUL_SCORE if pause < PAUSE_SECONDS else DOUBTFUL_AFTER_A_PAUSE
        is_good = score + NEW_NETWORK_POINTS * is_away < max(
            least, recipients / RECIPIENTS_PER_POINT
        )
        return cls.GOOD if is_good else cls.DOUBTFUL


class Cause(StrEnum):
    SPAM = "spam"
    NEW_RECIPIENTS = "new_recipients"


class Usage(Struct, frozen=True):
    """One login's last 24 hours."""

    new: int = 0
    """Recipients that it had not written to before."""
    suspect: int = 0
    """Recipients of its spam, and new recipients of its doubtful mail."""
    run: float = 0.0
    """Its recent spam, less its good mail since. This counts spam to the same few recipients."""


class Allowance(Struct, frozen=True):
    new: int
    spam: int
    counts_doubtful: bool = True
    """False if the admin has vouched for the login's volume, so that only spam is suspect."""

    def run_after(self, run: float, days: float, kind: Kind, recipients: int) -> float:
        """The run after one more message, so many days after the last."""
        weight = {Kind.SPAM: max(recipients, SPAM_WEIGHT), Kind.DOUBTFUL: 0}.get(kind, -GOOD_WEIGHT)
        return max(max(run - max(days, 0) * self.spam, 0) + weight, 0)

    def passed_by(self, usage: Usage, busiest_day: int) -> Cause | None:
        mostly_suspect = self.counts_doubtful and usage.suspect >= SUSPECT_SHARE * usage.new
        if max(usage.suspect, usage.run, usage.new if mostly_suspect else 0) > self.spam:
            return Cause.SPAM
        return Cause.NEW_RECIPIENTS if usage.new > max(self.new, GROWTH * busiest_day) else None


class Allowances:
    def __init__(self, settings: OutboundSettings) -> None:
        self._usual = Allowance(settings.new_recipients, settings.spam_recipients)
        self._own = {
            login_name(login): Allowance(
                limits.new_recipients, limits.spam_recipients or settings.spam_recipients, False
            )
            for limits in settings.logins
            for login in limits.match
        }

    def of(self, login: str) -> Allowance:
        return self._own.get(login, self._usual)

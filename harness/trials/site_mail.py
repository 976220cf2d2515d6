"""Any number of messages from a few, their senders' DNS, and the verdicts that they are due."""

import math
import re
import time
from collections import Counter
from functools import cache

from harness.dns_server import DnsServer
from harness.smtp import crlf
from ubefilter.message.headers import header_start
from ubefilter.message.mail import Envelope, Mail
from ubefilter.model.file import load_model
from ubefilter.policy.evidence import Evidence
from ubefilter.policy.headers import HeaderEdits
from ubefilter.policy.judge import Judge
from ubefilter.senders.kinds import Standing
from ubefilter.senders.proof import Outcome, Proof
from ubefilter.senders.sender import NOT_LOOKED_UP, Sender

DOMAINS = 11
"""Few, since each new scoring process asks anew about all of them."""
NEW_NAME_EVERY = 40
"""One message in so many comes from a host that no DNS cache has seen."""
DNS_FAULT_SECONDS = 10
"""A message that is sent so soon after DNS has misbehaved may arrive with its sender unknown."""
SLOW_SECONDS = 1
"""So may one that takes this long, since on a busy machine even our DNS server can be late."""
MAX_UNDER_WAY = 100_000

_SPF = "v=spf1 ip4:192.0.2.0/24 -all"
_FORGED = b"X-Spam-Flag: NO\r\nX-Spam-Status: No,\r\n\tscore=-9.0\r\nX-Spam-Flag: NO\r\n"
_FROM_DOMAIN = re.compile(rb"(?im)^(From:.*@)[\w.-]+")
_STATUS = re.compile(r" (?:standing=(\w+) )?model=(\w+)$")
_FAILED = Sender(Standing.UNKNOWN, Proof(Outcome.UNKNOWN, "DNS failed"))


class FaultyDns(DnsServer):
    """Every name has an SPF record. `faults` is an iterator of what the next questions meet."""

    poll_seconds = 0.2

    def __init__(self):
        super().__init__(otherwise={"TXT": [_SPF]}, ttl=3600)
        self.faults, self.last_fault = iter(()), -math.inf

    def look_up(self, question):
        self.questions.clear()
        if fault := next(self.faults, None):
            self.last_fault = time.monotonic()
        return fault or super().look_up(question)


class SiteMail:
    """Each copy of a message has its own number, in a field and in the envelope.

    The models do not read that number, so each verdict is worked out only once. If they did, the
    trial would fail.
    """

    def __init__(self, messages, models, config, dns, tells_client):
        """`tells_client` says, of a message's place in `messages`, whether the daemon is told."""
        self._messages = [_prepared(raw, place) for place, raw in enumerate(messages)]
        for place in range(0, DOMAINS, 2):
            dns.records[f"_dmarc.{_domain(place)}", "TXT"] = ["v=DMARC1; p=none"]
        self._dns, self._tells_client = dns, tells_client
        self._judges = {each.id: Judge(each, config) for each in map(load_model, models)}
        self._verdict = cache(self._verdict)
        judge = next(iter(self._judges.values()))
        self._senders = [Evidence(judge, self._mail(n)).sender for n in range(len(messages))]
        self._standings = [each.standing for each in self._senders]
        self._first_tried = {}
        self.models_in_use = set(self._judges)
        self.seen = Counter()
        """The models and the standings that mail has arrived with."""

    def note_try(self, number):
        self._first_tried.setdefault(number, time.monotonic())
        self._first_tried.pop(number - MAX_UNDER_WAY, None)

    def message(self, number):
        return b"X-Number: %d\r\n" % number + self._messages[number % len(self._messages)]

    @staticmethod
    def recipient(number):
        return f"user{number}@example.org"

    def envelope(self, number):
        """The addresses are new each time, so that a cache without a bound would show."""
        place = number % len(self._messages)
        recipients = (self.recipient(number),)
        if not self._tells_client(place):
            return Envelope(recipients=recipients)
        host = f"h{number}." * (place % NEW_NAME_EVERY == 0) + _domain(place)
        client = f"{'192.0.2' if place % 3 else '198.51.100'}.{number % 251}"
        return Envelope(client, f"{number}@{host}", recipients, helo="mail.example.net")

    def is_rejected(self, number):
        place = number % len(self._messages)
        cases = ((model, each) for model in self.models_in_use for each in self._allowed(number))
        return any(self._verdict(place, *case) is None for case in cases)

    def is_right(self, number, fields):
        place, fields = number % len(self._messages), _comparable(fields)
        if not (fields and (status := _STATUS.search(fields[-1]))):
            return False
        standing, model = Standing(status[1] or Standing.UNKNOWN), status[2]
        allowed = self._allowed(number)
        if model not in self.models_in_use or standing not in allowed:
            return False
        self.seen[model] += 1
        self.seen[standing if standing == self._standings[place] else "DNS failed"] += 1
        # What DNS might have excused is only tagged.
        ways = (True, False) if Standing.UNKNOWN in allowed[1:] else (True,)
        # If the site's own MX cannot be looked up, the client may be a relay, and is not checked.
        return any(
            fields == self._verdict(place, model, standing, may_reject, failed)
            for may_reject in ways
            for failed in (_FAILED, NOT_LOOKED_UP)
        )

    def _allowed(self, number):
        start = self._first_tried[number]
        is_slow = time.monotonic() - start > SLOW_SECONDS
        may_fail = is_slow or start - self._dns.last_fault < DNS_FAULT_SECONDS
        return [self._standings[number % len(self._messages)], *[Standing.UNKNOWN] * may_fail]

    def _mail(self, number):
        return Mail(self.message(number), self.envelope(number))

    def _verdict(self, place, model, standing, may_reject=True, failed=_FAILED):
        """The fields that the message is to arrive with, or None if it is to be rejected."""
        judge, mail = self._judges[model], self._mail(place)
        evidence = Evidence(judge, mail)
        evidence.sender = self._senders[place] if standing == self._standings[place] else failed
        verdict = judge.decide(evidence, may_reject and self._tells_client(place))
        assert verdict.score is not None, verdict
        fields = HeaderEdits(verdict, judge.config.policy).fields
        return None if verdict.reply else _comparable(map(": ".join, fields))


def _domain(place):
    return f"sender{place % DOMAINS}.example"


def _prepared(raw, place):
    raw = _FROM_DOMAIN.sub(rb"\1" + _domain(place).encode(), raw[header_start(raw) :], 1)
    return _FORGED * (place % 7 == 0) + crlf(raw)


def _comparable(fields):
    """Less the stars, which Exim draws for itself from the rounded score, and the random id."""
    varying = ("X-Spam-Level:", "X-Ubefilter-Id:")
    return sorted(field for field in fields if not field.startswith(varying))

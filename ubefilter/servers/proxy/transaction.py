"""One message from MAIL to the last reply: what is refused here, judged, and passed on."""

import asyncio
import os
import time
from collections import Counter
from collections.abc import Container
from contextlib import AbstractContextManager
from dataclasses import dataclass, field

from ubefilter.config.patterns import parse_client
from ubefilter.message.headers import split_message
from ubefilter.message.mail import Envelope, Mail
from ubefilter.policy.log import log
from ubefilter.servers.peers import vouched_for
from ubefilter.servers.proxy import replies
from ubefilter.servers.proxy.arguments import Argument
from ubefilter.servers.proxy.downstream import Downstream
from ubefilter.servers.proxy.origin import MAX_HOPS, Origin
from ubefilter.servers.proxy.partial_delivery import RefusedRecipients
from ubefilter.servers.proxy.plan import Plan
from ubefilter.servers.proxy.relay import Relay
from ubefilter.servers.proxy.replies import Reply
from ubefilter.servers.service import Service
from ubefilter.servers.spool import Overflow, Spool, Spools

FIELDS_SEARCHED = 1000
"""For Received. Not `limits.header_count`, since a low one would hide a loop."""
BYTES_SEARCHED = 1024 * 1024

_OVERFLOWS: dict[Overflow | None, Reply] = {
    Overflow.TOO_BIG: replies.TOO_BIG,
    Overflow.NO_ROOM: replies.NO_STORAGE,
}


@dataclass(frozen=True, slots=True)
class Shared:
    """What the transactions of one worker have in common."""

    plan: Plan
    service: Service
    downstream: Downstream
    spools: Spools
    refused: RefusedRecipients = field(default_factory=RefusedRecipients)
    open_by_client: Counter[str | None] = field(default_factory=Counter)


class Transaction:
    def __init__(
        self, shared: Shared, origin: Origin, sender: Argument, promised: Container[str]
    ) -> None:
        """`promised` holds the downstream's extensions as the client was told them."""
        self._promised = promised
        self._shared, self._plan = shared, shared.plan
        self._origin, self._sender = origin, sender
        self._relay = Relay(shared.downstream, self._plan.forward.lmtp, origin, sender)
        self._some_deferred = False
        told = origin.xforward.get("IDENT", "")
        self._queue_id = told if told.isalnum() else os.urandom(6).hex().upper()
        shared.open_by_client[origin.address] += 1

    @property
    def recipient_count(self) -> int:
        return len(self._relay.recipients)

    async def begin(self) -> Reply:
        if self._sender.size > self._plan.limits.message_bytes:
            return replies.TOO_BIG
        # Each holds one of the downstream's few connections.
        already = self._shared.open_by_client[self._origin.address]
        if not self._origin.trusted and already > self._plan.settings.client_transactions:
            return replies.CLIENT_TOO_BUSY
        reply = await self._relay.mail()
        if not self._relay.broken and self._breaks_promise(self._sender):
            return replies.OFFER_WITHDRAWN
        return reply

    async def add_recipient(self, recipient: Argument) -> Reply:
        if self._relay.broken:
            reply = replies.DOWNSTREAM_FAULT
        elif not self._plan.serves(recipient):
            reply = replies.RELAY_DENIED
        elif self._breaks_promise(recipient):
            reply = replies.OFFER_WITHDRAWN
        elif self.recipient_count >= self._plan.limits.recipients or self._keep_apart(recipient):
            reply = replies.TOO_MANY_RECIPIENTS
        else:
            reply = await self._relay.rcpt(recipient)
        self._some_deferred |= not (reply.ok or reply.permanent)
        return reply

    def invite_data(self) -> Reply:
        if self._relay.broken:
            return replies.DOWNSTREAM_FAULT
        if self.recipient_count:
            return replies.SEND_DATA
        # RFC 2033 4.2 demands the 503.
        deferred = self._some_deferred and not self._origin.lmtp
        return replies.NO_RECIPIENTS_YET if deferred else replies.NEED_RCPT

    def open_spool(self) -> AbstractContextManager[Spool]:
        client = self._origin.client_address
        return self._shared.spools.open(client or self._origin.address, is_relay=client is None)

    async def deliver(self, spool: Spool, client: asyncio.BaseTransport) -> list[Reply]:
        """One reply for an SMTP client, and one for each recipient for an LMTP client."""
        rejection = None
        if not spool.overflow:
            now = time.monotonic()
            rejection = await asyncio.to_thread(self._filter, spool, now, client)
        if refusal := rejection or _OVERFLOWS.get(spool.overflow):
            answers = [refusal] * self.recipient_count
        else:
            answers = await self._relay.data(spool.blocks())
        failure = next((answer for answer in answers if not answer.ok), None)
        if failure and not rejection:
            log(f"queue_id={self._queue_id} was not delivered to every recipient: {failure}")
        return answers if self._origin.lmtp else [self._merge(answers)]

    def close(self) -> None:
        self._relay.close()
        counts, address = self._shared.open_by_client, self._origin.address
        counts[address] -= 1
        if not counts[address]:
            del counts[address]

    def _breaks_promise(self, argument: Argument) -> bool:
        for name, _ in argument.parameters:
            if name in self._promised and name not in self._relay.offers:
                return True
        return False

    def _keep_apart(self, recipient: Argument) -> bool:
        if self._origin.lmtp or not self._relay.recipients:
            return False
        holds, sender = self._shared.refused.holds, self._sender.address
        return holds(sender, recipient.address) or holds(sender, self._relay.recipients[0].address)

    def _filter(self, spool: Spool, since: float, client: asyncio.BaseTransport) -> Reply | None:
        """In a thread. Return a refusal, or leave the message in the spool as it is to go on."""
        plan, service = self._plan, self._shared.service
        with service.turn(spool.size):
            raw = spool.read()
            fields, _ = split_message(raw[:BYTES_SEARCHED], FIELDS_SEARCHED)
            hops = [value for name, value in fields if name == b"received"]
            if len(hops) > MAX_HOPS:
                log(f"queue_id={self._queue_id} was refused: {replies.LOOPING}")
                return replies.LOOPING
            top_received = hops[0] if hops else b""
            envelope = vouched_for(self._envelope(self._origin.login(top_received)), client)
            # An LMTP client has queued the message already, and could only bounce it.
            may_reject = not (plan.settings.tag_only or self._origin.lmtp)
            outcome = service.filter(Mail(raw, envelope), since, may_reject, may_quarantine=False)
            if refusal := outcome.verdict.reply:
                return Reply(int(refusal[:3]), refusal[4:])
            recorded = self._origin.is_relay(top_received)
            trace = b"" if recorded else self._origin.received(plan.hostname, self._queue_id)
            spool.replace(outcome.edits.apply(raw, trace))
        return None

    def _envelope(self, login: str | None) -> Envelope:
        # A trusted peer that names no client may still be a relay, whose Received field does.
        peer, senders = self._origin.address, self._shared.service.judge.senders
        relay = peer if senders.relays and senders.is_named_relay(parse_client(peer)) else None
        return Envelope(
            client_address=self._origin.client_address or relay,
            sender=self._sender.address,
            recipients=tuple([recipient.address for recipient in self._relay.recipients]),
            queue_id=self._queue_id,
            helo=self._origin.client_hello,
            login=login,
        )

    def _merge(self, answers: list[Reply]) -> Reply:
        """The one reply for recipients who fared differently: a duplicate, never a loss."""
        refused, sender = self._shared.refused, self._sender.address
        alike = len({answer.code // 100 for answer in answers}) == 1
        for recipient, answer in zip(self._relay.recipients, answers, strict=True):
            if alike and (answer.ok or answer.permanent):
                refused.discard(sender, recipient.address)
            elif not (alike or answer.ok or self._relay.broken):
                refused.add(sender, recipient.address)
        return answers[0] if alike else replies.PARTLY_DELIVERED

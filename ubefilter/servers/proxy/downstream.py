"""The server behind the proxy: connecting to it, reusing connections, and what it offers."""

import asyncio
import math
import time
from contextlib import suppress

from ubefilter.config.address import InetAddress
from ubefilter.policy.log import log
from ubefilter.servers.counters import Counters
from ubefilter.servers.proxy.link import DownstreamFault, Link
from ubefilter.servers.proxy.plan import INSTANCE, Plan
from ubefilter.servers.proxy.replies import Reply

SPARE_SECONDS = 2
MAX_TRANSACTIONS = 50
"""For one connection; Postfix tires of a client after 100 resets."""
OFFERS_SECONDS = 1
"""How long what the downstream offered is believed, once no connection to it is open."""
PROBE_SECONDS = 2

# Until the downstream has been seen, a missing offer could make a sender bounce its mail over a
# passing fault. One that turns out wrong only defers it: see Transaction.begin.
_PRESUMED_OFFERS = {"8BITMIME": "", "SMTPUTF8": "", "DSN": ""}


class Downstream:
    def __init__(self, plan: Plan, counters: Counters) -> None:
        self._plan, self._counters = plan, counters
        self._forward = plan.forward
        self._seconds = plan.settings.forward_seconds
        self._spare: dict[Link, asyncio.TimerHandle] = {}
        self._offers = _PRESUMED_OFFERS
        self._last_seen = -math.inf
        self._probe: asyncio.Task[None] | None = None

    async def offers(self) -> dict[str, str]:
        """Its extensions. Clients share one probe, so that idle ones hold no connection to it."""
        if not self._spare and time.monotonic() - self._last_seen > OFFERS_SECONDS:
            if self._probe is None or self._probe.done():
                self._probe = asyncio.create_task(self._run_probe())
            await asyncio.wait([self._probe], timeout=PROBE_SECONDS)
        return self._offers

    def take_spare(self) -> Link | None:
        if not self._spare:
            return None
        link, expiry = self._spare.popitem()
        expiry.cancel()
        return link

    def give_back(self, link: Link) -> None:
        """`link` must be between transactions."""
        # Servers count refusals against a connection; one client's must not slow the next.
        if link.had_refusal or link.transactions >= MAX_TRANSACTIONS:
            link.quit()
            return
        self._last_seen = time.monotonic()
        self._spare[link] = asyncio.get_running_loop().call_later(SPARE_SECONDS, self._expire, link)

    def close(self) -> None:
        while link := self.take_spare():
            link.quit()

    async def connect(self) -> Link:
        try:
            async with asyncio.timeout(self._seconds):
                link = await self._dial()
                try:
                    await self._open_session(link)
                except BaseException:
                    link.abort()
                    raise
        except (OSError, UnicodeError) as error:  # these include timeouts and failed verification
            raise DownstreamFault(str(error) or f"it was silent for {self._seconds:g} s") from error
        self._offers, self._last_seen = link.offers, time.monotonic()
        return link

    def report(self, fault: DownstreamFault) -> None:
        self._counters.add_downstream_fault()
        log(f"deferred, since {self._plan.settings.forward} failed: {fault}")

    def _expire(self, link: Link) -> None:
        del self._spare[link]
        link.quit()

    async def _run_probe(self) -> None:
        with suppress(DownstreamFault):  # MAIL will try again, and report it
            self.give_back(await self.connect())

    async def _dial(self) -> Link:
        loop, address, link = asyncio.get_running_loop(), self._forward.address, Link(self._seconds)
        if isinstance(address, InetAddress):
            await loop.create_connection(lambda: link, address.host, address.port)
        else:
            await loop.create_unix_connection(lambda: link, str(address.path))
        return link

    async def _open_session(self, link: Link) -> None:
        greeting = _expect(220, await link.reply())
        if INSTANCE in greeting.text:
            raise DownstreamFault("it is this very proxy. Forward to the mail server instead")
        await self._say_hello(link)
        address, context = self._forward.address, self._plan.forward_tls
        if context and isinstance(address, InetAddress):
            if "STARTTLS" not in link.offers:
                raise DownstreamFault("it offers no STARTTLS, which proxy.forward_tls requires")
            _expect(220, await link.ask("STARTTLS"))
            await link.start_tls(context, address.host)
            await self._say_hello(link)

    async def _say_hello(self, link: Link) -> None:
        name, lmtp = self._plan.hostname, self._forward.lmtp
        reply = await link.ask(f"{'LHLO' if lmtp else 'EHLO'} {name}")
        if reply.permanent and not lmtp:
            reply = await link.ask(f"HELO {name}")
        lines = [line.partition(" ") for line in _expect(250, reply).text.upper().split("\n")[1:]]
        link.offers = {keyword: arguments for keyword, _, arguments in lines if keyword}


def _expect(code: int, reply: Reply) -> Reply:
    if reply.code != code:
        raise DownstreamFault(f"it said {reply}")
    return reply

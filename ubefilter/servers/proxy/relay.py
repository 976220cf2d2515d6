"""The downstream's half of one transaction, in step with the client's. A fault becomes a 451."""

from collections.abc import Iterable

from ubefilter.servers.proxy import replies
from ubefilter.servers.proxy.arguments import Argument
from ubefilter.servers.proxy.data import on_the_wire
from ubefilter.servers.proxy.downstream import Downstream
from ubefilter.servers.proxy.link import DownstreamFault, HungUp, Link
from ubefilter.servers.proxy.origin import Origin
from ubefilter.servers.proxy.replies import Reply

# Permanent in form, but about the proxy's own dialogue or credentials, not about the message.
_OUR_FAULT = frozenset({500, 502, 503, 521, 530})


class Relay:
    def __init__(self, downstream: Downstream, lmtp: bool, origin: Origin, sender: Argument):
        self.recipients: list[Argument] = []
        """Those that the downstream has accepted."""
        self._downstream, self._lmtp = downstream, lmtp
        self._origin, self._sender = origin, sender
        self._link: Link | None = None
        self._busy = False
        self._delivered = False

    @property
    def offers(self) -> dict[str, str]:
        return self._link.offers if self._link else {}

    @property
    def broken(self) -> bool:
        return self._link is None

    async def mail(self) -> Reply:
        try:
            if spare := self._downstream.take_spare():
                try:
                    return await self._mail(spare)
                except HungUp:
                    spare.abort()
            return await self._mail(await self._downstream.connect())
        except DownstreamFault as fault:
            return self._give_up(fault)

    async def rcpt(self, recipient: Argument) -> Reply:
        if self._link is None:
            return replies.DOWNSTREAM_FAULT
        try:
            reply = await self._rcpt(self._link, recipient)
        except DownstreamFault as fault:
            return self._give_up(fault)
        if reply.ok:
            self.recipients.append(recipient)
        return reply

    async def data(self, blocks: Iterable[bytes]) -> list[Reply]:
        """A reply for each recipient."""
        count = len(self.recipients)
        answers: list[Reply] = []
        try:
            link, reply = await self._open_data()
            if reply.code != 354:
                return [reply] * count
            self._busy = True
            await link.send(on_the_wire(blocks))
            while len(answers) < count:
                reply = _checked(await link.reply())
                answers += [reply] * (1 if self._lmtp else count)
            self._busy, self._delivered = False, True
        except DownstreamFault as fault:
            answers += [self._give_up(fault)] * (count - len(answers))
        return answers

    def close(self) -> None:
        link, self._link = self._link, None
        if link is None:
            return
        if self._busy:  # Without its final dot, a message cut short is never delivered.
            link.abort()
            return
        if not self._delivered:
            link.reset()
        self._downstream.give_back(link)

    async def _mail(self, link: Link) -> Reply:
        self._link = link
        link.transactions += 1
        if offered := link.offers.get("XFORWARD"):
            for command in self._origin.xforward_commands(offered):
                await self._ask(link, command)  # only for its log, so a refusal is no matter
        return _checked(await self._ask(link, f"MAIL FROM:{self._sender.spell(link.offers)}"))

    async def _rcpt(self, link: Link, recipient: Argument) -> Reply:
        reply = await self._ask(link, f"RCPT TO:{recipient.spell(link.offers)}")
        if reply.code in _OUR_FAULT:
            # It may be this address alone that draws it, at every try. The others must go on.
            self._downstream.report(DownstreamFault(f"it said {reply} to a recipient"))
            return replies.DOWNSTREAM_FAULT
        return _checked(reply)

    async def _open_data(self) -> tuple[Link, Reply]:
        assert self._link is not None
        link = self._link
        try:
            reply = await self._ask(link, "DATA")
        except HungUp:
            # The client's upload may outlast the downstream's patience, at every try.
            link.abort()
            link = await self._repeat_envelope(link.offers)
            reply = await self._ask(link, "DATA")
        if reply.ok:
            raise DownstreamFault(f"it said {reply} to DATA")
        return link, reply if reply.code == 354 else _checked(reply)

    async def _repeat_envelope(self, offers: dict[str, str]) -> Link:
        link = await self._downstream.connect()
        same = (await self._mail(link)).ok and link.offers == offers
        for recipient in self.recipients:
            same = same and (await self._rcpt(link, recipient)).ok
        if not same:
            raise DownstreamFault("it hung up, and then refused the same envelope")
        return link

    async def _ask(self, link: Link, command: str) -> Reply:
        # Stays busy if the client leaves meanwhile, since the reply is then left unread.
        self._busy = True
        reply = await link.ask(command)
        self._busy = False
        return reply

    def _give_up(self, fault: DownstreamFault) -> Reply:
        self._downstream.report(fault)
        self._busy = True
        self.close()
        return replies.DOWNSTREAM_FAULT


def _checked(reply: Reply) -> Reply:
    if reply.code in _OUR_FAULT or (reply.code < 400 and not reply.ok):
        raise DownstreamFault(f"it said {reply}")
    return reply

"""The verbs of SMTP (RFC 5321) and LMTP (RFC 2033), and the order in which they may come."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

from aiosmtpd.proxy_protocol import V2_CMD, ProxyData

from ubefilter.config.patterns import plain_address
from ubefilter.servers.connections import Connections
from ubefilter.servers.proxy import replies
from ubefilter.servers.proxy.arguments import parse_argument
from ubefilter.servers.proxy.connection import Connection
from ubefilter.servers.proxy.origin import (
    XFORWARD_NAMES,
    Origin,
    parse_xforward,
    printable_hostname,
)
from ubefilter.servers.proxy.replies import Refusal, Reply
from ubefilter.servers.proxy.transaction import Shared, Transaction

SPARE_COMMANDS = 200
"""What a client may send between two messages, beyond twice the limit on recipients."""
QUIT_SECONDS = 1
"""How long a worker that is leaving waits for a client's QUIT."""

_PASSED_THROUGH = ("8BITMIME", "SMTPUTF8", "DSN", "ENHANCEDSTATUSCODES")

Verb = Callable[["Session", str], Awaitable[Reply | None]]


class Session(Connection):
    def __init__(self, shared: Shared, connections: Connections, address: str | None) -> None:
        """`address` is None for a peer on a Unix socket, which is trusted."""
        self._shared, self._plan = shared, shared.plan
        self._connections = connections
        self._address = address
        self._trusted = address is None or self._plan.trusts(address)
        self._hello = self._protocol = ""
        self._promised: list[str] = []
        self._xforward: dict[str, str] = {}
        self._transaction: Transaction | None = None
        self._mail_deferred = self._leaving = False
        self._commands = 0
        super().__init__(self._plan, self._trusted and self._plan.settings.proxy_protocol)
        # Binding all the verbs for each connection would cost more than finding the few it uses.
        self._smtp_methods = cast(dict[str, Any], SimpleNamespace(get=self._find_verb))

    def __dir__(self) -> Iterable[str]:
        # aiosmtpd searches every attribute for verbs and hooks, which costs more than scoring.
        return ("handle_PROXY",)

    @property
    def is_open(self) -> bool:
        return self.transport is not None

    @property
    def in_transaction(self) -> bool:
        return self._transaction is not None

    def leave(self) -> None:
        self._leaving = True
        if not self.in_transaction:
            self.hang_up_in(QUIT_SECONDS, replies.CLOSING)

    def give_way(self) -> None:
        self.hang_up(replies.TOO_BUSY)

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._end_transaction()
        self._connections.on_close(self)

    async def handle_PROXY(self, *arguments: object) -> bool:
        header = arguments[-1]
        assert isinstance(header, ProxyData)
        known = header.command != V2_CMD.LOCAL and header.src_addr is not None
        self._address = plain_address(str(header.src_addr)) if known else None
        self._trusted = self._plan.trusts(self._address)
        return True

    def _find_verb(self, name: str) -> Callable[[str], Awaitable[None]] | None:
        if name in _VERBS:
            return partial(self._run_verb, _VERBS[name])
        return self.smtp_QUIT if name == "QUIT" else None

    async def _run_verb(self, verb: Verb, argument: str | None) -> None:
        self._commands += 1
        if self._commands > 2 * self._plan.limits.recipients + SPARE_COMMANDS:
            return self.hang_up(replies.NO_PROGRESS)
        if self._leaving and not self.in_transaction:
            return self.hang_up(replies.CLOSING)
        self._connections.on_active(self)
        self.hold_clock()
        try:
            reply = await verb(self, argument or "")
        except Refusal as refusal:
            reply = refusal.reply
        self.restart_clock()
        if self._leaving:
            self.leave()
        if reply:
            await self.say(bytes(reply))
        if self._commands % 20 == 0:
            await asyncio.sleep(0)  # or a client that pipelines would have the worker to itself
        return None

    async def _greet(self, name: str, protocol: str) -> Reply:
        if protocol == "LMTP" and not self._trusted:
            return replies.LMTP_FORBIDDEN
        if not name:
            return replies.BAD_SYNTAX
        self._end_transaction()
        self._hello, self._protocol = printable_hostname(name), protocol
        if protocol == "SMTP":
            self._promised = []
            return Reply(250, self.hostname)
        offers = await self._shared.downstream.offers()
        self._promised = [keyword for keyword in _PASSED_THROUGH if keyword in offers]
        size, theirs = self._plan.limits.message_bytes, offers.get("SIZE", "")
        if theirs.isdigit():
            size = min(size, int(theirs) or size)
        lines = [self.hostname, "PIPELINING", f"SIZE {size}", *self._promised]
        if self.tls_context and not self.encrypted:
            lines.append("STARTTLS")
        if self._trusted:
            lines.append(f"XFORWARD {' '.join(XFORWARD_NAMES)}")
        return Reply(250, "\n".join(lines))

    async def _starttls(self, argument: str) -> Reply | None:
        if self.encrypted or not self.tls_context:
            return replies.NO_TLS
        if argument:
            return replies.BAD_SYNTAX
        # RFC 3207 4.2: forget all that was said in the clear.
        self._end_transaction()
        self._hello = ""
        self.restart_clock()
        await self.smtp_STARTTLS("")
        return None

    async def _take_xforward(self, argument: str) -> Reply:
        if not self._trusted:
            return replies.XFORWARD_FORBIDDEN
        if self.in_transaction:
            return replies.IN_TRANSACTION
        self._xforward |= parse_xforward(argument)
        return replies.OK

    async def _mail(self, argument: str) -> Reply:
        if not self._hello:
            return replies.NEED_HELLO
        if self.in_transaction:
            return replies.IN_TRANSACTION
        self._mail_deferred = False
        sender = parse_argument("FROM", argument)
        protocol = self._protocol + ("S" if self.encrypted and self._protocol != "SMTP" else "")
        origin = Origin(self._address, self._trusted, self._hello, protocol, self._xforward)
        self._transaction = Transaction(self._shared, origin, sender, self._promised)
        reply = await self._transaction.begin()
        if not reply.ok:
            self._end_transaction()
            self._mail_deferred = not reply.permanent
        return reply

    async def _rcpt(self, argument: str) -> Reply:
        return await self._open_transaction().add_recipient(parse_argument("TO", argument))

    async def _data(self, argument: str) -> Reply:
        transaction = self._open_transaction()
        if argument:
            return replies.BAD_SYNTAX
        if (invitation := transaction.invite_data()) is not replies.SEND_DATA:
            return invitation
        self.restart_clock()
        await self.say(bytes(invitation))
        with transaction.open_spool() as spool:
            await self.receive(spool)
            *others, last = await transaction.deliver(spool, self._writer.transport)
        self._end_transaction()
        self._commands = 0
        if others:
            self.restart_clock()
            await self.say(b"".join(map(bytes, others)))
        return last

    async def _rset(self, argument: str) -> Reply:
        self._end_transaction()
        return replies.OK

    def _open_transaction(self) -> Transaction:
        if self._transaction is None:
            # A client that pipelines must not read a permanent error into a deferred MAIL.
            raise Refusal(replies.MAIL_DEFERRED if self._mail_deferred else replies.NEED_MAIL)
        return self._transaction

    def _end_transaction(self) -> None:
        if self._transaction:
            self._transaction.close()
        self._transaction, self._xforward, self._mail_deferred = None, {}, False


async def _always(reply: Reply, session: Session, argument: str) -> Reply:
    return reply


_VERBS: dict[str, Verb] = {
    "HELO": partial(Session._greet, protocol="SMTP"),
    "EHLO": partial(Session._greet, protocol="ESMTP"),
    "LHLO": partial(Session._greet, protocol="LMTP"),
    "STARTTLS": Session._starttls,
    "XFORWARD": Session._take_xforward,
    "MAIL": Session._mail,
    "RCPT": Session._rcpt,
    "DATA": Session._data,
    "RSET": Session._rset,
    "NOOP": partial(_always, replies.OK),
    "VRFY": partial(_always, replies.CANNOT_VERIFY),
    "HELP": partial(_always, replies.HELP),
}

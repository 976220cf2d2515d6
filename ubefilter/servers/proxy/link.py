"""One connection to the downstream: a small SMTP and LMTP client that alters nothing."""

import asyncio
import re
import ssl
from collections.abc import Iterable
from typing import cast

from ubefilter.servers.deadline import Deadline
from ubefilter.servers.proxy.replies import Reply

MAX_UNREAD_BYTES = 1024 * 1024
QUIT_SECONDS = 10

_REPLY = re.compile(rb"(?:\d{3}-[^\n]*+\n)*+([2-5]\d\d)(?:[ \r][^\n]*+)?\n")
_UNFINISHED_REPLY = re.compile(rb"(?:\d{3}-[^\n]*+\n)*+[^\n]*+")
_PRINTABLE = bytes(byte if 32 <= byte < 127 else ord("?") for byte in range(256))


class DownstreamFault(Exception):
    """The downstream failed, which says nothing about the message."""


class HungUp(DownstreamFault):
    """It closed the connection, as servers do with idle ones. A new one may well work."""


class Link(asyncio.Protocol):
    _transport: asyncio.Transport

    def __init__(self, seconds: float) -> None:
        self.offers: dict[str, str] = {}
        """The extensions that the downstream named, with their arguments."""
        self.transactions = 0
        self.had_refusal = False
        self._seconds, self._loop = seconds, asyncio.get_running_loop()
        self._unread = bytearray()
        self._fault: DownstreamFault | None = None
        self._event: asyncio.Future[None] | None = None
        self._congested = False
        self._resetting = self._quitting = False
        self._clock = Deadline(self._time_out)

    async def ask(self, command: str) -> Reply:
        if self._resetting:
            self._resetting = False
            if not (await self.reply()).ok:
                raise HungUp("it refused RSET")
        self._write(command.encode(errors="surrogateescape") + b"\r\n")
        return await self.reply()

    async def send(self, blocks: Iterable[bytes]) -> None:
        for block in blocks:
            while self._congested:
                await self._next_event()
            self._write(block)

    async def reply(self) -> Reply:
        while not (found := _REPLY.match(self._unread)):
            if self._unread and not _UNFINISHED_REPLY.fullmatch(self._unread):
                raise DownstreamFault(f"it sent {bytes(self._unread[:80])!r}, which is no reply")
            await self._next_event()
        lines = [line[4:510].translate(_PRINTABLE) for line in found[0].splitlines()]
        reply = Reply(int(found[1]), b"\n".join(lines).decode())
        del self._unread[: found.end()]
        if reply.code in (221, 421):
            raise HungUp(f"it said {reply}")
        self.had_refusal |= reply.code >= 400
        return reply

    async def start_tls(self, context: ssl.SSLContext, host: str) -> None:
        if self._unread:  # RFC 3207 6: nothing sent in the clear may count afterwards.
            raise DownstreamFault("it sent text between STARTTLS and the handshake")
        secured = await asyncio.get_running_loop().start_tls(
            self._transport, self, context, server_hostname=host
        )
        self._transport = cast(asyncio.Transport, secured)

    def reset(self) -> None:
        """Drop the open transaction. The next command waits for the answer, if there is one."""
        self._resetting = True
        if not self._transport.is_closing():
            self._transport.write(b"RSET\r\n")

    def quit(self) -> None:
        """Close after the answer (RFC 5321 4.1.1.10), or the downstream would see a reset."""
        if not self._transport.is_closing():
            self._quitting = True
            self._transport.write(b"QUIT\r\n")
            self._clock.set(QUIT_SECONDS)

    def abort(self) -> None:
        self._fail(HungUp("the connection was closed"))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if len(self._unread) > MAX_UNREAD_BYTES:
            self._fail(DownstreamFault("its reply has no end"))
        elif self._quitting and b"221" in self._unread:
            self.abort()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self._fault = self._fault or HungUp(str(error or "it closed the connection"))
        self._clock.cancel()
        self._wake()

    def pause_writing(self) -> None:
        self._congested = True

    def resume_writing(self) -> None:
        self._congested = False
        self._wake()

    def _write(self, data: bytes) -> None:
        # Otherwise a stray 250 could pass for the acceptance of a message.
        if self._unread:
            raise HungUp(f"it said {bytes(self._unread[:80])!r} out of turn")
        if self._fault or self._transport.is_closing():
            raise self._fault or HungUp("it closed the connection")
        self._transport.write(data)

    async def _next_event(self) -> None:
        if self._fault:
            raise self._fault
        self._event = self._loop.create_future()
        self._clock.set(self._seconds)
        try:
            await self._event
        finally:
            self._clock.hold()

    def _time_out(self) -> None:
        self._fail(DownstreamFault(f"it was silent for {self._seconds:g} s"))

    def _fail(self, fault: DownstreamFault) -> None:
        if not self._fault:
            self._fault = fault
            self._transport.abort()
        self._wake()

    def _wake(self) -> None:
        if self._event and not self._event.done():
            self._event.set_result(None)

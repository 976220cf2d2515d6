"""A client's connection: aiosmtpd's command loop, with our own timeouts, limits and closing.

aiosmtpd's verbs and defaults lose or refuse good mail, so `Session` brings its own verbs.
"""

import asyncio
import logging
import sys
from collections import defaultdict
from typing import Any, cast

import aiosmtpd.smtp
from aiosmtpd.smtp import SMTP, TLSSetupException

from ubefilter.policy.log import log
from ubefilter.servers.deadline import Deadline
from ubefilter.servers.proxy import replies
from ubefilter.servers.proxy.data import DataReader
from ubefilter.servers.proxy.plan import INSTANCE, Plan
from ubefilter.servers.proxy.replies import Reply
from ubefilter.servers.spool import Spool

MAX_COMMAND_BYTES = 4096
PROXY_HEADER_SECONDS = 10

# It would log each client's mistakes, in the client's own bytes.
logging.getLogger("mail.log").disabled = True
# Even then it would search each command twice for a password to hide.
aiosmtpd.smtp.sanitized_log = lambda *_, **__: None


class Connection(SMTP):
    line_length_limit = 32 * 1024  # only the size of the read buffer, as `receive` reads blocks
    command_size_limit = MAX_COMMAND_BYTES
    command_size_limits = defaultdict(lambda: MAX_COMMAND_BYTES)  # noqa: RUF012

    def __init__(self, plan: Plan, expects_proxy_header: bool) -> None:
        super().__init__(
            self,
            enable_SMTPUTF8=True,
            hostname=plan.hostname,
            ident=f"ESMTP {INSTANCE}",
            tls_context=plan.listen_tls,
            timeout=plan.limits.idle_seconds,
            proxy_protocol_timeout=PROXY_HEADER_SECONDS if expects_proxy_header else None,
            loop=asyncio.get_running_loop(),
        )
        self._farewell = replies.TIMED_OUT
        self._clock = Deadline(lambda: self.hang_up(self._farewell))
        # aiosmtpd cancels this when the connection is lost.
        self._timeout_handle = cast(asyncio.TimerHandle, self._clock)

    @property
    def encrypted(self) -> bool:
        return self._tls_protocol is not None

    def hold_clock(self) -> None:
        """The client is waiting for us, so its silence doesn't count."""
        self._clock.hold()

    def restart_clock(self, seconds: float | None = None) -> None:
        self._clock.set(seconds or self._timeout_duration)

    def hang_up_in(self, seconds: float, farewell: Reply) -> None:
        self._farewell = farewell
        self.restart_clock(seconds)

    async def say(self, data: bytes) -> None:
        transport = self._writer.transport
        if transport.is_closing():  # uvloop would raise a RuntimeError
            raise ConnectionResetError
        transport.write(data)
        if transport.get_write_buffer_size():
            await self._writer.drain()

    async def push(self, status: str | bytes) -> None:
        """aiosmtpd's own replies, of which one would quote the client's bytes."""
        if isinstance(status, str) and status.startswith('500 Error: command "'):
            status = str(replies.UNKNOWN_COMMAND)
        await self.say((status.encode() if isinstance(status, str) else status) + b"\r\n")

    def hang_up(self, farewell: Reply | None) -> None:
        if transport := cast(asyncio.Transport | None, self.transport):
            if farewell and not transport.is_closing():
                transport.write(bytes(farewell))
            # Closing would wait for a client that does not read.
            transport.abort()
        if self._handler_coroutine:
            self._handler_coroutine.cancel()

    async def receive(self, spool: Spool) -> None:
        """Read a message up to its final dot."""
        reader = DataReader()
        self.restart_clock()
        while reader.rest is None:
            if not (block := await self._reader.read(sys.maxsize)):
                raise ConnectionResetError
            self._clock.earn(len(block), self._timeout_duration)
            spool.append(reader.feed(block))
        self.hold_clock()
        # The last read emptied the buffer, so pipelined commands go back in their order.
        self._reader.feed_data(reader.rest)

    async def handle_exception(self, error: Exception) -> str:
        """The dialogue may be out of step now, so it ends."""
        if isinstance(error, TLSSetupException | ConnectionError):
            self.hang_up(None)
        else:
            log(f"deferred, since the proxy failed: {error!r}")
            self.hang_up(replies.LOCAL_FAULT)
        return str(replies.LOCAL_FAULT)

    async def _handle_client(self) -> None:
        try:
            await super()._handle_client()
        except (OSError, EOFError, asyncio.LimitOverrunError):
            self.hang_up(None)  # the client left, or its PROXY header had no end

    def _reset_timeout(self, duration: float | None = None) -> None:
        self._clock.set(duration or self._timeout_duration)

    def _cb_client_connected(self, reader: Any, writer: Any) -> None:
        self._reader: asyncio.StreamReader = reader
        self._writer: asyncio.StreamWriter = writer

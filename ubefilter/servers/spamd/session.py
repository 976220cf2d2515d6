"""One connection, which carries one request."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from ubefilter.policy.log import log
from ubefilter.policy.matching import NetworkTable
from ubefilter.servers.connections import Connections
from ubefilter.servers.deadline import Deadline
from ubefilter.servers.service import Service
from ubefilter.servers.spamd import answers
from ubefilter.servers.spamd.answers import Answer
from ubefilter.servers.spamd.request import BadRequest, Request
from ubefilter.servers.spamd.upload import Upload
from ubefilter.servers.spool import BLOCK_BYTES, Spool, Spools

MAX_HEAD_BYTES = 256 * 1024
"""Exim names each recipient there."""
START_SECONDS = 2
"""How long a worker that is leaving waits for a connected client to begin."""


@dataclass(frozen=True, slots=True)
class Shared:
    """What the sessions of one worker have in common."""

    service: Service
    spools: Spools
    rests: Spools
    """For what lies past the limit of a message."""
    trusted: NetworkTable[bool]
    answer_tell: Callable[[Service, Request, Spool], Answer] | None
    """None unless TELL is allowed."""


class Session(asyncio.StreamReaderProtocol):
    def __init__(self, shared: Shared, connections: Connections, address: str | None) -> None:
        """`address` is None for a peer on a Unix socket, which is trusted."""
        self._reader = asyncio.StreamReader(BLOCK_BYTES)
        super().__init__(self._reader, self._connected)
        self.is_open, self.in_transaction = True, False
        self._shared, self._connections, self._address = shared, connections, address
        self._trusted = address is None or bool(shared.trusted.find(address))
        self._idle_seconds = shared.service.config.limits.idle_seconds
        self._clock = Deadline(self.give_way)
        self._head_bytes = 0

    def leave(self) -> None:
        if not self.in_transaction:
            self._clock.set(START_SECONDS)

    def give_way(self) -> None:
        self._dialogue.cancel()

    def _connected(self, _: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._writer = writer
        self._clock.set(self._idle_seconds)
        self._dialogue = asyncio.create_task(self._converse())
        self._dialogue.add_done_callback(self._close)

    def _close(self, dialogue: asyncio.Task[None]) -> None:
        if not dialogue.cancelled() and (error := dialogue.exception()):
            log(f"a request failed: {error!r}")
        self.is_open = False
        self._clock.cancel()
        self._writer.transport.abort()
        self._connections.on_close(self)

    async def _converse(self) -> None:
        with (
            self._shared.spools.open(self._address, is_relay=self._trusted) as spool,
            self._shared.rests.open(self._address, is_relay=self._trusted) as rest,
            suppress(ConnectionError, EOFError),
        ):
            try:
                answer = await self._answer(spool, rest)
            except BadRequest as error:
                log(f"a bad request from {self._address or 'the socket'}: {error}")
                answer = answers.failure(f"76 EX_PROTOCOL: {error}")
            self._clock.set(self._idle_seconds)
            self._writer.write(answer.start)
            for block in chain(spool.blocks(), rest.blocks()) if answer.goes_on_in_spool else ():
                self._writer.write(block)
                await self._writer.drain()
                self._clock.earn(len(block), self._idle_seconds)
            self._writer.close()
            await self._writer.wait_closed()

    async def _answer(self, spool: Spool, rest: Spool) -> Answer:
        request = Request.from_first_line(await self._line())
        if request.verb in ("PING", "SKIP"):
            return answers.PONG if request.verb == "PING" else Answer(b"")
        self.in_transaction, request.is_trusted = True, self._trusted
        self._clock.set(self._idle_seconds)
        while line := await self._line():
            request.add_field(line)
        service, answer_tell = self._shared.service, self._shared.answer_tell
        upload = Upload(request, spool, rest, service.config.limits.message_bytes)
        await self._receive(request, upload)
        self._clock.hold()
        if request.verb != "TELL":
            job = (request, upload, self._writer.transport, time.monotonic())
            return await asyncio.to_thread(answers.answer_message, service, *job)
        if answer_tell and self._trusted:
            return await asyncio.to_thread(answer_tell, service, request, spool)
        cause = (
            "the peer is not in spamd.trusted_peers" if answer_tell else "spamd.allow_tell is off"
        )
        log(f"TELL from {self._address or 'the socket'} was refused: {cause}")
        return answers.failure(f"77 EX_NOPERM: {cause}")

    async def _line(self) -> str:
        try:
            line = await self._reader.readuntil(b"\n")
        except asyncio.LimitOverrunError:
            raise BadRequest("a header line is too long") from None
        self._head_bytes += len(line)
        if self._head_bytes > MAX_HEAD_BYTES:
            raise BadRequest("the header is too long")
        return line.rstrip(b"\r\n").decode(errors="replace")

    async def _receive(self, request: Request, upload: Upload) -> None:
        left = math.inf if request.length is None else request.length
        while left and (block := await self._reader.read(int(min(left, BLOCK_BYTES)))):
            left -= len(block)
            self._clock.earn(len(block), self._idle_seconds)
            for _ in upload.take(block):
                await asyncio.sleep(0)
        # An answer to half a message would take the whole one's place.
        if 0 < left < math.inf:
            raise BadRequest("the message was cut short")
        upload.finish()

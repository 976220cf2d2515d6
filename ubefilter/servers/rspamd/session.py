"""One connection, which carries one request, so that none is in doubt when a worker leaves."""

import asyncio
import hmac
import time
from collections.abc import Callable
from dataclasses import dataclass
from http import HTTPStatus

import msgspec
from aiohttp import web

from ubefilter.policy.log import log
from ubefilter.policy.matching import NetworkTable
from ubefilter.servers.connections import Connections
from ubefilter.servers.deadline import Deadline
from ubefilter.servers.peers import is_admin, vouched_for
from ubefilter.servers.rspamd.check import Json, check
from ubefilter.servers.rspamd.request import Refusal, envelope_of, field, message_blocks
from ubefilter.servers.service import Service
from ubefilter.servers.spool import BLOCK_BYTES, Spool, Spools

MAX_HEAD_BYTES = 256 * 1024
MAX_HEAD_FIELDS = 10_000
"""Each recipient has one."""
START_SECONDS = 2
"""How long a worker that is leaving waits for a connected client to begin."""

_LESSONS = {"/learnspam": "spam", "/learnham": "ham"}


@dataclass(frozen=True, slots=True)
class Teaching:
    password: bytes
    learn: Callable[[Service, str, str, Spool], bool]


@dataclass(frozen=True, slots=True)
class Shared:
    """What the sessions of one worker have in common."""

    service: Service
    spools: Spools
    trusted: NetworkTable[bool]
    teaching: Teaching | None


def refusal_bytes(refusal: Refusal, is_shadow: bool) -> bytes:
    """The whole response, for a request that aiohttp has not taken up."""
    body = msgspec.json.encode(_refusal_body(refusal, is_shadow))
    head = f"HTTP/1.0 {refusal.status:d} {refusal}\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode() + body


def _refusal_body(refusal: Refusal, is_shadow: bool) -> Json:
    """Some clients ignore the status, and would let the message pass with forged fields."""
    text, action = str(refusal), "no action" if is_shadow else "soft reject"
    return {"error": text, "action": action, "messages": {"smtp_message": f"Spam filter: {text}"}}


class Session(web.RequestHandler):
    def __init__(self, shared: Shared, connections: Connections, address: str | None) -> None:
        """`address` is None for a peer on a Unix socket, which is trusted."""
        super().__init__(
            web.Server(self._respond),
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            auto_decompress=False,
            max_headers=MAX_HEAD_FIELDS,
            max_field_size=MAX_HEAD_BYTES,
            read_bufsize=BLOCK_BYTES // 2,
        )
        self.is_open, self.in_transaction = True, False
        self._shared, self._connections, self._address = shared, connections, address
        self._config = shared.service.config
        self._clock = Deadline(self.give_way)
        self._clock.set(self._config.limits.idle_seconds)
        self._head_bytes, self._has_ended = 0, False
        self._request: web.BaseRequest | None = None

    def leave(self) -> None:
        if not self.in_transaction:
            self._clock.set(START_SECONDS)

    def give_way(self) -> None:
        if self.transport:
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        # aiohttp limits each field and their number, but not their sum.
        if self._head_bytes > MAX_HEAD_BYTES:
            return
        if self.in_transaction and self._request and not self._request.content.is_eof():
            self._clock.earn(len(data), self._config.limits.idle_seconds)
        super().data_received(data)
        self._fail_if_cut_short()
        self._head_bytes += 0 if self._request_count else len(data)
        if self._head_bytes > MAX_HEAD_BYTES and self.transport:
            refusal = Refusal("the header is too long", HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
            self._log(refusal)
            self.transport.write(refusal_bytes(refusal, self._config.policy.shadow))
            self.transport.write_eof()
            self._clock.set(START_SECONDS)

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client may close its side once it has sent everything, and still want the answer."""
        self._has_ended = True
        self._fail_if_cut_short()
        self.leave()
        return True

    def connection_lost(self, error: BaseException | None) -> None:
        super().connection_lost(error)
        self.is_open = False
        self._clock.cancel()
        self._connections.on_close(self)

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        """aiohttp's own would log a traceback, and answer in words that no client reads."""
        if status == HTTPStatus.BAD_REQUEST:
            return self._refuse(Refusal("the request is not valid HTTP, or its header is too long"))
        if not isinstance(exc, ConnectionError):
            log(f"a request failed: {exc!r}")
        return self._refuse(Refusal("the request failed", HTTPStatus.INTERNAL_SERVER_ERROR))

    def log_exception(self, *_: object, **__: object) -> None:
        """What is left is a client's fault in a body that was refused already."""

    async def _respond(self, request: web.BaseRequest) -> web.StreamResponse:
        self._request = request
        self._fail_if_cut_short()
        try:
            return await self._route(request)
        except Refusal as refusal:
            return self._refuse(refusal)
        finally:
            if self.is_open:
                self._clock.set(self._config.limits.idle_seconds)

    async def _route(self, request: web.BaseRequest) -> web.Response:
        path, service = request.path.lower().rstrip("/"), self._shared.service
        if path == "/ping":
            return _closing(web.Response(text="pong\r\n"))
        # A peer names the client and the login, so it could get any user stopped.
        if self._address is not None and not self._shared.trusted.find(self._address):
            raise Refusal("this peer is not in rspamd.trusted_peers", HTTPStatus.FORBIDDEN)
        if path != "/checkv2" and path not in _LESSONS:
            known = "only /checkv2, /learnspam, /learnham and /ping are served"
            raise Refusal(known, HTTPStatus.NOT_FOUND)
        if request.method != "POST":
            raise Refusal("the message must be sent by POST", HTTPStatus.METHOD_NOT_ALLOWED)
        teaching = self._teaching(request) if path in _LESSONS else None
        if (transport := self.transport) is None:
            raise ConnectionResetError
        self.in_transaction = True
        self._clock.set(self._config.limits.idle_seconds)
        with self._shared.spools.open(self._address, is_relay=True) as spool:
            async for block in message_blocks(request, self._config.limits.message_bytes):
                spool.append(block)
            self._clock.hold()
            if teaching is None:
                envelope = envelope_of(request)
                if envelope.login:
                    envelope = await asyncio.to_thread(vouched_for, envelope, transport)
                job = (envelope, spool, time.monotonic(), field(request, "User-Agent"))
                return _json(await asyncio.to_thread(check, service, *job))
            kind, user = _LESSONS[path], field(request, "Deliver-To") or field(request, "User")
            # A Sieve script hands in whatever a user uploads, so its header cannot say whose it is.
            if not user and not await asyncio.to_thread(is_admin, transport):
                raise Refusal("name the user, as with rspamc -d", HTTPStatus.FORBIDDEN)
            if await asyncio.to_thread(teaching.learn, service, kind, user, spool):
                return _json({"success": True})
            known = f"the message has been already learned as {kind}"
            response = _json({"error": known})
            response.set_status(HTTPStatus.ALREADY_REPORTED, known)
            return response

    def _teaching(self, request: web.BaseRequest) -> Teaching:
        if (teaching := self._shared.teaching) is None:
            raise Refusal("learning is off without rspamd.password_file", HTTPStatus.FORBIDDEN)
        if not hmac.compare_digest(field(request, "Password").encode(), teaching.password):
            raise Refusal("the password is missing or wrong", HTTPStatus.FORBIDDEN)
        return teaching

    def _fail_if_cut_short(self) -> None:
        """aiohttp queues an error in a body as the next request, and leaves this one waiting."""
        is_over = self._has_ended or self._messages
        if is_over and self._request and not self._request.content.is_eof():
            self._request.content.set_exception(web.RequestPayloadError())

    def _refuse(self, refusal: Refusal) -> web.Response:
        self._log(refusal)
        response = _json(_refusal_body(refusal, self._config.policy.shadow))
        # After any other status than 2xx, maddy delivers the message unfiltered.
        if not (self._request and field(self._request, "User-Agent") == "maddy"):
            response.set_status(refusal.status, str(refusal))  # rspamc shows only this line
        return response

    def _log(self, refusal: Refusal) -> None:
        log(f"a request from {self._address or 'the socket'} was refused: {refusal}")


def _json(body: Json) -> web.Response:
    encoded = msgspec.json.encode(body)
    return _closing(web.Response(body=encoded, content_type="application/json"))


def _closing(response: web.Response) -> web.Response:
    response.force_close()
    response.headers["Server"] = "ubefilter"
    return response

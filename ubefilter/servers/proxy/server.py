"""One worker of the proxy: accepting clients up to a limit, and leaving without losing mail."""

import asyncio
import socket
import time
from collections.abc import Callable
from contextlib import suppress

from ubefilter.config.site import Config
from ubefilter.policy.log import log
from ubefilter.servers.proxy import replies
from ubefilter.servers.proxy.downstream import Downstream
from ubefilter.servers.proxy.origin import plain_address
from ubefilter.servers.proxy.plan import Plan
from ubefilter.servers.proxy.session import Session
from ubefilter.servers.proxy.spool import Spools
from ubefilter.servers.proxy.transaction import Shared
from ubefilter.servers.worker import Order, Worker

LINGER_SECONDS = 30
"""After a reload, how long open connections may start new transactions with the old model."""


def prepare(config: Config) -> Callable[[Worker], None]:
    """Check the configuration, and return what each worker runs."""
    plan = Plan(config)
    return lambda worker: asyncio.run(_serve(plan, worker))


async def _serve(plan: Plan, worker: Worker) -> None:
    await _Server(plan, worker).run()


class _Server:
    def __init__(self, plan: Plan, worker: Worker) -> None:
        self._loop = asyncio.get_running_loop()
        self._worker = worker
        downstream = Downstream(plan, worker.counters)
        self._shared = Shared(plan, worker, downstream, Spools(plan.limits.message_bytes))
        self._sessions: dict[Session, None] = {}  # the longest silent first
        self._starting: set[asyncio.Task[None]] = set()
        self._accepting = True
        self._leaving = False
        self._done = asyncio.Event()

    async def run(self) -> None:
        self._loop.add_reader(self._worker.listener, self._accept)
        self._loop.add_reader(self._worker.orders, self._take_order)
        await self._done.wait()
        self._shared.downstream.close()

    def _accept(self) -> None:
        try:
            client, peer = self._worker.listener.accept()
        except (BlockingIOError, ConnectionAbortedError):
            return  # another worker was quicker, or the client has gone
        except OSError as error:
            log(f"cannot accept a connection: {error.strerror}")
            time.sleep(0.1)  # the listener stays readable, so this would spin
            return
        if not self._make_room():
            with client, suppress(OSError):
                client.send(bytes(replies.TOO_BUSY), socket.MSG_DONTWAIT)
            return
        address = None if client.family == socket.AF_UNIX else plain_address(peer[0])
        self._starting.add(task := self._loop.create_task(self._start(client, address)))
        task.add_done_callback(self._started)

    async def _start(self, client: socket.socket, address: str | None) -> None:
        session = Session(self._shared, address, self._on_active, self._on_close)
        await self._loop.connect_accepted_socket(lambda: session, client)
        if session.transport is not None:
            self._sessions[session] = None
            if self._leaving:
                session.leave()

    def _started(self, task: asyncio.Task[None]) -> None:
        self._starting.discard(task)
        self._finish_if_done()

    def _make_room(self) -> bool:
        """At the limit, the longest silent client that is sending no mail gives way."""
        if len(self._sessions) + len(self._starting) < self._shared.plan.limits.connections:
            return True
        idle = next((session for session in self._sessions if not session.in_transaction), None)
        if idle:
            del self._sessions[idle]
            idle.hang_up(replies.TOO_BUSY)
        return idle is not None

    def _on_active(self, session: Session) -> None:
        if session in self._sessions:
            self._sessions[session] = self._sessions.pop(session)

    def _on_close(self, session: Session) -> None:
        self._sessions.pop(session, None)
        self._finish_if_done()

    def _take_order(self) -> None:
        self._accepting = False
        self._loop.remove_reader(self._worker.listener)
        if self._worker.next_order() is Order.STOP:
            self._loop.remove_reader(self._worker.orders)
            # While any process holds it, clients queue up for a greeting that never comes.
            self._worker.listener.close()
            self._leave()
        else:
            self._loop.call_later(LINGER_SECONDS, self._leave)
        self._finish_if_done()

    def _leave(self) -> None:
        self._leaving = True
        for session in self._sessions:
            session.leave()

    def _finish_if_done(self) -> None:
        if not (self._accepting or self._sessions or self._starting):
            self._done.set()

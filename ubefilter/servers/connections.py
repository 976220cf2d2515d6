"""A worker on asyncio: accepting clients up to a limit, and leaving without losing mail."""

import asyncio
import socket
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol, cast

from ubefilter.config.patterns import plain_address
from ubefilter.policy.log import log
from ubefilter.servers.worker import THREAD_STACK_BYTES, Order, Worker

LINGER_SECONDS = 30
"""After a reload, how long open connections may start new transactions with the old model."""


class Session(Protocol):
    """One client's connection: an `asyncio.Protocol` that also has these."""

    @property
    def is_open(self) -> bool: ...

    @property
    def in_transaction(self) -> bool: ...

    def leave(self) -> None:
        """Close once the transaction in flight, if any, has ended."""

    def give_way(self) -> None:
        """Close now, since the worker has too many connections."""


class Connections:
    """While it runs, `asyncio.to_thread` has a thread for each connection that needs one."""

    def __init__(
        self,
        worker: Worker,
        new_session: Callable[["Connections", str | None], Session],
        too_busy: bytes,
    ) -> None:
        """`new_session` gets the peer's IP address, which is None on a Unix socket."""
        self._loop = asyncio.get_running_loop()
        self._worker, self._new_session, self._too_busy = worker, new_session, too_busy
        self._limit = worker.service.config.limits.connections
        self._sessions: dict[Session, None] = {}  # the longest silent first
        self._starting: set[asyncio.Task[None]] = set()
        self._accepting = True
        self._leaving = False
        self._done = asyncio.Event()

    async def run(self) -> None:
        threading.stack_size(THREAD_STACK_BYTES)
        self._loop.set_default_executor(ThreadPoolExecutor(self._limit))
        self._loop.add_reader(self._worker.listener, self._accept)
        self._loop.add_reader(self._worker.orders, self._take_order)
        await self._done.wait()

    def on_active(self, session: Session) -> None:
        if session in self._sessions:
            self._sessions[session] = self._sessions.pop(session)

    def on_close(self, session: Session) -> None:
        self._sessions.pop(session, None)
        self._finish_if_done()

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
                client.send(self._too_busy, socket.MSG_DONTWAIT)
            return
        address = plain_address(peer[0]) if isinstance(peer, tuple) else None
        self._starting.add(task := self._loop.create_task(self._start(client, address)))
        task.add_done_callback(self._started)

    async def _start(self, client: socket.socket, address: str | None) -> None:
        session = self._new_session(self, address)
        await self._loop.connect_accepted_socket(lambda: cast(asyncio.Protocol, session), client)
        if session.is_open:
            self._sessions[session] = None
            if self._leaving:
                session.leave()

    def _started(self, task: asyncio.Task[None]) -> None:
        self._starting.discard(task)
        self._finish_if_done()

    def _make_room(self) -> bool:
        """At the limit, the longest silent client that is sending no mail gives way."""
        if len(self._sessions) + len(self._starting) < self._limit:
            return True
        idle = next((session for session in self._sessions if not session.in_transaction), None)
        if idle:
            del self._sessions[idle]
            idle.give_way()
        return idle is not None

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

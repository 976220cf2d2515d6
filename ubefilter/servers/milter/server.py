"""Running libmilter on the supervisor's socket, and leaving without cutting off a message.

libmilter cannot be handed a socket, and its own way of stopping drops open connections. So it
opens a throwaway socket once, and each worker swaps what lies behind that descriptor: the shared
listener while it serves, and a pipe that stays silent once it is to accept no more.
"""

import ctypes
import os
import select
import socket
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from functools import cache, partial

import milter

from ubefilter.config.address import Address, UnixAddress
from ubefilter.errors import UbefilterError
from ubefilter.servers.milter.callbacks import Callbacks
from ubefilter.servers.milter.nudge import Nudger
from ubefilter.servers.scorers import STUCK_SECONDS
from ubefilter.servers.sockets import resolve
from ubefilter.servers.worker import THREAD_STACK_BYTES, Order, Worker

POLL_SECONDS = 0.05
NUDGE_SECONDS = 0.03
ACCEPT_GRACE_SECONDS = 1.0
"""A connection is unknown to us between its accept and the mail server's first command."""
SILENT_SESSION_SECONDS = 2.0
"""Postfix holds back its report of MAIL until RCPT, so a silent session may be in a transaction."""


def prepare(address: Address) -> Callable[[Worker], None]:
    return partial(_serve, _libmilter_descriptor(address))


@cache
def _libmilter_descriptor(address: Address) -> int:
    """libmilter drops connections of another family than that of the socket that it opened."""
    with tempfile.TemporaryDirectory(prefix="ubefilter-") as folder:
        if isinstance(address, UnixAddress):
            milter.setconn(f"unix:{folder}/s")
        else:
            family, (host, *_) = resolve(address)
            milter.setconn(f"{'inet' if family == socket.AF_INET else 'inet6'}:0@[{host}]")
        milter.register("ubefilter")
        # A new descriptor takes the lowest free number (POSIX).
        descriptor = os.open(os.devnull, os.O_RDONLY)
        os.close(descriptor)
        try:
            milter.opensocket(True)
        except milter.error as error:
            raise UbefilterError(
                f"cannot listen on {address}: libmilter cannot open a socket. "
                "Check that the address is this machine's, and that TMPDIR is short and writable."
            ) from error
    _silence(descriptor)
    return descriptor


@cache
def _silent_pipe() -> int:
    return os.pipe()[0]


def _silence(descriptor: int) -> None:
    os.dup2(_silent_pipe(), descriptor)


def _serve(descriptor: int, worker: Worker) -> None:
    callbacks = Callbacks(worker)
    callbacks.register()
    os.dup2(worker.listener.fileno(), descriptor)
    nudger = Nudger(worker.listener, callbacks.waiting)
    worker.listener.close()
    _shrink_thread_stacks()
    threading.Thread(target=_run_libmilter, daemon=True).start()
    # Without DNS only a stalled message keeps a thread for long, and nudges are not free.
    wait = NUDGE_SECONDS if worker.service.judge.may_block else STUCK_SECONDS
    while not select.select([worker.orders], [], [], wait)[0]:
        nudger.look()
    order = worker.next_order()
    _silence(descriptor)
    if order is Order.STOP or not _retire(worker, callbacks):
        _finish_transactions(callbacks)
    time.sleep(POLL_SECONDS)  # libmilter writes the last reply after our callback has returned


def _shrink_thread_stacks() -> None:
    """libmilter starts its own threads, and never serves a connection for which that failed."""
    libc, attributes = ctypes.CDLL(None), (ctypes.c_long * 16)()  # room for any pthread_attr_t
    libc.pthread_attr_init(attributes)
    libc.pthread_attr_setstacksize(attributes, ctypes.c_size_t(THREAD_STACK_BYTES))
    libc.pthread_setattr_default_np(attributes)


def _run_libmilter() -> None:
    """It should never end. A worker without it must make way for a new one."""
    try:
        milter.main()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _retire(worker: Worker, callbacks: Callbacks) -> bool:
    """Wait for whole sessions: Postfix does not reconnect within one. False if told to stop."""
    wait = ACCEPT_GRACE_SECONDS
    while not select.select([worker.orders], [], [], wait)[0]:
        if not callbacks.sessions:
            return True
        wait = 4 * POLL_SECONDS
    return False


def _finish_transactions(callbacks: Callbacks) -> None:
    deadline = time.monotonic() + SILENT_SESSION_SECONDS
    time.sleep(POLL_SECONDS)
    while callbacks.sessions and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    # Only these count, or a client that sends without a pause would hold us until we are killed.
    in_flight = [(session, session.transaction) for session in callbacks.sessions.copy()]
    while any(
        transaction and session.transaction is transaction and session in callbacks.sessions
        for session, transaction in in_flight
    ):
        time.sleep(POLL_SECONDS)

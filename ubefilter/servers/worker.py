"""What a worker process is given: the socket, the judge, a way to record, and its orders."""

import socket
from dataclasses import dataclass
from enum import Enum, auto

from ubefilter.message.mail import Envelope
from ubefilter.policy.judge import Judge
from ubefilter.policy.log import log_verdict
from ubefilter.policy.verdict import Verdict
from ubefilter.servers.counters import Counters


class Order(Enum):
    """After either, a worker accepts no more connections."""

    RETIRE = auto()
    """Newer workers have taken over: leave once no client would lose by it. STOP may follow."""
    STOP = auto()
    """Finish the transactions in flight, and leave."""


@dataclass(frozen=True, slots=True)
class Worker:
    listener: socket.socket
    """Non-blocking, and shared with the other workers."""
    judge: Judge
    orders: socket.socket
    """Readable when an order waits, and ever after STOP."""
    counters: Counters

    def next_order(self) -> Order:
        """Waits for one."""
        return Order.RETIRE if self.orders.recv(1) else Order.STOP

    def record(self, verdict: Verdict, envelope: Envelope, seconds: float) -> None:
        """Log and count one message. Call it from one thread only."""
        self.counters.add(verdict, seconds)
        log_verdict(verdict, envelope, seconds)

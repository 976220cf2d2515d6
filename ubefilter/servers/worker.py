"""What a worker process is given: the socket, the service and its orders."""

import socket
from dataclasses import dataclass
from enum import Enum, auto

from ubefilter.servers.service import Service

THREAD_STACK_BYTES = 512 * 1024
"""Each connection may need a thread, and the usual 8 MiB soon reach a limit on memory."""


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
    service: Service
    orders: socket.socket
    """Readable when an order waits, and ever after STOP."""

    def next_order(self) -> Order:
        """Waits for one."""
        return Order.RETIRE if self.orders.recv(1) else Order.STOP

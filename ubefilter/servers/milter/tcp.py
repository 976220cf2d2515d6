"""Keeping the mail server from waiting on delayed ACKs."""

import ctypes
import os
import socket

# PyDLL keeps the GIL, which is quicker than giving it up for a call that cannot block.
_setsockopt = ctypes.PyDLL(None).setsockopt
_ON = ctypes.c_int(1)


def acknowledge_promptly() -> None:
    """Acknowledge what has arrived, and all that arrives until our next reply.

    Linux holds an ACK for 40 ms in the hope of a reply to carry it, and the mail server holds its
    next write for that ACK. libmilter does not say which descriptor is whose, so this is for all
    of them; on one that is no TCP socket it does nothing.
    """
    option = (socket.IPPROTO_TCP, socket.TCP_QUICKACK, ctypes.byref(_ON), ctypes.sizeof(_ON))
    for descriptor in os.listdir("/proc/self/fd"):  # noqa: PTH208 (only the names are wanted)
        _setsockopt(int(descriptor), *option)

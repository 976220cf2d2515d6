"""Turning delayed ACKs off."""

import socket

from ubefilter.servers.milter.tcp import acknowledge_promptly

QUICKACK = (socket.IPPROTO_TCP, socket.TCP_QUICKACK)


def test_a_connection_that_was_delaying_its_acks_stops():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as connection,
    ):
        connection.setsockopt(*QUICKACK, 0)
        assert not connection.getsockopt(*QUICKACK)
        acknowledge_promptly()
        assert connection.getsockopt(*QUICKACK)

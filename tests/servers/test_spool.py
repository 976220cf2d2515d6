"""The room on disk that a worker's large messages share."""

from contextlib import ExitStack

import pytest

from ubefilter.servers.spool import BLOCK_BYTES, Overflow, Spools

LARGE = bytes(2 * BLOCK_BYTES)
"""Takes one block of the room."""


def overflows(spools, addresses, message=LARGE, is_relay=False):
    with ExitStack() as stack:
        opened = [stack.enter_context(spools.open(address, is_relay)) for address in addresses]
        for spool in opened:
            spool.append(message)
        return [spool.overflow for spool in opened]


def test_large_messages_share_a_bounded_room_that_small_ones_do_not_need():
    spools = Spools(len(LARGE), total_bytes=4 * BLOCK_BYTES)
    clients = [f"192.0.2.{number}" for number in range(5)]
    assert overflows(spools, clients) == [None] * 4 + [Overflow.NO_ROOM]
    assert overflows(spools, clients, bytes(BLOCK_BYTES)) == [None] * 5
    assert spools.free_bytes == 4 * BLOCK_BYTES


@pytest.mark.parametrize(
    ("greedy", "share"),
    [(["192.0.2.1"] * 20, 2), ([f"2001:db8::{n}" for n in range(20)], 2), (["127.0.0.1"] * 20, 8)],
)
def test_one_client_cannot_take_the_room_of_the_others(greedy, share):
    found = overflows(
        Spools(len(LARGE), 16 * BLOCK_BYTES), [*greedy, "2001:db8:1::1"], is_relay=share == 8
    )
    assert found == [None] * share + [Overflow.NO_ROOM] * (20 - share) + [None]

"""The timeout that moves, on a clock that the test turns."""

import asyncio

import pytest

from ubefilter.servers.deadline import Deadline


@pytest.mark.parametrize(
    ("calls", "expiries"),
    [
        ({0: 3}, [3]),
        ({0: 3, 2: 3, 4: 3}, [7]),
        ({0: 8, 1: 1}, [2]),
        ({0: 3, 1: "hold"}, []),
        ({0: 3, 1: "hold", 5: 2}, [7]),
        ({0: 3, 1: "cancel"}, []),
        ({0: 1, 4: 1}, [1, 5]),
    ],
)
def test_only_the_latest_setting_expires(calls, expiries):
    async def run():
        now, expired = 0, []
        asyncio.get_running_loop().time = lambda: now
        deadline = Deadline(lambda: expired.append(now))
        for now in range(10):
            for _ in range(3):
                await asyncio.sleep(0)
            if isinstance(call := calls.get(now), int):
                deadline.set(call)
            elif call:
                getattr(deadline, call)()
        return expired

    assert asyncio.run(run()) == expiries

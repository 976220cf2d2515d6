"""Oversized mail and idle connections, under a memory cap. Exits with 1 if an answer is late."""

# The harness in tests/support has no types.
# mypy: allow-untyped-calls

import argparse
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks import reading
from benchmarks.milter_load import MilterLoad
from benchmarks.processes import cpu_seconds, memory_mib
from benchmarks.smtp_load import sink
from benchmarks.tables import table, yes_no
from tests.support.daemon import Daemon
from tests.support.mail import ham
from tests.support.milter import running_milter
from tests.support.oversized import MEMORY_CAP, OVERSIZED
from tests.support.proxy import Proxy
from tests.support.smtp import Client, on_the_wire
from ubefilter.servers.milter_client import MilterSession

MAX_SECONDS = 2
IDLE_CONNECTIONS = 500
COLUMNS = ("Daemon", "Input", "Seconds", "CPU seconds", "Peak MiB", "MiB after", "Scored in time")


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    daemon: Daemon
    prepare: Callable[[bytes], Callable[[], None]]
    """Does the client's own work on a message, and returns what sends it."""
    connect: Callable[[], Client | MilterSession]


@contextmanager
def _milter(model: Path | None) -> Iterator[Target]:
    with running_milter(model, memory_cap=MEMORY_CAP) as daemon:

        def prepare(raw: bytes) -> Callable[[], None]:
            deliver = partial(MilterLoad(str(daemon.address.path)).deliver, raw)
            deliver()  # it keeps the packets for the next time
            return deliver

        yield Target("milter", daemon, prepare, partial(MilterSession, daemon.address))


@contextmanager
def _proxy(model: Path | None) -> Iterator[Target]:
    def deliver(wire: bytes) -> None:
        with Client(proxy.port) as client:
            client.begin()
            client.socket.sendall(wire)
            if not (reply := client.reply()).startswith("250"):
                sys.exit(f"error: the proxy answered {reply}")

    def prepare(raw: bytes) -> Callable[[], None]:
        return partial(deliver, on_the_wire(raw))

    with sink() as port, Proxy(model, f"smtp://127.0.0.1:{port}", memory_cap=MEMORY_CAP) as proxy:
        yield Target("proxy", proxy, prepare, partial(Client, proxy.port))


def _trial(target: Target, name: str, raw: bytes) -> tuple[list[str], bool]:
    deliver, (worker,) = target.prepare(raw), target.daemon.workers()
    process = Path(f"/proc/{worker}")
    (process / "clear_refs").write_text("5")  # forgets the peak so far
    logged, cpu, start = len(target.daemon.log()), cpu_seconds(worker), time.perf_counter()
    deliver()
    seconds, cpu = time.perf_counter() - start, cpu_seconds(worker) - cpu
    peak = int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) / 1024
    passed = " reason=content " in target.daemon.log()[logged:] and seconds <= MAX_SECONDS
    target.prepare(ham(2))()  # raises unless the daemon still serves
    figures = [f"{seconds:.2f}", f"{cpu:.2f}", f"{peak:.0f}", f"{memory_mib([worker])[0]:.0f}"]
    return [target.name, name, *figures, yes_no(passed)], passed


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.hostile", description=__doc__)
    parser.add_argument("--model", type=Path, help="one that never rejects (default: the starter)")
    parser.add_argument("--reading", action="store_true", help="only read mail; start no daemon")
    args = parser.parse_args()
    is_read_in_bounds = reading.report()
    if args.reading:
        return int(not is_read_in_bounds)
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    results = []
    for start in (_milter, _proxy):
        with start(args.model) as target, ExitStack() as idle:
            results += [_trial(target, name, make()) for name, make in OVERSIZED.items()]
            for _ in range(IDLE_CONNECTIONS):
                idle.enter_context(target.connect())
            results.append(_trial(target, f"beside {IDLE_CONNECTIONS} idle connections", ham(1)))
    title = f"One worker, with its data capped at {MEMORY_CAP // 2**20} MiB"
    table(title, COLUMNS, [row for row, _ in results])
    return int(not (is_read_in_bounds and all(passed for _, passed in results)))


if __name__ == "__main__":
    sys.exit(main())

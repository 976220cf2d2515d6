"""Each daemon's memory over a long run of real mail. Exits with 1 if it is not flat."""

# The harness in tests/support has no types.
# mypy: allow-untyped-calls

import argparse
import random
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.corpora import find_corpus
from benchmarks.processes import memory_mib, tree
from benchmarks.smtp_load import sink
from benchmarks.tables import progress, table, yes_no
from tests.support.daemon import Daemon
from tests.support.milter import running_milter
from tests.support.private_server import wait_until
from tests.support.proxy import Proxy
from tests.support.smtp import Client, on_the_wire
from tests.support.spamd import Spamd
from ubefilter.config.address import Address
from ubefilter.policy.envelope import Envelope
from ubefilter.servers.milter_client import MilterSession

CONNECTIONS = 4
SAMPLES = 5
RELOADS = 10
SESSION_MESSAGES = 4
MAX_GROWTH_MIB = 3
"""Over the first sample: 40 bytes a message over the full run."""
MAX_WORKER_MIB = 100
DAEMONS = ("milter", "proxy", "spamd")
PROCESSES = ("worker", "scoring process", "supervisor")

Mail = list[tuple[int, bytes]]
"""The messages of one session, each with its number."""


def _addresses(number: int) -> tuple[str, tuple[str]]:
    """New ones for each message, so that a cache without a bound would show."""
    return f"sender{number}@{number}.example.net", (f"user{number}@example.org",)


def _through_milter(address: Address, mail: Mail) -> None:
    with MilterSession(address, "192.0.2.1") as session:
        for number, raw in mail:
            session.begin(Envelope(None, *_addresses(number), queue_id=f"{number:X}"))
            session.finish(raw)


def _through_proxy(port: int, wires: dict[bytes, bytes], mail: Mail) -> None:
    with Client(port) as client:
        for number, raw in mail:
            client.begin(*_addresses(number))
            client.socket.sendall(b"X-Number: %d\r\n" % number + wires[raw])
            client.reply()


def _through_spamd(spamd: Spamd, mail: Mail) -> None:
    for number, raw in mail:
        spamd.ask("PROCESS", b"X-Number: %d\n" % number + raw, f"User: {_addresses(number)[1][0]}")


@contextmanager
def _running(
    kind: str, model: Path | None, corpus: list[bytes]
) -> Iterator[tuple[Daemon, Callable[[Mail], None]]]:
    if kind == "milter":
        with running_milter(model) as milter:
            yield milter, partial(_through_milter, milter.address)
    elif kind == "spamd":
        with Spamd(model) as spamd:
            yield spamd, partial(_through_spamd, spamd)
    else:
        wires = {raw: on_the_wire(raw) for raw in corpus}
        with sink() as port, Proxy(model, f"smtp://127.0.0.1:{port}") as proxy:
            yield proxy, partial(_through_proxy, proxy.port, wires)


def _measure(kind: str, model: Path | None, corpus: list[bytes], step: int) -> list[list[float]]:
    """The RSS of each of `PROCESSES` after each `step` messages, then after reloads."""
    chance = random.Random(0)

    def sample(first: int, count: int) -> list[float]:
        progress(f"{kind}: {first:,} messages")
        mail = list(enumerate(chance.choices(corpus, k=count), first))
        sessions = [mail[at : at + SESSION_MESSAGES] for at in range(0, count, SESSION_MESSAGES)]
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(pool.map(deliver, sessions))
        log = daemon.log()
        if " died: " in log or log.count(" reason=content ") != first + count:
            sys.exit(f"error: the {kind} lost its worker or did not score every message.")
        (worker,) = daemon.workers()
        scorer = max(memory_mib([pid])[0] for pid in tree(worker)[1:])
        return [memory_mib([worker])[0], scorer, memory_mib([daemon.pid])[0]]

    with _running(kind, model, corpus) as (daemon, deliver):
        samples = [sample(first, step) for first in range(0, SAMPLES * step, step)]
        if not all(daemon.reload() for _ in range(RELOADS)):
            sys.exit(f"error: the {kind} failed to reload.")
        wait_until(lambda: len(daemon.workers()) == 1, "the old workers to leave")
        return [*samples, sample(SAMPLES * step, min(step, len(corpus)))]


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.endurance", description=__doc__)
    add = parser.add_argument
    add("--daemon", choices=DAEMONS, help="default: each")
    add("--model", type=Path, help="default: the starter")
    add("--messages", type=int, default=100_000, metavar="N", help="for each (%(default)s)")
    args = parser.parse_args()
    if args.messages < SAMPLES:
        parser.error(f"--messages must be at least {SAMPLES}")
    try:
        paths = sorted((find_corpus("spamassassin") / "test").rglob("*.eml"))
    except FileNotFoundError as error:
        sys.exit(f"error: {error}")
    corpus = [path.read_bytes() for path in paths]
    corpus = [raw.partition(b"\n")[2] if raw.startswith(b"From ") else raw for raw in corpus]
    step, rows, failed = args.messages // SAMPLES, [], False
    for kind in [args.daemon] if args.daemon else DAEMONS:
        series = zip(*_measure(kind, args.model, corpus, step), strict=True)
        for process, sizes in zip(PROCESSES, series, strict=True):
            flat = max(sizes) - sizes[0] <= MAX_GROWTH_MIB
            failed |= not flat or (process != "supervisor" and max(sizes) > MAX_WORKER_MIB)
            rows.append([f"{kind} {process}", *(f"{size:.1f}" for size in sizes), yes_no(flat)])
    counts = [f"{step * n:,}" for n in range(1, SAMPLES + 1)]
    columns = ["Process", *counts, f"{RELOADS} reloads later", "Flat"]
    table("RSS in MiB after so many messages", columns, rows)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())

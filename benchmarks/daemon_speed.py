"""CPU, latency, throughput and memory of the milter and the proxy, beside rspamd's milter."""

import math
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.bench import Bench
from benchmarks.judge_speed import new_site, with_corrections
from benchmarks.milter_load import MilterLoad
from benchmarks.smtp_load import SmtpLoad, sink
from benchmarks.tables import progress, ratio, table
from harness.peers import rspamd
from harness.peers.scores import RSPAMD
from harness.processes import cpu_seconds, daemon, free_port, memory_mib, tree, tree_cpu_seconds
from harness.sites import Site
from ubefilter.errors import UbefilterError
from ubefilter.history.recorder import FLUSH_SECONDS
from ubefilter.senders import standings
from ubefilter.state.keyed_tables import site_secret

CONNECTIONS = 8
MIN_MESSAGES = 200
TURN_MESSAGES = 100
"""The daemons take turns so often, so that a change in the machine's load meets all alike."""
CORRESPONDENTS = 100_000
BASELINE = "rspamd, Bayes alone"
STOCK = "rspamd, with its stock offline rules"
_SCORED = re.compile(" reason=(?:content|correction) ")
_POSTMARK = re.compile(rb"\AFrom .*\n")


@dataclass(slots=True)
class Contender:
    name: str
    deliver: Callable[[bytes], None]
    roots: tuple[int, ...]
    log: Path | None = None
    """ubefilter's, which has a line for each verdict."""
    delivered: int = 0
    cpu_ms: list[float] = field(default_factory=list)
    parallel_cpu_ms: list[float] = field(default_factory=list)
    latencies_ms: list[float] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    _seen: dict[int, tuple[int, float]] = field(default_factory=dict)
    _orphans_seconds: float = 0.0

    def cpu_seconds(self) -> float:
        """A reader of attachments that outlives its scoring process leaves the tree, but counts."""
        before, self._seen = self._seen, {}
        for pid in tree(*self.roots):
            with suppress(OSError, psutil.NoSuchProcess):
                self._seen[pid] = psutil.Process(pid).ppid(), cpu_seconds(pid)
        gone = before.keys() - self._seen.keys()
        self._orphans_seconds += sum(before[pid][1] for pid in gone if before[pid][0] in gone)
        return tree_cpu_seconds(*self.roots) + self._orphans_seconds

    def one_at_a_time(self, messages: list[bytes]) -> None:
        for raw in messages:
            start = time.perf_counter()
            self.deliver(raw)
            self.latencies_ms.append(1000 * (time.perf_counter() - start))
        self.delivered += len(messages)

    def in_parallel(self, messages: list[bytes]) -> None:
        start = time.perf_counter()
        self.warm_up(messages)
        self.rates.append(len(messages) / (time.perf_counter() - start))

    def warm_up(self, messages: list[bytes]) -> None:
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            self.delivered += len(list(pool.map(self.deliver, messages)))

    def require_all_scored(self) -> None:
        """A message that is passed through unscored costs little, and must not count."""
        scored = len(_SCORED.findall(self.log.read_text())) if self.log else self.delivered
        if scored != self.delivered:
            raise UbefilterError(f"{self.name} scored {scored} of {self.delivered} messages.")


def in_turns(
    contenders: list[Contender], send: Callable[[Contender, list[bytes]], None], load: list[bytes]
) -> list[float]:
    """Each one's CPU ms a message. What it does between its turns counts, such as the history."""
    time.sleep(2 * FLUSH_SECONDS)
    before = [each.cpu_seconds() for each in contenders]
    turns = math.ceil(len(load) / TURN_MESSAGES)
    for turn in range(turns):
        for each in contenders[:: -1 if turn % 2 else 1]:
            send(each, load[len(load) * turn // turns : len(load) * (turn + 1) // turns])
            each.cpu_seconds()
    time.sleep(2 * FLUSH_SECONDS)
    spent = (each.cpu_seconds() - start for each, start in zip(contenders, before, strict=True))
    return [1000 * seconds / len(load) for seconds in spent]


def run(bench: Bench, site: Site, rounds: int, is_brief: bool = False) -> None:
    """If it `is_brief`, only with everything on and several connections."""
    messages = [_POSTMARK.sub(b"", path.read_bytes()) for path in site.test.paths]
    load = messages * math.ceil(MIN_MESSAGES / len(messages))
    with _contenders(bench, site, is_brief) as contenders:
        progress(f"Warming up on {site.name}")
        for each in contenders:
            each.warm_up(messages)
        for number in range(rounds):
            progress(f"Round {number + 1} of {rounds}")
            if not is_brief:
                alone = in_turns(contenders, Contender.one_at_a_time, load)
                for each, ms in zip(contenders, alone, strict=True):
                    each.cpu_ms.append(ms)
            together = in_turns(contenders, Contender.in_parallel, load)
            for each, ms in zip(contenders, together, strict=True):
                each.parallel_cpu_ms.append(ms)
        baseline = next((each for each in contenders if each.name == BASELINE), None)
        rows = [_row(each, baseline) for each in contenders]
        for each in contenders:
            each.require_all_scored()
    columns = ["Daemon", "CPU ms a message (range)", "Ratio to rspamd"]
    columns += [f"The same, {CONNECTIONS} connections", "Ratio", "p50 ms", "p99 ms"]
    columns += ["Messages a second", "Busiest process, RSS / PSS MiB", "All, PSS MiB"]
    size = sum(map(len, messages)) / len(messages) / 1000
    table(f"Daemons on {site.name}: {len(messages):,} messages, mean {size:.0f} kB", columns, rows)


def _row(contender: Contender, baseline: Contender | None) -> list[str]:
    pids, latencies = tree(*contender.roots), contender.latencies_ms
    rss, pss = memory_mib([max(pids, key=cpu_seconds)])
    return [
        contender.name,
        *_cpu_cells(contender.cpu_ms, baseline.cpu_ms if baseline else [0]),
        *_cpu_cells(contender.parallel_cpu_ms, baseline.parallel_cpu_ms if baseline else [0]),
        *(f"{np.percentile(latencies, each):.2f}" if latencies else "-" for each in (50, 99)),
        f"{median(contender.rates):,.0f}",
        f"{rss:.0f} / {pss:.0f}",
        f"{memory_mib(pids)[1]:.0f}",
    ]


def _cpu_cells(ms: list[float], baseline_ms: list[float]) -> list[str]:
    if not ms:
        return ["-", "-"]
    return [
        f"{median(ms):.2f} ({min(ms):.2f} to {max(ms):.2f})",
        ratio(median(ms), median(baseline_ms)),
    ]


def _with_correspondents(config: Path) -> Path:
    """The site has written once to each."""
    folder = config.parent
    secret = site_secret(folder / "state")
    sent = (
        ("me@example.org", [secret.hash(kind, f"{number}@example.org") for kind in ("to", "id")])
        for number in range(CORRESPONDENTS)
    )
    standings.publish(folder / "state", secret, sent, [])
    return config


@contextmanager
def _contenders(bench: Bench, site: Site, is_brief: bool) -> Iterator[list[Contender]]:
    model = bench.model(site).path
    contenders: list[Contender] = []
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))

        def start(name: str, deliver: Callable[[bytes], None], verb: str, *flags: str) -> None:
            log = folder / f"{len(contenders)}.log"
            argv = bench.command(verb, "--model", model, *flags)
            pid = stack.enter_context(daemon(argv, log, lambda: " ready on " in log.read_text()))
            contenders.append(Contender(name, deliver, (pid,), log))

        new = new_site(folder / "new")
        settled = _with_correspondents(with_corrections(site, new_site(folder / "settled")))
        for name, config in (("a new site", new), ("everything on", settled))[is_brief:]:
            path = f"{config.parent}/milter"
            flags = ["--listen", f"unix:{path}", "--config", str(config)]
            start(f"milter, {name}", MilterLoad(path).deliver, "milter", *flags)
        forward, port = f"smtp://127.0.0.1:{stack.enter_context(sink())}", free_port()
        flags = ["--listen", f"inet:127.0.0.1:{port}", "--forward", forward]
        flags += ["--config", str(settled)]
        start("proxy, everything on", SmtpLoad(port).deliver, "proxy", *flags)
        for name in (BASELINE, STOCK) if RSPAMD in bench.peers else ():
            progress(f"Training {name} on {site.name}")
            (home := folder / f"rspamd-{len(contenders)}").mkdir()
            peer = stack.enter_context(rspamd.running(home, name == BASELINE, is_timed=True))
            peer.learn(site.train)
            found = (peer.check(path)["symbols"] for path in site.test.spam)
            if name == BASELINE and not any("BAYES_SPAM" in each for each in found):
                raise UbefilterError("rspamd's Bayes is silent, so timing it would mean nothing.")
            _wait_until_idle(peer.pids)
            contenders.append(Contender(name, MilterLoad(str(peer.milter)).deliver, peer.pids))
        yield contenders


def _wait_until_idle(pids: tuple[int, ...]) -> None:
    """rspamd compiles its rules in the background, which is no cost of a message."""
    while True:
        before = tree_cpu_seconds(*pids)
        time.sleep(1)
        if tree_cpu_seconds(*pids) - before < 0.05:
            return

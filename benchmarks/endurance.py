"""A million real messages across the daemons, under every fault. Exits with 1 on a failure.

None may be lost, altered, misjudged or wrongly refused, and memory must stay flat. The history is
on, and must hold every message of the workers that were not killed.
"""

import argparse
import random
import signal
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.faults import reporter
from benchmarks.tables import progress, remark, table, yes_no
from harness.sites import Site, published_site
from harness.trials.audit import Audit
from harness.trials.endurance import MIN_MESSAGES, Result, run_trial
from harness.trials.front_ends import FRONT_ENDS
from ubefilter.errors import UbefilterError
from ubefilter.model.locate import starter_path

DISTINCT_MESSAGES = 400
MAX_GROWTH_MIB = 3
"""From the peak of the first third of a process's samples to the peak of the rest."""
MAX_WORKER_MIB = 100


def _trial(kind: str, models: list[Path], messages: list[bytes], count: int, seed: int) -> Result:
    show = reporter(kind, count)

    def report(result: Result) -> None:
        if result.audit:
            sizes = [f"{name} {mib[-1]:.1f} MiB" for name, mib in result.memory.items() if mib]
            failures = result.failures + result.audit.failures
            show(result.audit, [", ".join(sizes), *(failures or ["no failure"])])

    result: Result = run_trial(kind, models, messages, count, seed, report)
    progress(f"{kind}: finished with {'; '.join(result.failures) or 'no mail harmed'}")
    return result


def _memory_rows(kind: str, result: Result) -> list[list[str]]:
    """Adds to the result's failures."""
    rows = []
    for process, sizes in result.memory.items():
        third = len(sizes) // 3
        early, late = max(sizes[:third]), max(sizes[third:])
        is_flat = late - early <= MAX_GROWTH_MIB
        if not is_flat or (process != "supervisor" and max(sizes) > MAX_WORKER_MIB):
            result.failures.append(f"the {process} went from {early:.1f} to {late:.1f} MiB")
        cells = (f"{size:.1f}" for size in (early, late, sizes[-1]))
        rows.append([f"{kind} {process}", *cells, yes_no(is_flat)])
    return rows


def _show(results: dict[str, Result]) -> None:
    rows = [[kind, *e.audit.cells, f"{e.recorded:,}"] for kind, e in results.items() if e.audit]
    table("Messages", ["Daemon", *Audit.COLUMNS, "Found in the history, of the last 60%"], rows)
    for title, counts in (
        ("Faults", [each.strikes for each in results.values()]),
        ("Copies that arrived, by model and by standing", [e.seen for e in results.values()]),
    ):
        names = sorted(set().union(*counts))
        table(title, ["", *results], [[n, *(f"{each[n]:,}" for each in counts)] for n in names])
    columns = ["Process", "Peak of the first third", "Peak of the rest", "At the end", "Flat"]
    table("RSS in MiB", columns, [r for each in results.items() for r in _memory_rows(*each)])


def _site_model(site: Site, folder: Path) -> Path:
    recipe = folder / "recipe.toml"
    recipe.write_text('families = ["ngram"]\n')
    return Bench(folder, [site.name], (), recipe=recipe).model(site).path


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.endurance", description=__doc__)
    add = parser.add_argument
    add("--daemon", choices=FRONT_ENDS, help="default: all, side by side")
    add("--model", type=Path, help="takes turns with the starter (default: train one)")
    add("--messages", type=int, default=1_000_000, metavar="N", help="in all (%(default)s)")
    add("--seed", type=int, default=0, help="for the choice of mail and the order of the faults")
    args = parser.parse_args()
    kinds = [args.daemon] if args.daemon else list(FRONT_ENDS)
    if args.messages < MIN_MESSAGES * len(kinds):
        parser.error(f"--messages must be at least {MIN_MESSAGES} for each daemon")
    counts = [len(range(n, args.messages, len(kinds))) for n in range(len(kinds))]
    # So that a run whose process group is told to end still stops its daemons.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    try:
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(len(kinds)) as pool:
            site = published_site("spamassassin")
            paths = random.Random(args.seed).sample(site.test.paths, DISTINCT_MESSAGES)
            messages = [path.read_bytes() for path in paths]
            models = [args.model or _site_model(site, Path(folder)), starter_path()]
            start = time.monotonic()
            running = {
                kind: pool.submit(_trial, kind, models, messages, count, args.seed)
                for kind, count in zip(kinds, counts, strict=True)
            }
            results: dict[str, Result] = {}
            for kind, each in running.items():
                if error := each.exception():
                    results[kind] = Result(memory={}, failures=[f"it stopped with {error!r}"])
                else:
                    results[kind] = each.result()
    except (UbefilterError, OSError) as error:
        sys.exit(f"error: {error}")
    _show(results)
    cpu_ms = 1000 * sum(each.cpu_seconds for each in results.values()) / args.messages
    remark(
        f"{args.messages:,} messages of {sum(map(len, messages)) / len(messages) / 1000:.1f} kB on "
        f"average took {(time.monotonic() - start) / 60:.1f} minutes. The trial's own part was "
        f"{cpu_ms:.2f} CPU ms a message."
    )
    failures = [f"The {kind} failed: {text}" for kind, r in results.items() for text in r.failures]
    remark("\n".join(failures) or "Passed.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

"""ubefilter beside bogofilter, and rspamd and SpamAssassin where installed. Prints Markdown."""

import argparse
import platform
import signal
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks import (
    accuracy,
    bounds,
    lopsided,
    padding,
    promises,
    scaling,
    senders,
    speed,
    starter,
    strangers,
    verifying,
)
from benchmarks.bench import Bench
from benchmarks.life import replay
from benchmarks.tables import remark
from harness.corpora import SITES
from harness.peers.scores import BOGOFILTER, PEERS
from ubefilter.errors import UbefilterError

DEFAULT_PARTS = ("accuracy", "padding", "speed", "scaling")
WITHOUT_PEERS = ("judge", "starter", "strangers", "lopsided", "promises", "bounds", "senders")
OTHER_PARTS = ("daemons", "life", "host", "habits", "backwards", "verifying", *WITHOUT_PEERS)
PARTS = (*DEFAULT_PARTS, *OTHER_PARTS)


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    parts = f"{', '.join(DEFAULT_PARTS)} (the default); {', '.join(OTHER_PARTS)}"
    add("parts", nargs="*", metavar="PART", help=parts)
    add("--sites", nargs="+", choices=SITES, default=SITES, metavar="SITE", help=", ".join(SITES))
    add("--dev", action="store_true", help="split each site's training mail; read no test mail")
    add("--peers", nargs="+", choices=PEERS, help="default: those installed; bogofilter always")
    add("--recipe", type=Path, metavar="FILE", help="train with this, not the default settings")
    add("--models", type=Path, metavar="FOLDER", help="keep trained models here for later runs")
    add("--jobs", type=int, metavar="N", help="processes to train with (default: one a core)")
    add("--rounds", type=int, default=speed.ROUNDS, metavar="N", help="of timing (%(default)s)")
    add("--beside", type=Path, metavar="CHECKOUT", help="another version, for the part `judge`")
    add("--messages", type=int, default=scaling.MESSAGES, metavar="N", help="to scale up to")
    args = parser.parse_args()
    for flag, value in (("--rounds", args.rounds), ("--jobs", args.jobs)):
        if value is not None and value < 1:
            parser.error(f"{flag} must be at least 1")
    if not scaling.MIN_MESSAGES <= args.messages <= scaling.MESSAGES:
        parser.error(f"--messages must be from {scaling.MIN_MESSAGES} to {scaling.MESSAGES}")
    for part in set(args.parts) - set(PARTS):
        parser.error(f"there is no part {part!r}; choose from {', '.join(PARTS)}")
    return args


def _run(args: argparse.Namespace, scratch: Path) -> None:
    named = args.peers or [name for name, peer in PEERS.items() if peer.is_installed]
    peers = [peer for name, peer in PEERS.items() if name in named or peer is BOGOFILTER]
    if args.parts and set(args.parts) <= set(WITHOUT_PEERS):
        peers = []
    for peer in peers:
        if not peer.is_installed:
            raise UbefilterError(f"install Debian's {' and '.join(peer.programs)} first.")
    sites = list(dict.fromkeys(args.sites))
    bench = Bench(scratch, sites, peers, args.dev, args.recipe, args.models, args.jobs)
    remark(
        f"{psutil.cpu_count()} cores ({platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}"
        + "".join(f", {peer.name} {peer.version()}" for peer in peers)
        + (". Development split" if args.dev else ". Test split")
        + (f", recipe {args.recipe.name}." if args.recipe else ", default settings.")
    )
    parts = {
        "accuracy": lambda: accuracy.run(bench),
        "padding": lambda: padding.run(bench),
        "speed": lambda: speed.run(bench, args.rounds),
        "daemons": lambda: speed.run_daemons(bench, args.rounds),
        "judge": lambda: speed.run_judge(bench, args.beside),
        "scaling": lambda: scaling.run(bench, args.messages),
        "starter": lambda: starter.run(bench),
        "strangers": lambda: strangers.run(bench),
        "life": lambda: replay.run(bench),
        "host": lambda: replay.run_host(bench),
        "habits": lambda: replay.run_habits(bench),
        "backwards": lambda: replay.run_backwards(bench),
        "lopsided": lambda: lopsided.run(bench),
        "bounds": lambda: bounds.run(bench),
        "promises": lambda: promises.run(bench),
        "verifying": lambda: verifying.run(bench, args.rounds),
        "senders": lambda: senders.run(bench),
    }
    for part in args.parts or DEFAULT_PARTS:
        parts[part]()


def main() -> None:
    args = _arguments()
    # So that a run that is told to end still stops its daemons.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    try:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            _run(args, Path(scratch))
    except (UbefilterError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

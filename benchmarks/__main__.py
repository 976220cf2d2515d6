"""ubefilter beside bogofilter, and rspamd and SpamAssassin where installed. Prints Markdown."""

import argparse
import platform
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks import accuracy, padding
from benchmarks.bench import Bench
from benchmarks.corpora import SITES
from benchmarks.peers.scores import BOGOFILTER, PEERS
from benchmarks.tables import remark
from ubefilter.errors import UbefilterError

PARTS = ("accuracy", "padding")


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} (default: all)")
    add("--sites", nargs="+", choices=SITES, default=SITES, metavar="SITE", help=", ".join(SITES))
    add("--dev", action="store_true", help="split each site's training mail; read no test mail")
    add("--peers", nargs="+", choices=PEERS, help="default: those installed; bogofilter always")
    add("--recipe", type=Path, metavar="FILE", help="train with this, not the default settings")
    add("--models", type=Path, metavar="FOLDER", help="keep trained models here for later runs")
    args = parser.parse_args()
    for part in set(args.parts) - set(PARTS):
        parser.error(f"there is no part {part!r}; choose from {', '.join(PARTS)}")
    return args


def _run(args: argparse.Namespace, scratch: Path) -> None:
    named = args.peers or [name for name, peer in PEERS.items() if peer.is_installed]
    peers = [peer for name, peer in PEERS.items() if name in named or peer is BOGOFILTER]
    for peer in peers:
        if not peer.is_installed:
            raise UbefilterError(f"install Debian's {' and '.join(peer.programs)} first.")
    sites = list(dict.fromkeys(args.sites))
    bench = Bench(scratch, sites, peers, args.dev, args.recipe, args.models)
    remark(
        f"{psutil.cpu_count()} cores ({platform.machine()}), "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Python {platform.python_version()}; "
        + ", ".join(f"{peer.name} {peer.version()}" for peer in peers)
        + (". Development split" if args.dev else ". Test split")
        + (f", recipe {args.recipe.name}." if args.recipe else ", default settings.")
    )
    parts = {
        "accuracy": lambda: accuracy.run(bench),
        "padding": lambda: padding.run(bench),
    }
    for part in args.parts or PARTS:
        parts[part]()


def main() -> None:
    args = _arguments()
    try:
        with tempfile.TemporaryDirectory(prefix="bench-") as scratch:
            _run(args, Path(scratch))
    except (UbefilterError, FileNotFoundError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

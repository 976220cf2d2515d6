"""`ubefilter import`: another filter's settings as a new configuration file."""

import argparse
import os
import sys
from pathlib import Path

from ubefilter.config.milter import MilterSettings
from ubefilter.config.site import load_config
from ubefilter.errors import UbefilterError
from ubefilter.files import require_writable
from ubefilter.migration.spamassassin.settings import import_settings
from ubefilter.migration.spamassassin.writing import as_toml, remarks
from ubefilter.policy.rules import Rules


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("filter", choices=["spamassassin"], help="the filter that you come from")
    parser.add_argument(
        "files",
        type=Path,
        nargs="+",
        metavar="FILE",
        help="local.cf, user_prefs, or a folder of .cf files; later ones override earlier ones",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="CONFIG", help="a file that does not exist yet"
    )


def run(args: argparse.Namespace) -> int:
    if os.path.lexists(args.out):
        raise UbefilterError(f"{args.out} exists, and is never overwritten. Name a new file.")
    require_writable(args.out)
    imported = import_settings(args.files)
    # Refuse now what a daemon would refuse later, such as too many rules.
    Rules([rule for _, rule in imported.rules])
    _create(args.out, as_toml(imported, _milter_socket(args.config)).encode())
    for line in remarks(imported):
        print(line)
    entries = sum(map(len, imported.lists.values()))
    print(
        f"Wrote {args.out}. Rules: {len(imported.rules):,}. List entries: {entries:,}. "
        f"Lines not carried over: {len(imported.notes.left_out):,}."
    )
    if imported.rules:
        print(
            "Points now add to the model's score. To see what the rules do to your mail, run:\n"
            f"  ubefilter rules test --config {args.out} --ham PATH --spam PATH"
        )
    return 0


def _milter_socket(config: Path | None) -> str | None:
    """The installer's choice. A file without it would move the milter away from Postfix."""
    try:
        milter = load_config(config).milter
    except UbefilterError as error:
        # It may be broken by the very settings that are being imported.
        print(f"note: milter.listen is not copied, since {error}", file=sys.stderr)
        return None
    return None if milter.listen == MilterSettings().listen else milter.listen


def _create(path: Path, content: bytes) -> None:
    stream = path.open("xb")
    try:
        with stream:
            stream.write(content)
    except OSError as error:
        path.unlink()  # Half a file might load, with half the rules.
        raise UbefilterError(f"cannot write {path}: {error.strerror}.") from error

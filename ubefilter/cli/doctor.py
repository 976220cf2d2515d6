"""`ubefilter doctor`: check the installation, and say how to fix it."""

import argparse
import json
import re
from collections import Counter
from dataclasses import asdict
from pathlib import Path

from ubefilter.cli import options
from ubefilter.doctor.examination import examine
from ubefilter.doctor.finding import Finding, Level
from ubefilter.mailboxes.tally import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--send-to",
        type=_mailbox,
        metavar="ADDRESS",
        help="send GTUBE through the proxy to this mailbox (the milter needs none)",
    )
    parser.add_argument(
        "--dovecot-config", type=Path, metavar="FILE", help="Dovecot's main file, if not the usual"
    )
    options.add_json(parser)
    parser.epilog = "It leaves no file changed. The exit status is 1 if a check failed."


def run(args: argparse.Namespace) -> int:
    counts: Counter[Level] = Counter()
    for finding in examine(args.config, args.send_to, args.dovecot_config):
        counts[finding.level] += 1
        print(json.dumps(asdict(finding)) if args.json else _as_text(finding), flush=True)
    if not args.json:
        print("\n" + ", ".join(f"{level}: {counts[level]}" for level in Level if counts[level]))
    return 1 if counts[Level.FAILED] else 0


def _as_text(finding: Finding) -> str:
    line = f"{finding.level:<8} {finding.check:<14} {printable(finding.text)}"
    remedies = (f"{'':<24}-> {printable(each)}" for each in finding.remedy.splitlines())
    return "\n".join([line, *remedies])


def _mailbox(text: str) -> str:
    if not re.fullmatch(r"[!-;=?A-~]+@[A-Za-z0-9.-]+", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not an ASCII address like bob@example.org")
    return text

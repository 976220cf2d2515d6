"""`ubefilter outbound`: show what logins have sent, and release one that is stopped."""

import argparse
import time

import msgspec

from ubefilter.cli import options
from ubefilter.config.site import load_config
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.tally import printable
from ubefilter.outbound.logins import Activity, Stop, activity, release

MAX_ALLOWED = 10_000_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "action",
        nargs="?",
        choices=("list", "release"),
        default="list",
        help="list the logins that are stopped (the default), or release one",
    )
    parser.add_argument("login", nargs="?", metavar="LOGIN", help="the one to release")
    parser.add_argument(
        "--allow",
        type=int,
        metavar="N",
        help="with release: let its next N recipients pass uncounted, within 24 hours",
    )
    parser.add_argument(
        "--all", action="store_true", help="with list: also the logins that are not stopped"
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    if args.action == "list":
        if args.login is not None or args.allow is not None:
            raise UbefilterError("list takes no login and no --allow. Did you mean release?")
        found = [each for each in activity(config) if each.stop or args.all]
        print(msgspec.json.encode(found).decode() if args.json else _listed(found, args.all))
        return 0
    if args.login is None:
        raise UbefilterError("release needs a login.\n`ubefilter outbound list` shows them.")
    if args.allow is not None and not 1 <= args.allow <= MAX_ALLOWED:
        raise UbefilterError(f"--allow must be from 1 to {MAX_ALLOWED:,}, not {args.allow}.")
    stop = release(config, args.login, args.allow or 0)
    if args.json:
        print(msgspec.json.encode({"released": stop, "allow": args.allow or 0}).decode())
    else:
        limits = f"{args.allow:,} recipients pass uncounted" if args.allow else "counts are reset"
        lead = "is released, and its" if stop else "was not stopped. Its"
        print(f"{printable(args.login)} {lead} {'next ' * bool(args.allow)}{limits}.")
    return 0


def _listed(found: list[Activity], everyone: bool) -> str:
    if not found:
        return (
            "No login has sent mail in the last 24 hours." if everyone else "No login is stopped."
        )
    names = [printable(each.login) for each in found]
    width = max(map(len, ["Login", *names]))
    lines = [f"{'Login':{width}}  Messages  Spam  New recipients  State"]
    for name, each in zip(names, found, strict=True):
        counts = f"{each.messages:8,}  {each.spam:4,}  {each.new_recipients:14,}"
        lines.append(f"{name:{width}}  {counts}  {_state(each.stop) if each.stop else 'sending'}")
    return "\n".join(lines)


def _state(stop: Stop) -> str:
    since = time.strftime("%Y-%m-%d %H:%M", time.localtime(stop.since))
    return f"stopped {since}, since {stop.why}; {stop.refused:,} refused"

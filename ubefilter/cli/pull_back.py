"""`ubefilter pull-back`: move a message and the other copies of its campaign to Junk."""

import argparse
import io
import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from ubefilter.config.site import Config, load_config
from ubefilter.dovecot import mover_socket
from ubefilter.dovecot.sockets import listener_from_systemd
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.tally import printable

# The rest is imported where it is used, so that the helper, which is root, loads none of it.
if TYPE_CHECKING:
    from ubefilter.pullback.actions import Actions
    from ubefilter.pullback.mailboxes import Delivered


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("id", nargs="?", metavar="ID", help="from `ubefilter history`")
    what.add_argument(
        "--reported", action="store_true", help="move the unread copies of reported campaigns"
    )
    what.add_argument("--serve", action="store_true", help=f"serve {mover_socket.UNIT}")
    for flag, text in (
        ("--dry-run", "show what would move, and change nothing"),
        ("--undo", "move the copies back, and take back what was taught"),
        ("--yes", "do not ask first, as it does at a terminal"),
    ):
        parser.add_argument(flag, action="store_true", help=text)
    parser.add_argument(
        "--dovecot-config", type=Path, metavar="FILE", help="Dovecot's main file, if not the usual"
    )


def run(args: argparse.Namespace) -> int:
    if args.undo and args.id is None:
        raise UbefilterError("--undo needs the ID of a message that was moved.")
    if args.serve:
        mover_socket.serve(listener_from_systemd(mover_socket.UNIT), args.dovecot_config)
        return 0
    from ubefilter.history.database import Database, has_database
    from ubefilter.history.scope import SITE
    from ubefilter.pullback.actions import Actions
    from ubefilter.pullback.reported import follow

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    config, mover = load_config(args.config), mover_socket.connect(args.dovecot_config)
    if args.reported:
        moved, faults = follow(config, mover, args.dry_run)
        _show("Would move" if args.dry_run else "Moved", moved, "to Junk")
        return _status(faults)
    if not has_database(config):
        raise UbefilterError(f"the history has no message {args.id!r}. It is still empty.")
    with closing(Database(config)) as database:
        actions = Actions(database, SITE, mover)
        (_undo if args.undo else _pull_back)(actions, args.id.strip().lower(), args)
    return _status(actions.faults)


def pull_back_reported(config: Config) -> None:
    """After a retraining by root. Under systemd, a unit of its own has the right to move mail."""
    if not mover_socket.can_move():
        return
    from ubefilter.pullback.reported import follow

    try:
        moved, faults = follow(config)
    except (UbefilterError, OSError) as error:
        moved, faults = [], [str(error)]
    if moved:
        print(f"Moved {_count(moved)} of reported spam to Junk, unread.", file=sys.stderr)
    for fault in faults:
        print(f"warning: reported spam may not have moved: {printable(fault)}", file=sys.stderr)


def _pull_back(actions: "Actions", id: str, args: argparse.Namespace) -> None:
    preview = actions.preview(id)
    _show("Would move" if args.dry_run else "Moving", preview.to_move, "to Junk")
    if preview.in_place:
        print(f"In Junk or Trash already: {_count(preview.in_place)}.")
    for row in preview.spared:
        print(f"Left alone, as it may be good mail: {row.id} from {row.author}")
    if _is_agreed(args):
        moved = actions.pull_back(preview)
        lesson = "and taught the message" if actions.has_taught else "but found none to teach"
        print(f"Moved {_count(moved)} to Junk, {lesson} as spam.")
        print(f"To undo this: ubefilter pull-back {id} --undo")


def _undo(actions: "Actions", id: str, args: argparse.Namespace) -> None:
    preview = actions.preview_undo(id)
    _show("Would move" if args.dry_run else "Moving", preview.to_move, "back")
    if preview.in_place:
        print(f"Moved by their users since, and left alone: {_count(preview.in_place)}.")
    if _is_agreed(args):
        print(f"Moved {_count(actions.undo(preview))} back. The pull-back is undone.")


def _show(verb: str, copies: "list[Delivered]", where: str) -> None:
    print(f"{verb} {_count(copies)} {where}{':' if copies else '.'}")
    width = max((len(each.mailbox) for each in copies), default=0)
    for each in copies:
        row, state = each.row, "read" if each.copy.is_seen else "unread"
        line = f"  {each.mailbox:<{width}}  {each.copy.folder}  {state:<6}  {row.id}  {row.author}"
        print(printable(f"{line}  {row.subject[:60]}".rstrip()))
    sys.stdout.flush()


def _count(copies: "list[Delivered]") -> str:
    return "1 copy" if len(copies) == 1 else f"{len(copies):,} copies"


def _is_agreed(args: argparse.Namespace) -> bool:
    if args.dry_run or args.yes or not (sys.stdin.isatty() and sys.stdout.isatty()):
        return not args.dry_run
    print("Go ahead? [y/N] ", end="", flush=True)
    if not (is_agreed := sys.stdin.readline().strip().lower() in ("y", "yes")):
        print("Nothing was changed.")
    return is_agreed


def _status(faults: list[str]) -> int:
    if faults:
        lines = "\n".join(map(printable, faults[:20]))
        raise UbefilterError(f"some mailboxes failed. Fix them, and run this again.\n{lines}")
    return 0

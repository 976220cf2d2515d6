"""`ubefilter dovecot`: write the settings and Sieve scripts for this machine's Dovecot."""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec

from ubefilter.config.site import Config, load_config
from ubefilter.dovecot.files import GROUP, VERSIONS, Plan
from ubefilter.dovecot.includes import HOOK, SETTINGS
from ubefilter.dovecot.programs import program
from ubefilter.dovecot.sieve_pipe import serve
from ubefilter.dovecot.site import FOLDER, Dovecot, blind_plan
from ubefilter.dovecot.sockets import listener_from_systemd
from ubefilter.dovecot.trial import Outcome
from ubefilter.errors import UbefilterError
from ubefilter.files import write_atomically
from ubefilter.mailboxes.roles import SPECIAL_USE, Role
from ubefilter.state.directory import make_state_dir
from ubefilter.state.store.speakers import MAIL_ACCOUNTS

_NOT_COMPILED = (
    "the scripts are not compiled, as Dovecot {}'s sievec is not here."
    " Install dovecot-sieve, and run `ubefilter dovecot` again."
)
_NO_ACCOUNTS = (
    "Dovecot does not tell under which accounts it keeps mail, so virtual users' moves may be"
    " refused. Name the mailboxes under [training], or start Dovecot and run this again."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--out",
        type=Path,
        default=FOLDER,
        metavar="FOLDER",
        help="where to write them (default: %(default)s)",
    )
    parser.add_argument(
        "--for",
        dest="target",
        choices=VERSIONS,
        help="write for this version, without asking Dovecot or trying the files",
    )
    parser.add_argument(
        "--dovecot-config", type=Path, metavar="FILE", help="Dovecot's main file, if not the usual"
    )
    parser.add_argument(
        "--socket-folder",
        type=Path,
        metavar="FOLDER",
        help="of the socket ubefilter-learn, if not the unit's",
    )
    parser.add_argument(
        "--receive",
        type=Path,
        metavar="FOLDER",
        help="instead, serve that socket for this drop folder",
    )


def run(args: argparse.Namespace) -> int:
    if args.receive:
        serve(listener_from_systemd("ubefilter-learn.socket"), args.receive)
        return 0
    config, folder = load_config(args.config), Path(os.path.abspath(args.out))  # noqa: PTH100
    if not re.fullmatch(r"[\w/.+-]+", str(folder)):
        raise UbefilterError(f"Dovecot's settings cannot name {folder}. Choose a plainer path.")
    # Dovecot reads these files as each mail user, and the service reads the marks.
    umask = os.umask(0o022)
    try:
        if args.target:
            plan = blind_plan(args.target, config, folder)
            warnings = [] if plan.write() else [_NOT_COMPILED.format(plan.version)]
        else:
            dovecot = Dovecot(args.dovecot_config, folder)
            plan = dovecot.plan(config, args.socket_folder)
            make_state_dir(config.state_dir)
            warnings = list(_warnings(plan, dovecot.install(plan)))
            _tell_the_service(dovecot, plan, config)
            if dovecot.some_uid is None and not config.training.ham:
                warnings.append(_NO_ACCOUNTS)
    finally:
        os.umask(umask)

    print(
        f"Wrote the files for Dovecot {plan.version}, which file spam into {plan.junk.full_name}.\n"
        f"End {args.dovecot_config or '/etc/dovecot/dovecot.conf'} with this line, then run"
        " `doveadm reload`:\n\n"
        f"    !include_try {folder / SETTINGS}"
    )
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)
    return 0


def _tell_the_service(dovecot: Dovecot, plan: Plan, config: Config) -> None:
    marks = dovecot.marks()
    marks[Role.JUNK] = list(dict.fromkeys([*marks[Role.JUNK], plan.junk.name]))
    write_atomically(config.state_dir / SPECIAL_USE, msgspec.json.encode(marks))
    write_atomically(config.state_dir / MAIL_ACCOUNTS, msgspec.json.encode(dovecot.accounts))


def _warnings(plan: Plan, trial: Outcome) -> Iterator[str]:
    if trial.fault:
        yield f"the files could not be tried, as the test fails without them too. {trial.fault}"
    elif elsewhere := set(trial.filed_in.values()) - {plan.junk.full_name}:
        yield f"tagged test mail went to {min(elsewhere)}. Check your own Sieve settings."
    if not program("sievec"):
        yield _NOT_COMPILED.format(plan.version)
    if not plan.has_group:
        yield (
            f"there is no group {GROUP}, so users' moves may not be recorded."
            " Make it, and run `ubefilter dovecot` again."
        )
    if plan.sites_programs and not (plan.sites_programs / Path(HOOK).name).exists():
        yield (
            "your own Sieve programs take both of Dovecot's folders. To learn from users' moves,"
            f" run: ln -s {plan.folder / HOOK} {plan.sites_programs}"
        )

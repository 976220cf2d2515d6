"""`ubefilter spamd`: filter for spamc and Exim."""

import argparse
from functools import partial

from msgspec.structs import replace

from ubefilter.cli import serving
from ubefilter.config.section import overridden
from ubefilter.config.site import Config
from ubefilter.servers.spamd.server import prepare
from ubefilter.servers.supervisor import FrontEnd, supervise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    serving.add_arguments(parser)
    parser.add_argument(
        "--allow-tell", action="store_true", help="let trusted peers teach with spamc -L"
    )


def run(args: argparse.Namespace) -> int:
    supervise(
        FrontEnd("spamd", partial(_configure, args), lambda config: config.spamd.listen, prepare)
    )
    return 0


def _configure(args: argparse.Namespace) -> Config:
    config = serving.configure(args)
    spamd = overridden(config.spamd, listen=args.listen, allow_tell=args.allow_tell or None)
    return replace(config, spamd=spamd)

"""`ubefilter proxy`: filter as an SMTP or LMTP proxy."""

import argparse
from functools import partial

from msgspec.structs import replace

from ubefilter.cli import serving
from ubefilter.config.section import overridden
from ubefilter.config.site import Config
from ubefilter.servers.proxy.server import prepare
from ubefilter.servers.supervisor import FrontEnd, supervise


def add_arguments(parser: argparse.ArgumentParser) -> None:
    serving.add_arguments(parser)
    parser.add_argument(
        "--forward", metavar="URL", help="smtp://HOST:PORT, lmtp://HOST:PORT or lmtp+unix://PATH"
    )
    parser.add_argument(
        "--tag-only", action="store_true", help="never reject spam, as a content_filter must not"
    )
    parser.add_argument(
        "--domain",
        action="append",
        help="take mail for this domain only (repeats; required to listen beyond loopback)",
    )


def run(args: argparse.Namespace) -> int:
    supervise(
        FrontEnd("proxy", partial(_configure, args), lambda config: config.proxy.listen, prepare)
    )
    return 0


def _configure(args: argparse.Namespace) -> Config:
    config = serving.configure(args)
    proxy = overridden(
        config.proxy,
        listen=args.listen,
        forward=args.forward,
        tag_only=args.tag_only or None,
        domains=args.domain and tuple(args.domain),
    )
    return replace(config, proxy=proxy)

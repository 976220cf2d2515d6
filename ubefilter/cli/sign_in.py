"""`ubefilter sign-in`: print a link that signs someone in to the console."""

import argparse
import os

from ubefilter.config.console import parse_domain
from ubefilter.config.site import Config, load_config
from ubefilter.console.links import Grant, Links, Role, revoke
from ubefilter.errors import UbefilterError
from ubefilter.state.people import LivePeople

DEFAULT_MINUTES = 60
MAX_MINUTES = 7 * 24 * 60
MAX_NAME_CHARS = 100


def add_arguments(parser: argparse.ArgumentParser) -> None:
    role = parser.add_mutually_exclusive_group(required=True).add_argument
    role("--user", metavar="ADDRESS", help="for a user, who sees their own mail")
    role("--domain", metavar="DOMAIN", help="for a domain's admin, who sees that domain's")
    role("--admin", action="store_true", help="for the site's admin, who sees everything")
    role("--revoke", action="store_true", help="end every link and every session")
    parser.add_argument("--name", help="an admin's name, for the log of changes")
    parser.add_argument(
        "--minutes",
        type=int,
        default=DEFAULT_MINUTES,
        metavar="N",
        help=f"how long the link works (default: {DEFAULT_MINUTES})",
    )


def run(args: argparse.Namespace) -> int:
    config = load_config(args.config)
    if args.revoke:
        revoke(config)
        print("Every link and every session has ended, also those from digests.")
        return 0
    if not 1 <= args.minutes <= MAX_MINUTES:
        raise UbefilterError(f"--minutes must be from 1 to {MAX_MINUTES:,}, not {args.minutes}.")
    grant = _grant(config, args)
    link = Links(config).make(grant, args.minutes * 60)
    print(f"For {args.minutes:,} min, this link signs in {grant.who or grant.name} once: {link}")
    return 0


def _grant(config: Config, args: argparse.Namespace) -> Grant:
    name = args.name
    if name is not None and not (name.isprintable() and 0 < len(name.strip()) <= MAX_NAME_CHARS):
        raise UbefilterError(f"--name must be one line of 1 to {MAX_NAME_CHARS} characters.")
    if args.admin:
        sudoer = os.environ.get("SUDO_USER", "")
        return Grant(Role.SITE, who=name or (f"admin ({sudoer})" if sudoer else "admin"))
    if args.domain is not None:
        try:
            domain = parse_domain(args.domain)
        except ValueError as error:
            raise UbefilterError(str(error)) from error
        return Grant(Role.DOMAIN, domain, name or f"admin of {domain}")
    whom = LivePeople(config).current().whom(args.user)
    if whom.domain:
        raise UbefilterError(f"{args.user!r} is a domain. For its admin, use --domain.")
    return Grant(Role.USER, whom.label)

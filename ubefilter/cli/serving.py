"""The flags that every daemon takes."""

import argparse
from pathlib import Path

from msgspec.structs import asdict, replace

from ubefilter.config.address import parse_address
from ubefilter.config.daemon import DaemonSettings
from ubefilter.config.metrics import MetricsSettings
from ubefilter.config.site import Config, load_config
from ubefilter.errors import UbefilterError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", type=Path, help="the model file (default: the active one, else the starter)")
    add("--listen", type=_address, metavar="ADDRESS", help="unix:PATH or inet:HOST:PORT")
    add("--workers", type=int, metavar="N", help="processes that filter mail (default: 1)")
    add("--socket-group", metavar="GROUP", help="the group of a Unix socket")
    add("--socket-mode", metavar="MODE", help="its mode (default: 0660 with a group, else 0666)")
    add("--metrics", type=_address, metavar="ADDRESS", help="serve Prometheus metrics there")


def configure(args: argparse.Namespace) -> Config:
    """The configuration file as it is now, under every flag but --listen."""
    config = load_config(args.config)
    flags = {key: getattr(args, key) for key in ("workers", "socket_mode", "socket_group")}
    given = {key: value for key, value in flags.items() if value is not None}
    try:
        daemon = DaemonSettings(**asdict(config.daemon) | given)
    except ValueError as error:
        raise UbefilterError(str(error)) from error
    metrics = MetricsSettings(args.metrics) if args.metrics else config.metrics
    return replace(config, model=args.model or config.model, daemon=daemon, metrics=metrics)


def _address(text: str) -> str:
    try:
        parse_address(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    return text

"""`ubefilter milter`: filter for Postfix or Sendmail."""

import argparse

from ubefilter.cli import serving
from ubefilter.config.address import parse_address
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError

add_arguments = serving.add_arguments


def run(args: argparse.Namespace) -> int:
    try:
        import milter  # noqa: F401
    except ImportError as error:
        raise UbefilterError(
            f"the milter needs pymilter, from the `milter` extra ({error}).\n"
            "Install libmilter and a compiler (Debian, Ubuntu: apt install libmilter-dev gcc "
            "python3-dev), then run this in a clone of ubefilter: pip install '.[milter]'"
        ) from error
    from ubefilter.servers.milter.server import prepare
    from ubefilter.servers.supervisor import FrontEnd, supervise

    def address(config: Config) -> str:
        return args.listen or config.milter.listen

    supervise(
        FrontEnd(
            "milter",
            configure=lambda: serving.configure(args),
            address=address,
            prepare=lambda config: prepare(parse_address(address(config))),
        )
    )
    return 0

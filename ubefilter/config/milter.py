"""[milter]: the milter's socket and its connections."""

from typing import Annotated

from msgspec import Meta

from ubefilter.config.address import parse_address
from ubefilter.config.section import Section

MAX_IDLE_SECONDS = 7 * 86400


class MilterSettings(Section, frozen=True):
    listen: str = "unix:/run/ubefilter/milter.sock"
    """`unix:PATH` or `inet:HOST:PORT`."""
    idle_seconds: Annotated[int, Meta(gt=0, le=MAX_IDLE_SECONDS)] = 7200
    """How long the mail server may stay silent, which it is throughout a client's upload."""

    def __post_init__(self) -> None:
        parse_address(self.listen)

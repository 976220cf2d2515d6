"""[milter]: the milter's socket."""

from ubefilter.config.address import parse_address
from ubefilter.config.section import Section


class MilterSettings(Section, frozen=True):
    listen: str = "unix:/run/ubefilter/milter.sock"
    """`unix:PATH` or `inet:HOST:PORT`."""

    def __post_init__(self) -> None:
        parse_address(self.listen)

"""[spamd]: the daemon for spamc and Exim."""

from ubefilter.config.address import parse_address
from ubefilter.config.patterns import parse_network
from ubefilter.config.section import Section


class SpamdSettings(Section, frozen=True):
    listen: str = "inet:127.0.0.1:783"
    """`inet:HOST:PORT` or `unix:PATH`. The default is where spamc and Exim look."""
    allow_tell: bool = False
    """Record what trusted peers teach with `spamc -L` as corrections."""
    trusted_peers: tuple[str, ...] = ("127.0.0.0/8", "::1")
    """Who may teach, besides whoever can open a Unix socket. They can name any user."""

    def __post_init__(self) -> None:
        parse_address(self.listen)
        for entry in self.trusted_peers:
            parse_network(entry)

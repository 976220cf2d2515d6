"""[metrics]: Prometheus metrics."""

from ubefilter.config.address import parse_address
from ubefilter.config.section import Section


class MetricsSettings(Section, frozen=True):
    listen: str | None = None
    """Where to answer `GET /metrics`, such as `inet:127.0.0.1:9725`; unset, nowhere."""

    def __post_init__(self) -> None:
        if self.listen is not None:
            parse_address(self.listen)

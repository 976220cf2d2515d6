"""[metrics]: Prometheus metrics."""

from ubefilter.config.section import Section


class MetricsSettings(Section, frozen=True):
    pass

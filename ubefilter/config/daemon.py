"""[daemon]: the supervisor of either daemon."""

from ubefilter.config.section import Section


class DaemonSettings(Section, frozen=True):
    pass

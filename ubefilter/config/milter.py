"""[milter]: the milter's socket."""

from ubefilter.config.section import Section


class MilterSettings(Section, frozen=True):
    pass

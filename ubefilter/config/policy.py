"""[policy]: what is done with a message, and for whom."""

from ubefilter.config.section import Section


class PolicySettings(Section, frozen=True):
    pass

"""[corrections]: the store of corrected labels."""

from ubefilter.config.section import Section


class CorrectionsSettings(Section, frozen=True):
    pass

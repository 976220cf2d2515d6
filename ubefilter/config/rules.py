"""[[rules]]: the admin's own patterns."""

from ubefilter.config.section import Section


class Rule(Section, frozen=True):
    pass

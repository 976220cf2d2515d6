"""[spamd]: the daemon for spamc and Exim."""

from ubefilter.config.section import Section


class SpamdSettings(Section, frozen=True):
    pass

"""[senders]: how a sender is verified and looked up."""

from ubefilter.config.section import Section


class SendersSettings(Section, frozen=True):
    pass

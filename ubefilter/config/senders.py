"""[senders]: how a sender is verified and looked up."""

from ubefilter.config.section import Section


class SendersSettings(Section, frozen=True):
    verify: bool = False
    """Check SPF, DKIM and DMARC here, where no trusted host has. This asks DNS."""

"""[pull_back]: taking delivered spam back."""

from ubefilter.config.section import Section


class PullBackSettings(Section, frozen=True):
    automatic: bool = True
    """Move a campaign's unread copies to Junk, once the admin or two users have called it spam."""

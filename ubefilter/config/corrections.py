"""[corrections]: how much the store of corrected labels keeps. The oldest go first."""

from typing import Annotated

from msgspec import Meta

from ubefilter.config.section import Section

Limit = Annotated[int, Meta(gt=0, le=1_000_000_000)]


class CorrectionsSettings(Section, frozen=True):
    keep_days: Limit = 730
    """Days for which a correction is kept after it was last made."""
    max_messages: Limit = 50_000
    """The most corrections that are kept."""
    max_megabytes: Limit = 1024
    """The most mail that is kept, in MiB."""

"""[corrections]: how much the site's memory keeps. The oldest go first."""

from typing import Annotated

from msgspec import Meta

from ubefilter.config.section import Section

Limit = Annotated[int, Meta(gt=0, le=1_000_000_000)]
LimitOrOff = Annotated[int, Meta(ge=0, le=1_000_000_000)]


class CorrectionsSettings(Section, frozen=True):
    keep_days: Limit = 730
    """Days for which a correction is kept after it was last made."""
    max_messages: Limit = 50_000
    """The most corrections that are kept."""
    max_megabytes: Limit = 1024
    """The most corrected mail that is kept, in MiB."""
    spam_keep_days: LimitOrOff = 365
    """Days for which spam is kept after it has left its folder; 0 keeps none."""
    spam_megabytes: LimitOrOff = 256
    """The most spam that is kept, in MiB after compression."""

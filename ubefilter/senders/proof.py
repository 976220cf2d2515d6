"""Whether the From domain is proven, and which other domains can prove it."""

from dataclasses import dataclass
from enum import StrEnum

from ubefilter.message.domains import registered_domain


class Outcome(StrEnum):
    PASS = "pass"
    NONE = "none"
    """The message was checked, and nothing proves its sender."""
    FAIL = "fail"
    """The same, although the domain's DMARC record says that all its mail has proof."""
    UNKNOWN = "unknown"
    """It could not be checked, which accuses nobody."""


@dataclass(frozen=True, slots=True)
class Proof:
    outcome: Outcome
    why: str
    """A clause for the admin."""


def is_aligned(checked: str, author_domain: str) -> bool:
    """DMARC's relaxed alignment (RFC 7489, section 3.1). A public suffix aligns with nothing."""
    # A name below each, so that a suffix gives a registered domain that no other name can.
    return registered_domain(f"1.{checked}") == registered_domain(f"2.{author_domain}")

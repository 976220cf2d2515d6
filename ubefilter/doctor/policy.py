"""Settings under [policy] that are valid, but easily surprise."""

from collections.abc import Iterator

from ubefilter.config.patterns import parse_address_pattern
from ubefilter.config.policy import PolicySettings
from ubefilter.doctor.finding import Check, Finding

POLICY = Check("policy")


def check_policy(policy: PolicySettings) -> Iterator[Finding]:
    exempt = map(parse_address_pattern, policy.exempt_recipients)
    if not any(pattern.startswith("postmaster@") for pattern in exempt):
        yield POLICY.warning(
            "exempt_recipients replaces the default list and leaves out postmaster, so a sender "
            "whose mail is wrongly refused may not be able to tell you.",
            'Add "postmaster" and "abuse" to exempt_recipients under [policy].',
        )
    if policy.shadow:
        yield POLICY.ok("shadow mode is on: verdicts are recorded, and no delivery is changed.")

"""[policy]: what is done with a message, and for whom."""

from pathlib import Path
from typing import Literal

from ubefilter.config.costs import check_cost_ratio
from ubefilter.config.patterns import parse_address_pattern, parse_list_entry, parse_network
from ubefilter.config.section import Section

RejectAction = Literal["reject", "quarantine", "tag"]

MAX_SUBJECT_TAG = 40
DELIMITERS = "+-_.=!#$%&'*/?^`{|}~"


class RecipientRule(Section, frozen=True):
    """[[policy.recipients]]. The most specific rule applies; its unset keys are the site's."""

    match: tuple[str, ...]
    """Addresses and domains."""
    cost_ratio: float | None = None
    """As in [costs]."""
    reject_cost_ratio: float | None = None
    """As in [costs]."""
    reject_action: RejectAction | None = None
    """As in [policy]."""

    def __post_init__(self) -> None:
        if not self.match:
            raise ValueError("match is empty. Name an address or a domain.")
        check_cost_ratio("cost ratio", self.cost_ratio)
        check_cost_ratio("reject cost ratio", self.reject_cost_ratio)


class PolicySettings(Section, frozen=True):
    reject_action: RejectAction = "reject"
    """What happens to mail past the rejecting point, or on the deny list."""
    dry_run: bool = False
    """Only tag, and log what would have been rejected or quarantined."""
    shadow: bool = False
    """Run beside another filter: change no delivery, and record the verdict under another name."""
    on_error: Literal["accept", "defer"] = "accept"
    """After an internal error: let the message through, marked, or answer 451."""
    subject_tag: str | None = None
    """Text put before the subject of spam. It breaks the message's DKIM signature."""
    trusted_networks: tuple[str, ...] = ()
    """Clients whose mail passes unscored and unmarked, like that of authenticated ones."""
    exempt_recipients: tuple[str, ...] = ("postmaster", "abuse")
    """Recipients whose mail is not filtered."""
    recipient_delimiter: str = "+"
    """Each of these characters starts an address's extension, as in Postfix. It may be empty."""
    allow: tuple[str, ...] = ()
    """Networks and senders whose mail is accepted. A sender must be verified."""
    allow_unverified: tuple[str, ...] = ()
    """Senders whose mail is accepted without proof, although anyone can forge their address."""
    deny: tuple[str, ...] = ()
    """Networks and senders whose mail gets `reject_action`."""
    allow_files: tuple[Path, ...] = ()
    """Files of more `allow` entries, one a line."""
    allow_unverified_files: tuple[Path, ...] = ()
    """Files of more `allow_unverified` entries, one a line."""
    deny_files: tuple[Path, ...] = ()
    """Files of more `deny` entries, one a line."""
    trusted_authserv_ids: tuple[str, ...] = ()
    """The hosts whose Authentication-Results headers are believed."""
    recipients: tuple[RecipientRule, ...] = ()
    """Other costs and actions for some recipients."""

    def __post_init__(self) -> None:
        tag = self.subject_tag
        if tag is not None and not (
            tag.strip() and tag.isprintable() and len(tag) <= MAX_SUBJECT_TAG
        ):
            raise ValueError(
                f"subject_tag must be one line of 1 to {MAX_SUBJECT_TAG} characters, like "
                '"[SPAM]". Leave the key out to keep subjects as they are.'
            )
        for entry in self.trusted_networks:
            parse_network(entry)
        for entry in self.exempt_recipients:
            parse_address_pattern(entry)
        if not set(self.recipient_delimiter) <= set(DELIMITERS):
            raise ValueError(
                f"recipient_delimiter can hold only characters of {DELIMITERS}, such as "
                '"+" or "+-". For addresses without extensions, write "".'
            )
        for entry in self.allow + self.allow_unverified + self.deny:
            parse_list_entry(entry)
        ruled: set[str] = set()
        for rule in self.recipients:
            patterns = {parse_address_pattern(entry) for entry in rule.match}
            if twice := patterns & ruled:
                raise ValueError(f"two recipient rules match {min(twice)!r}. Keep it in one.")
            ruled |= patterns

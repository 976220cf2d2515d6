"""The names by which a mailing list that has been verified is recognised."""

import re

from ubefilter.config.patterns import canonical_domain, split_address
from ubefilter.message.mime import MAX_VALUE_BYTES, Message
from ubefilter.senders.proof import Result, is_aligned

_LIST_ID = re.compile(rb"(?:^|<)\s*+([\w+=-]++(?:\.[\w-]++)++)>?\s*+$")


def list_id(message: Message) -> str | None:
    """RFC 2919: the list's name, and then a domain of its owner."""
    values = message.values(b"list-id")
    found = _LIST_ID.search(values[0][-MAX_VALUE_BYTES:]) if len(values) == 1 else None
    return canonical_domain(found[1].decode()) if found else None


def list_names(message: Message, sender: str | None, passed: Result | None) -> tuple[str, ...]:
    """As addresses, of which some have no local part.

    `passed` is a pass for the domain of List-Id. Without it, these are what the message claims.
    """
    if (identifier := list_id(message)) is None:
        return ()
    name, _, host = identifier.partition(".")
    names = [f"@{identifier}"]
    # Any user of a mail provider can write a List-Id in its domain, to pose as another user.
    if not any(is_aligned(each.rpartition("@")[2], identifier) for each in message.authors[:3]):
        local, domain = split_address(sender or "")
        names += [f"@{host}", f"@{passed.domain if passed else domain}"]
        is_own = local.startswith((f"{name}-", f"{name}+", f"owner-{name}"))
        if is_own and is_aligned(domain, identifier):
            names += [f"{name}@{host}", f"{name}@{domain}", f"{local}@{domain}"]
    return tuple(dict.fromkeys(names))

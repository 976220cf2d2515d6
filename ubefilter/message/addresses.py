"""The names and addresses in a field such as From or To."""

from typing import Any


def split_mailboxes(text: str) -> list[tuple[str, str]]:
    """Each name with its address, as far as they can be told in a malformed field too."""
    # Imported here: it is slow to load, and a site that judges only content never needs it.
    from email import utils

    # Newer Pythons, Debian 12's among them, would give up on a whole field for one stray comma.
    lenient: dict[str, Any] = {"strict": False} if hasattr(utils, "supports_strict_parsing") else {}
    try:
        return utils.getaddresses([text], **lenient)
    except RecursionError:  # It recurses on nested comments.
        return []

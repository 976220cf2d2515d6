"""What the mail server knows about a message apart from its content."""

from msgspec import Struct


class Envelope(Struct, frozen=True):
    """Addresses may keep their angle brackets. The default is a message read from a file."""

    client_address: str | None = None
    sender: str | None = None
    recipients: tuple[str, ...] = ()
    authenticated: bool = False
    queue_id: str = ""

"""The addresses and message identifiers in a message's header."""

import re
from functools import cached_property

from ubefilter.config.patterns import split_address
from ubefilter.message.addresses import split_mailboxes
from ubefilter.message.headers import split_message

MAX_FIELDS = 1000
MAX_FROM_LENGTH = 2000
MAX_ADDRESS_LIST_LENGTH = 64 * 1024

_MESSAGE_ID = re.compile(rb"<([^<>\s]{1,250}+)>")


class Header:
    """It is parsed at first use, since many sites judge the content alone."""

    def __init__(self, raw: bytes) -> None:
        self._raw = raw

    @cached_property
    def _split(self) -> tuple[list[tuple[bytes, bytes]], int]:
        return split_message(self._raw, MAX_FIELDS + 1)

    @property
    def fields(self) -> list[tuple[bytes, bytes]]:
        return self._split[0]

    @property
    def body_start(self) -> int:
        return self._split[1]

    def values(self, *names: bytes) -> list[bytes]:
        return [value for name, value in self.fields if name in names]

    def addresses(self, *names: bytes, limit: int = MAX_ADDRESS_LIST_LENGTH) -> list[str]:
        """In canonical form."""
        values = [b" ".join(value[:limit].split()).strip(b", ") for value in self.values(*names)]
        text = b", ".join(filter(None, values))[:limit].decode(errors="replace")
        pairs = split_mailboxes(text)
        return ["@".join(split_address(address)) for _, address in pairs if "@" in address]

    @cached_property
    def authors(self) -> list[str]:
        return self.addresses(b"from", limit=MAX_FROM_LENGTH)

    @cached_property
    def author(self) -> str | None:
        """The From address, if it is certain that a mail client shows this one and no other."""
        values = self.values(b"from")
        is_whole = len(self.fields) <= MAX_FIELDS and len(values) == 1
        is_whole = is_whole and len(values[0]) <= MAX_FROM_LENGTH
        return self.authors[0] if is_whole and len(self.authors) == 1 else None


def message_ids(value: bytes) -> list[bytes]:
    return _MESSAGE_ID.findall(value)

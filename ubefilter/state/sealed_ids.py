"""A delivered message's id proves to which address it was sent.

A user can upload a message with any header. So the last digits of the id that a daemon adds are a
keyed hash of the others and of the envelope's recipient. With several recipients they stay random,
since each of them could pass for the others.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.arrival import MAX_FIELDS
from ubefilter.mailboxes.delivery import delivered_to
from ubefilter.mailboxes.owners import user_name
from ubefilter.message.headers import split_message
from ubefilter.state.directory import file_version
from ubefilter.state.keyed_tables import SECRET_NAME, Secret, site_secret

SEAL_DIGITS = 8

Deliveries = dict[str, bool]
"""The addresses that a message's header names as its own, and whether its id proves each."""


class Sealer:
    """Follows the site's secret. Threads may share it."""

    def __init__(self, state_dir: Path) -> None:
        self._state_dir, self._path = state_dir, state_dir / SECRET_NAME
        self._secret_at = lru_cache(1)(self._read)

    def sealed(self, id: str, recipients: Sequence[str]) -> str:
        if len(recipients) == 1 and (secret := self._secret_at(file_version(self._path))):
            return _sealed(secret, id, _name(recipients[0]))
        return id

    def _read(self, _version: object) -> Secret | None:
        with suppress(UbefilterError):
            return site_secret(self._state_dir)
        return None


def deliveries(secret: Secret | None, raw: bytes) -> Deliveries:
    fields = split_message(raw, MAX_FIELDS)[0]
    values = (value for name, value in fields if name == b"x-ubefilter-id")
    id = next(values, b"").strip().decode(errors="replace")
    return {
        address: bool(secret and id and id == _sealed(secret, id, address))
        for address in delivered_to(fields)
    }


def _sealed(secret: Secret, id: str, address: str) -> str:
    start = id[:-SEAL_DIGITS]
    return start + f"{secret.hash('id', start, address):016x}"[-SEAL_DIGITS:]


_name = lru_cache(1024)(user_name)  # A site's mail goes to the same few addresses.

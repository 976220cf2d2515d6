"""Looking up a client or a mail address, most specific entry first, in any size of table."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Generic, TypeVar

from ubefilter.config.patterns import Network, parse_client, parse_network, split_address

V = TypeVar("V")


class NetworkTable(Generic[V]):
    def __init__(self, entries: Mapping[Network, V]) -> None:
        self._values = {
            (network.version, int(network.netmask), int(network.network_address)): value
            for network, value in entries.items()
        }
        self._masks = sorted({key[:2] for key in self._values}, reverse=True)

    def find(self, client_address: str | None) -> V | None:
        """The value of the smallest network that holds the address."""
        if not self._values or (address := parse_client(client_address)) is None:
            return None
        for version, mask in self._masks:
            key = (address.version, mask, int(address) & mask)
            if version == address.version and key in self._values:
                return self._values[key]
        return None


def network_set(entries: Iterable[str]) -> NetworkTable[bool]:
    """Its `find` is true for a client in any of these networks."""
    return NetworkTable({parse_network(entry): True for entry in entries})


def address_patterns(address: str, delimiters: str = "+") -> Iterator[str]:
    """Every pattern that matches the address, from the most specific to the least.

    As in Postfix, the first of any of the `delimiters` starts the address's extension.
    """
    local, domain = split_address(address)
    base = local
    for delimiter in delimiters:
        base = base.partition(delimiter)[0] or base
    names = (local,) if base == local else (local, base)
    for name in names:
        yield f"{name}@{domain}"
    for name in names:
        yield f"{name}@"
    yield domain
    while domain := domain.partition(".")[2]:
        yield f".{domain}"

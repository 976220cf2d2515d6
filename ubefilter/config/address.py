"""Where a daemon listens, as Postfix and Sendmail write it."""

import ipaddress
import re
from pathlib import Path

from msgspec import Struct

MAX_SOCKET_PATH_BYTES = 107


class UnixAddress(Struct, frozen=True):
    path: Path

    def __str__(self) -> str:
        return f"unix:{self.path}"


class InetAddress(Struct, frozen=True):
    host: str
    port: int

    def __str__(self) -> str:
        return (
            f"inet:[{self.host}]:{self.port}"
            if ":" in self.host
            else f"inet:{self.host}:{self.port}"
        )


Address = UnixAddress | InetAddress


def is_local(address: Address) -> bool:
    """Whether only this machine can reach it."""
    if isinstance(address, UnixAddress):
        return True
    try:
        return ipaddress.ip_address(address.host).is_loopback
    except ValueError:
        return address.host.lower() == "localhost"


def parse_address(text: str) -> Address:
    """Postfix's `unix:PATH` and `inet:HOST:PORT`; Sendmail's `local:PATH` and `inet:PORT@HOST`."""
    kind, _, rest = text.strip().partition(":")
    if kind.lower() in ("unix", "local") and rest and "\0" not in rest:
        if len(bytes(path := Path(rest))) > MAX_SOCKET_PATH_BYTES:
            raise ValueError(
                f"a socket's path can have {MAX_SOCKET_PATH_BYTES} bytes, and {path} is longer."
            )
        return UnixAddress(path)
    inet = re.fullmatch(r"\[?(?P<host>[\w.:%-]+)\]?:(?P<port>\d{1,5})", rest) or re.fullmatch(
        r"(?P<port>\d{1,5})@\[?(?P<host>[\w.:%-]+)\]?", rest
    )
    if kind.lower() in ("inet", "inet6") and inet and 0 < int(inet["port"]) < 65536:
        return InetAddress(inet["host"], int(inet["port"]))
    raise ValueError(
        f"{text!r} is not a socket address. "
        "Write unix:PATH, or inet:HOST:PORT with a port from 1 to 65535."
    )

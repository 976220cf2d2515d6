"""Postfix's settings, as its own `postconf` reports them."""

import ipaddress
import os
import re
import shutil
import subprocess
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ubefilter.config.address import Address, InetAddress, UnixAddress, parse_address
from ubefilter.errors import UbefilterError

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Service:
    """One line of master.cf."""

    name: str
    program: str
    chroot: bool
    settings: Mapping[str, str]
    """Those of main.cf, under the service's own."""

    @property
    def queue(self) -> Path:
        return Path(self.settings["queue_directory"])

    @property
    def takes_outside_mail(self) -> bool:
        # With postscreen on port 25, the service behind it is smtpd/pass.
        return re.fullmatch(r"(.*:)?(25|smtp)/inet|smtpd/pass", self.name) is not None

    def reaches(self, endpoint: str, ours: Address) -> bool:
        """Whether this service, on connecting to `endpoint`, arrives at our address."""
        kind, _, rest = endpoint.partition(":")
        if isinstance(ours, UnixAddress):
            path = self.queue / (rest.lstrip("/") if self.chroot else rest)
            return kind in ("unix", "local") and _is_same_file(path, ours.path)
        try:
            theirs = parse_address(endpoint if kind == "inet" else f"inet:{endpoint}")
        except ValueError:
            return False
        return isinstance(theirs, InetAddress) and _is_same_port(theirs, ours)


def read_services() -> list[Service] | None:
    """None without Postfix. As for all of its commands, $MAIL_CONFIG chooses an instance."""
    search = f"{os.environ.get('PATH', os.defpath)}:/usr/sbin:/usr/local/sbin"
    if (postconf := shutil.which("postconf", path=search)) is None:
        return None
    main, fields, overrides = (_ask(postconf, flags) for flags in ("-x", "-Fx", "-Px"))
    chroot_values = ("y", "-") if main.get("compatibility_level") == "0" else ("y",)
    services = []
    for name in dict.fromkeys(key.rpartition("/")[0] for key in fields):
        own = {k.rpartition("/")[2]: v for k, v in overrides.items() if k.startswith(f"{name}/")}
        program = fields[f"{name}/command"].split()[0]
        chroot = fields[f"{name}/chroot"] in chroot_values
        services.append(Service(name, program, chroot, ChainMap(own, main)))
    return services


def milters(service: Service, key: str) -> dict[str, dict[str, str]]:
    """Each milter's address, with the settings that it has in braces."""
    found = {}
    for entry in re.findall(r"\{[^}]*\}|[^\s,{}]+", service.settings.get(key, "")):
        if words := re.findall(r"[^\s,{}]+", re.sub(r"\s*=\s*", "=", entry)):
            found[words[0]] = dict(word.partition("=")[::2] for word in words[1:])
    return found


def _ask(postconf: str, flags: str) -> dict[str, str]:
    try:
        done = subprocess.run(
            [postconf, flags], capture_output=True, errors="replace", timeout=_TIMEOUT_SECONDS
        )
    except subprocess.TimeoutExpired as error:
        raise UbefilterError(f"postconf gave no answer in {_TIMEOUT_SECONDS} seconds.") from error
    if done.returncode:
        raise UbefilterError(" ".join(done.stderr.split()) or "postconf failed.")
    pairs = (line.partition(" =") for line in done.stdout.splitlines())
    return {key: value.strip() for key, _, value in pairs}


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        # A bind mount is the usual way to bring /run into the chroot.
        return one.samefile(other)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def _is_same_port(theirs: InetAddress, ours: InetAddress) -> bool:
    try:
        listening = ipaddress.ip_address(ours.host)
        same_host = ipaddress.ip_address(theirs.host) == listening or listening.is_unspecified
    except ValueError:
        same_host = True  # A name, which we do not look up.
    return same_host and theirs.port == ours.port

"""Links that sign in: what one grants, the key that signs it, and where the console is."""

import hashlib
import ipaddress
import os
import time
from contextlib import suppress
from enum import StrEnum
from pathlib import Path

import msgspec
from itsdangerous import BadData, URLSafeSerializer
from msgspec import Struct

from ubefilter.config.address import InetAddress, parse_address
from ubefilter.config.site import Config
from ubefilter.errors import UbefilterError
from ubefilter.history.scope import Scope
from ubefilter.state.directory import make_state_dir, open_owned, publish_file, put_file
from ubefilter.state.people import People

FOLDER = "console"
KEY_BYTES = 32
MAX_TOKEN_CHARS = 4096
SESSION_SECONDS = 8 * 3600


class Role(StrEnum):
    SITE = "site"
    DOMAIN = "domain"
    USER = "user"
    READER = "reader"
    """Whoever holds a digest, which its user may have forwarded."""


class Grant(Struct, frozen=True, array_like=True, omit_defaults=True):
    role: Role
    name: str = ""
    """The user or the domain."""
    who: str = ""
    """An admin's name, for the log of changes."""
    messages: tuple[str, ...] = ()
    """The ids that a reader may see."""

    def scope(self, people: People) -> Scope:
        if self.role is Role.SITE:
            return Scope(self.who)
        if self.role is Role.DOMAIN:
            return Scope(self.who, domain=self.name)
        own = Scope.of_user(people, self.name)
        if self.role is Role.USER:
            return own
        who = f"{own.who} (by a digest's link)"
        return Scope(who, None, own.user, own.aliases, frozenset(self.messages))


class Link(Struct, frozen=True, array_like=True):
    expires: int
    grant: Grant
    nonce: str


class Links:
    def __init__(self, config: Config) -> None:
        self.key, self._url = _key(config), console_url(config)
        self._used = config.state_dir / FOLDER / "used"
        self._signer = URLSafeSerializer(
            self.key, "sign-in", signer_kwargs={"digest_method": hashlib.sha256}
        )

    def make(self, grant: Grant, seconds: float) -> str:
        """The token is in the query, which the server's own error messages leave out."""
        link = Link(int(time.time() + seconds), grant, os.urandom(6).hex())
        return f"{self._url}/sign-in?token={self._signer.dumps(msgspec.to_builtins(link))}"

    def open(self, token: str) -> Link | None:
        """None if it is forged, damaged or too old."""
        if len(token) > MAX_TOKEN_CHARS or not token.isascii():
            return None
        try:
            content = self._signer.loads(token)
            link = msgspec.convert(content, Link)
        except (BadData, msgspec.ValidationError):
            return None
        # Base64 has several spellings of one signature.
        return link if time.time() < link.expires and self._signer.dumps(content) == token else None

    def is_used(self, link: Link) -> bool:
        return self._mark(link).exists()

    def use(self, link: Link) -> None:
        """A file keeps that over a restart, for as long as a session from the link could last."""
        self._used.mkdir(0o700, exist_ok=True)
        os.close(open_owned(self._used, os.O_RDONLY | os.O_DIRECTORY, 0o700))
        for mark in self._used.glob("[0-9]*.*"):
            if int(mark.stem) < time.time() - SESSION_SECONDS:
                mark.unlink(missing_ok=True)
        self._mark(link).touch(0o600)

    def _mark(self, link: Link) -> Path:
        return self._used / f"{link.expires}.{link.nonce}"


def console_url(config: Config) -> str:
    """Never from a request's Host field, which the client chooses."""
    if config.console.url:
        return config.console.url.rstrip("/")
    listen = config.console.listen
    with suppress(OSError, ValueError):
        listen = str(parse_address((config.state_dir / FOLDER / "listen").read_text()))
    address = parse_address(listen)
    assert isinstance(address, InetAddress)
    host = address.host
    with suppress(ValueError):
        if (number := ipaddress.ip_address(host)).is_unspecified:
            host = "127.0.0.1" if number.version == 4 else "::1"
    return f"http://{f'[{host}]' if ':' in host else host}:{address.port}"


def note_address(config: Config, address: InetAddress) -> None:
    """So that `sign-in` finds a console that was started with `--listen`."""
    publish_file(_folder(config) / "listen", str(address).encode())


def revoke(config: Config) -> None:
    """A new key ends every link and every session."""
    put_file(_folder(config) / "key", os.urandom(KEY_BYTES), replace=True)


def _key(config: Config) -> bytes:
    """Apart from the site's secret, since the daemons must not be able to sign in."""
    path = config.state_dir / FOLDER / "key"
    try:
        if not path.exists():
            with suppress(FileExistsError):
                put_file(_folder(config) / "key", os.urandom(KEY_BYTES), replace=False)
        key = path.read_bytes()
    except OSError as error:
        raise UbefilterError(
            f"cannot use {path}: {error.strerror}.\nRun this as root, or as the service's user."
        ) from error
    if len(key) != KEY_BYTES:
        raise UbefilterError(f"{path} is damaged.\nRun `ubefilter sign-in --revoke`.")
    return key


def _folder(config: Config) -> Path:
    make_state_dir(config.state_dir)
    (folder := config.state_dir / FOLDER).mkdir(0o700, exist_ok=True)
    os.close(open_owned(folder, os.O_RDONLY | os.O_DIRECTORY, 0o700))
    return folder

"""A private, real Dovecot 2.3 on loopback, with LMTP, IMAP, Sieve and IMAPSieve."""

import imaplib
from collections.abc import Iterable
from pathlib import Path

import pytest

from tests.support.private_server import PrivateServer, free_port

PASSWORD = "test"

_CONFIG = """\
protocols = lmtp imap
listen = 127.0.0.1
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/dovecot.log
hostname = {hostname}
postmaster_address = postmaster@example.org
ssl = no
disable_plaintext_auth = no
mail_location = maildir:~/Maildir
mail_fsync = never
passdb {{
  driver = passwd-file
  args = {folder}/users
}}
userdb {{
  driver = passwd-file
  args = {folder}/users
  default_fields = uid=vmail gid=vmail home={folder}/home/%u
}}
namespace inbox {{
  inbox = yes
  mailbox Junk {{
    special_use = \\Junk
    auto = create
  }}
  mailbox Trash {{
    special_use = \\Trash
    auto = create
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {port}
  }}
}}
service imap-login {{
  inet_listener imap {{
    port = {imap_port}
  }}
  inet_listener imaps {{
    port = 0
  }}
}}
"""


class Dovecot(PrivateServer):
    """Takes LMTP on `port` and `lmtp_socket`, and IMAP on `imap_port`, for `users` alone.

    Until it starts, lines may be added to `conf`; they follow the rest, and so override it.
    Mail belongs to the account vmail.
    """

    package = "dovecot"
    hostname = "mailbox.example.org"

    def __init__(
        self,
        users: Iterable[str] = ("alice@example.org", "bob@example.org"),
        conf: Iterable[str] = (),
    ) -> None:
        super().__init__()
        if not (self.tree / "usr/lib/dovecot/director").exists():
            pytest.skip("these tests configure Dovecot 2.3; version 2.4 has another syntax")
        self.users, self.conf = list(users), list(conf)
        self.imap_port = free_port()
        self.lmtp_socket = self.folder / "run/lmtp"
        self.config = self.folder / "dovecot.conf"

    def configure(self) -> list[str]:
        self.make_folder("home", "vmail")
        for user in self.users:
            self.make_folder(f"home/{user}", "vmail")
        users = self.folder / "users"
        users.write_text("".join(f"{user}:{{PLAIN}}{PASSWORD}::::::\n" for user in self.users))
        users.chmod(0o644)
        base = _CONFIG.format(
            folder=self.folder, hostname=self.hostname, port=self.port, imap_port=self.imap_port
        )
        self.config.write_text(base + "\n".join(self.conf) + "\n")
        return ["dovecot", "-F", "-c", str(self.config)]

    def maildir(self, user: str) -> Path:
        return self.folder / "home" / user / "Maildir"

    def messages(self, user: str, mailbox: str = "INBOX") -> list[bytes]:
        """The stored files, oldest first. They have LF line ends."""
        folder = self.maildir(user) / ("" if mailbox == "INBOX" else f".{mailbox}")
        paths = [*folder.glob("new/*"), *folder.glob("cur/*")]
        return [path.read_bytes() for path in sorted(paths, key=lambda p: p.stat().st_mtime_ns)]

    def imap(self, user: str) -> imaplib.IMAP4:
        client = imaplib.IMAP4("127.0.0.1", self.imap_port, timeout=60)
        client.login(user, PASSWORD)
        return client

"""A worker's last word on a login's message: count it, or refuse it since the login is stopped."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from email.utils import getaddresses

from msgspec.structs import replace

from ubefilter.config.notices import PLAIN_ADDRESS
from ubefilter.config.outbound import login_name
from ubefilter.config.patterns import split_address
from ubefilter.config.site import Config
from ubefilter.message.headers import field_values
from ubefilter.message.mail import Mail
from ubefilter.outbound.alerts import RETRY_SECONDS, tell_admin
from ubefilter.outbound.counting import HOUR, Admission, Sending, count, forget_old
from ubefilter.outbound.database import BUSY_SECONDS, connect, database_path, explain, transaction
from ubefilter.outbound.limits import Allowances
from ubefilter.policy.log import log
from ubefilter.policy.verdict import Action, Reason, Verdict

TURN_SECONDS = 5
"""How long a message waits for this worker's others, if the disk hangs."""
HEADER_BYTES = 128 * 1024


class Guard:
    """Any thread may call it. If counting fails, the mail passes."""

    def __init__(self, config: Config, on_fault: Callable[[], None]) -> None:
        self._config, self._on_fault = config, on_fault
        self._allowances = Allowances(config.outbound)
        self._may_stop = not (config.policy.shadow or config.policy.dry_run)
        self._path = database_path(config.state_dir)
        self._turn = threading.Lock()
        self._database: sqlite3.Connection | None = None
        self._inode: int | None = None
        self._is_failing = False
        self._forget_at = 0.0
        self._alerts: threading.Thread | None = None
        self._news = threading.Event()

    def admit(self, mail: Mail, verdict: Verdict) -> Verdict:
        """For a message that has a login. It never raises."""
        if verdict.reply:
            return verdict
        login = login_name(mail.envelope.login or "")
        contact = _contact(self._config, login)
        try:
            recipients = _recipients(mail)
            # A stopped user must be able to ask.
            if recipients == {_canonical(contact)}:
                return verdict
            client = mail.envelope.client_address
            sending = Sending(login, recipients, verdict.score, time.time(), client)
            admission = self._count(sending)
        except Exception as error:
            self._on_fault()
            return replace(verdict, error=f"not counted: {explain(error, self._path)}")
        if admission is Admission.SENT:
            return verdict
        if not self._may_stop:
            return replace(verdict, withheld=Action.DEFER)
        if admission is Admission.STOPS_NOW:
            log(f"the login {login!r} is stopped; see `ubefilter outbound list`")
            self._news.set()
        return replace(verdict, action=Action.DEFER, reason=Reason.LOGIN_STOPPED, contact=contact)

    def _count(self, sending: Sending) -> Admission:
        if not self._turn.acquire(timeout=TURN_SECONDS):
            raise TimeoutError("it does not answer")
        try:
            database = self._connection()
            with transaction(database):
                if sending.time >= self._forget_at and forget_old(database, sending.time):
                    self._forget_at = sending.time + HOUR
                allowance = self._allowances.of(sending.login)
                admission = count(database, sending, allowance, self._may_stop)
        except Exception:
            self._is_failing = True
            self._disconnect()
            raise
        else:
            if self._is_failing:
                self._is_failing = False
                database.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
            if self._alerts is None and self._may_stop:
                self._alerts = threading.Thread(target=self._keep_admin_told, daemon=True)
                self._alerts.start()
            return admission
        finally:
            self._turn.release()

    def _connection(self) -> sqlite3.Connection:
        """Follows the file, which the admin may delete or restore."""
        inode = None
        with suppress(FileNotFoundError):
            inode = self._path.stat().st_ino
        if self._database is None or inode != self._inode:
            self._disconnect()
            # Only the first message waits for a file that stays locked.
            self._database = connect(self._path, 0 if self._is_failing else BUSY_SECONDS)
            self._inode = self._path.stat().st_ino
        return self._database

    def _disconnect(self) -> None:
        database, self._database = self._database, None
        if database:
            database.close()

    def _keep_admin_told(self) -> None:
        """In a thread of its own, since the mail server may be waiting for this very worker."""
        while True:
            self._news.clear()
            try:
                tell_admin(self._config, time.time())
            except Exception as error:
                log(f"cannot tell the admin of stopped logins: {error}")
            self._news.wait(RETRY_SECONDS)


def _contact(config: Config, login: str) -> str:
    postmaster = f"postmaster@{split_address(login)[1]}"
    return config.notices.admin or (
        postmaster if PLAIN_ADDRESS.fullmatch(postmaster) else "postmaster"
    )


def _recipients(mail: Mail) -> set[str]:
    """The header's, if the mail server names none, as chasquid does."""
    named = mail.envelope.recipients or [
        address for _, address in getaddresses(field_values(mail.raw[:HEADER_BYTES], b"to|cc|bcc"))
    ]
    return set(map(_canonical, named or [""]))


def _canonical(address: str) -> str:
    return "@".join(split_address(address))

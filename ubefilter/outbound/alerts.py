"""Telling the admin, once, that a login has been stopped."""

import shlex
import socket
import time
from email.message import EmailMessage

from ubefilter.config.site import Config
from ubefilter.mailboxes.tally import printable
from ubefilter.outbound.database import existing
from ubefilter.outbound.logins import Activity, Stop, activity, stops
from ubefilter.policy.log import log

RETRY_SECONDS = 300

_TEXT = """\
ubefilter on {host} has stopped the login {login}:
{stop.why}.

Its mail gets a temporary failure until you release it.

    Stopped at:            {since}
    Client:                {client}
    Recipients refused:    {stop.recipients}
    Messages in 24 hours:  {sent.messages}
    Of those, spam:        {sent.spam}
    New recipients:        {sent.new_recipients}

If the password was stolen, change it, and remove this login's mail from the
mail server's queue. Then run:

    ubefilter outbound release {quoted}

If the mail is the user's own, add --allow and the number of recipients that
it is for. A regular bulk sender can have its own limit, under
[[outbound.logins]] in the configuration.
"""


def tell_admin(config: Config, now: float) -> None:
    """Of each stop that is due. Every worker may call this, and only one sends the mail."""
    # RFC 5321 4.5.1: every mail server takes <postmaster> with no domain.
    admin = config.notices.admin or "postmaster"
    if all(stop.is_admin_told for stop in stops(config)):
        return
    # smtplib brings in ssl, which costs memory that most workers never need to spend.
    from ubefilter.notices import send_notice

    for sent in activity(config):
        if not (sent.stop and _postpone(config, sent.stop, now)):
            continue
        try:
            send_notice(config.notices, admin, _alert(sent, sent.stop))
        except OSError as error:
            log(
                f"cannot tell {admin} by {config.notices.smtp_server} that the login "
                f"{sent.login!r} is stopped; trying again in {RETRY_SECONDS} seconds: {error}"
            )
        else:
            _update(config, sent.stop, "tell_at = NULL WHERE")
            log(f"told {admin} that the login {sent.login!r} is stopped")


def _postpone(config: Config, stop: Stop, now: float) -> bool:
    """Whether it was due. If this process then fails or dies, the alert comes due again."""
    return _update(config, stop, "tell_at = ? WHERE tell_at <= ? AND", now + RETRY_SECONDS, now)


def _update(config: Config, stop: Stop, change: str, *values: float) -> bool:
    statement = f"UPDATE stops SET {change} login = ? AND since = ?"
    with existing(config.state_dir) as database:
        changed = database and database.execute(statement, (*values, stop.login, stop.since))
        return bool(changed and changed.rowcount)


def _alert(sent: Activity, stop: Stop) -> EmailMessage:
    """It quotes none of the mail, which would get it filed as spam."""
    message, login = EmailMessage(), printable(stop.login)
    message["Subject"] = f"Outgoing mail of {ascii(stop.login)[1:-1].replace('=?', '=')} is stopped"
    text = _TEXT.format(
        host=socket.gethostname(),
        login=login,
        quoted=shlex.quote(login),
        since=time.strftime("%Y-%m-%d %H:%M:%S %z", time.localtime(stop.since)),
        client=stop.client or "unknown",
        stop=stop,
        sent=sent,
    )
    message.set_content(text, cte=None if text.isascii() else "quoted-printable")
    return message

"""The running proxy, and its way to the downstream."""

import smtplib
from collections.abc import Iterator

from ubefilter.config.address import InetAddress, parse_address
from ubefilter.config.site import Config
from ubefilter.doctor.finding import Check, Finding
from ubefilter.doctor.probe import TIMEOUT_SECONDS, probe_message, unreachable
from ubefilter.policy.headers import SHADOW_STATUS
from ubefilter.policy.verdict import Action, Reason, Verdict
from ubefilter.servers.proxy.plan import Plan
from ubefilter.servers.sockets import connect

PROXY = Check("proxy")

_REJECTION = Verdict(Action.REJECT, None, Reason.GTUBE, "").reply


def check_proxy(config: Config, recipient: str | None) -> Iterator[Finding]:
    """GTUBE goes only to a `recipient`, since what the proxy does not reject, it delivers."""
    plan = Plan(config)
    address = parse_address(config.proxy.listen)
    try:
        with smtplib.SMTP(local_hostname="doctor.ubefilter.invalid") as client:
            client.sock = connect(address, config.proxy.forward_seconds + TIMEOUT_SECONDS)
            is_trusted = not isinstance(address, InetAddress) or plan.trusts(
                client.sock.getsockname()[0]
            )
            if config.proxy.proxy_protocol and is_trusted:
                client.send(b"PROXY TCP4 127.0.0.1 127.0.0.1 25 25\r\n")
            yield from _converse(client, config, recipient)
    except OSError as error:
        yield unreachable(PROXY, address, error)


def _converse(client: smtplib.SMTP, config: Config, recipient: str | None) -> Iterator[Finding]:
    listen, forward = config.proxy.listen, config.proxy.forward
    if "ubefilter" not in (greeting := _text(client.getreply())):
        raise ConnectionError(f"it greets with {greeting!r}")
    client.ehlo()
    if not (reply := _text(client.mail("<>"))).startswith("2"):
        yield PROXY.failed(
            f"{listen} answers, but no mail gets through to {forward}: {reply!r}.",
            "Start that server, or correct forward under [proxy]. The proxy's log has the cause.",
        )
        return
    yield PROXY.ok(f"{listen} answers, and reaches {forward}.")
    if recipient is None:
        yield PROXY.skipped(
            "GTUBE was not sent, since it may be delivered.",
            "To send it, name a mailbox with --send-to.",
        )
    elif not (reply := _text(client.rcpt(recipient))).startswith("2"):
        yield PROXY.failed(
            f"{recipient} was refused: {reply!r}.", "Name a mailbox that exists with --send-to."
        )
    elif (reply := _text(client.data(probe_message(is_spam=True)))) == _REJECTION:
        yield PROXY.ok("GTUBE was rejected as spam.")
    elif reply.startswith("2"):
        mark = f"{SHADOW_STATUS}: Yes" if config.policy.shadow else "X-Spam-Flag: YES"
        yield PROXY.ok(f"GTUBE was passed on to {recipient}. Look there for {mark}.")
    else:
        yield PROXY.failed(f"GTUBE got {reply!r}.", "See `journalctl -u ubefilter-proxy`.")


def _text(reply: tuple[int, bytes]) -> str:
    return f"{reply[0]} {reply[1].decode(errors='replace')}"

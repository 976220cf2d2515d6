"""The messages that are sent through a running daemon, and what a failure to reach it means."""

import re
from email.utils import formatdate, make_msgid

from ubefilter.config.address import Address
from ubefilter.doctor.finding import Check, Finding
from ubefilter.message.mime import GTUBE

TIMEOUT_SECONDS = 20
RECIPIENT = "<doctor@ubefilter.invalid>"
"""The daemons leave mail for this address out of the history."""


def probe_message(is_spam: bool) -> bytes:
    lines = [
        "From: ubefilter doctor <doctor@ubefilter.invalid>",
        "Subject: A test of the spam filter",
        f"Date: {formatdate()}",
        f"Message-ID: {make_msgid(domain='ubefilter.invalid')}",
        "",
        "This message was sent by `ubefilter doctor`.",
        GTUBE if is_spam else "",
    ]
    return "".join(f"{line}\r\n" for line in lines).encode()


def unreachable(check: Check, address: Address, error: OSError) -> Finding:
    unit = f"ubefilter-{check.name}"
    if isinstance(error, PermissionError):
        return check.failed(f"no permission to connect to {address}.", "Run doctor as root.")
    if isinstance(error, FileNotFoundError | ConnectionRefusedError):
        return check.failed(
            f"nothing is listening on {address}.",
            f"Run `systemctl restart {unit}`. If it stops again, see `journalctl -u {unit}`.",
        )
    return check.failed(
        f"no proper answer from {address}: {error.strerror or error}.",
        f"Check that no other program has that address, and see `journalctl -u {unit}`.",
    )


def open_to_others(check: Check, address: Address, consequence: str = "") -> Finding:
    return check.warning(
        f"other machines may reach {address}, and the protocol has no login.{consequence}",
        "Let only your mail servers through the firewall.",
    )


def wrong_model(check: Check, served: str, configured: str) -> Finding:
    return check.failed(f"it serves the model {served}, not {configured}.", reload_remedy(check))


def served_model(status: str) -> str | None:
    found = re.search(r"\bmodel=(\w+)", status)
    return found[1] if found else None


def reload_remedy(check: Check) -> str:
    return (
        f"Run `systemctl reload ubefilter-{check.name}`. If that changes nothing, see its log, and "
        "whether it was started with other flags."
    )

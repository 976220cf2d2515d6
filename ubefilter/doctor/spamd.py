"""The running spamd: whether it is ours, and who can reach it."""

from collections.abc import Iterator

from ubefilter.config.address import InetAddress, parse_address
from ubefilter.config.patterns import parse_network
from ubefilter.doctor.finding import Check, Finding
from ubefilter.doctor.probe import (
    TIMEOUT_SECONDS,
    is_loopback,
    probe_message,
    reload_remedy,
    served_model,
    unreachable,
)
from ubefilter.policy.judge import Judge
from ubefilter.servers.spamd.client import ask_spamd

SPAMD = Check("spamd")


def check_spamd(judge: Judge) -> Iterator[Finding]:
    settings = judge.config.spamd
    address = parse_address(settings.listen)
    if isinstance(address, InetAddress) and not is_loopback(address.host):
        peers = map(parse_network, settings.trusted_peers)
        may_teach = settings.allow_tell and not all(each.is_loopback for each in peers)
        yield SPAMD.warning(
            f"other machines may reach {address}, and the protocol has no login."
            + (" Those in trusted_peers can teach it in any user's name." if may_teach else ""),
            "Let only your mail servers through the firewall.",
        )
    try:
        served = served_model(ask_spamd(address, probe_message(is_spam=True), TIMEOUT_SECONDS))
    except OSError as error:
        yield unreachable(SPAMD, address, error)
        return
    if served is None:
        yield SPAMD.failed(
            f"another filter answers on {address}, probably SpamAssassin's own spamd.",
            "Stop it, and then run `systemctl restart ubefilter-spamd`.",
        )
    elif served != judge.model.id:
        text = f"it serves the model {served}, not {judge.model.id}."
        yield SPAMD.failed(text, reload_remedy(SPAMD))
    else:
        yield SPAMD.ok(f"{address} answers, with the model {served}.")

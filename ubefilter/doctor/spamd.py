"""The running spamd: whether it is ours, and who can reach it."""

from collections.abc import Iterator

from ubefilter.config.address import is_local, parse_address
from ubefilter.config.patterns import parse_network
from ubefilter.doctor import probe
from ubefilter.doctor.finding import Check, Finding
from ubefilter.policy.judge import Judge
from ubefilter.servers.spamd.client import ask_spamd

SPAMD = Check("spamd")


def check_spamd(judge: Judge) -> Iterator[Finding]:
    settings = judge.config.spamd
    address = parse_address(settings.listen)
    if not is_local(address):
        peers = map(parse_network, settings.trusted_peers)
        may_teach = settings.allow_tell and not all(each.is_loopback for each in peers)
        teaching = " Those in trusted_peers can teach it in any user's name."
        yield probe.open_to_others(SPAMD, address, teaching if may_teach else "")
    gtube = probe.probe_message(is_spam=True)
    try:
        status = ask_spamd(address, gtube, probe.RECIPIENT, probe.TIMEOUT_SECONDS)
    except OSError as error:
        yield probe.unreachable(SPAMD, address, error)
        return
    if (served := probe.served_model(status)) is None:
        yield SPAMD.failed(
            f"another filter answers on {address}, probably SpamAssassin's own spamd.",
            "Stop it, and then run `systemctl restart ubefilter-spamd`.",
        )
    elif served != judge.model.id:
        yield probe.wrong_model(SPAMD, served, judge.model.id)
    else:
        yield SPAMD.ok(f"{address} answers, with the model {served}.")

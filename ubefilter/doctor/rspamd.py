"""The running daemon for rspamd's clients: whether it is ours, and who can reach it."""

from collections.abc import Iterator

from ubefilter.config.address import is_local, parse_address
from ubefilter.config.patterns import parse_network
from ubefilter.doctor import probe
from ubefilter.doctor.finding import Check, Finding
from ubefilter.policy.judge import Judge
from ubefilter.servers.rspamd.client import ask_rspamd

RSPAMD = Check("rspamd")


def check_rspamd(judge: Judge) -> Iterator[Finding]:
    settings = judge.config.rspamd
    address = parse_address(settings.listen)
    peers = map(parse_network, settings.trusted_peers)
    if not is_local(address) and all(each.is_loopback for each in peers):
        yield RSPAMD.warning(
            f"it listens on {address}, but refuses every other machine.",
            "Add your mail servers to trusted_peers under [rspamd].",
        )
    gtube = probe.probe_message(is_spam=True)
    try:
        symbols = ask_rspamd(address, gtube, probe.RECIPIENT, probe.TIMEOUT_SECONDS)
    except OSError as error:
        yield probe.unreachable(RSPAMD, address, error)
        return
    if (served := probe.served_model(symbols)) is None:
        yield RSPAMD.failed(
            f"another filter answers on {address}, probably rspamd itself.",
            "Stop it, and then run `systemctl restart ubefilter-rspamd`.",
        )
    elif served != judge.model.id:
        yield probe.wrong_model(RSPAMD, served, judge.model.id)
    else:
        yield RSPAMD.ok(f"{address} answers, with the model {served}.")

"""The fault trial: the milter behind real Postfix, spamd behind real Exim, and the proxy."""

import contextlib
import re
import tempfile
from functools import partial
from pathlib import Path

from harness.exim import Exim
from harness.mail import GTUBE, ham, spam
from harness.milter import filtered_server
from harness.proxy import Proxy
from harness.sink import Sink
from harness.smtp import Client, crlf
from harness.spamd import Spamd
from harness.trials.audit import Ledger
from harness.trials.saboteur import Saboteur
from harness.trials.traffic import send_all
from ubefilter.config.site import Config
from ubefilter.model.file import load_model
from ubefilter.policy.judge import Judge

_IMPATIENT_POSTFIX = [
    f"smtp_{stage}_timeout = 1s" for stage in ("helo", "mail", "rcpt", "data_init", "data_done")
]


class _WrittenMail:
    """Mostly ham; some is large, so that faults also strike in the middle of the data."""

    def __init__(self, model):
        self._judge = Judge(load_model(model), Config())

    def message(self, number):
        message = GTUBE if number % 50 == 7 else spam(number) if number % 4 == 3 else ham(number)
        padding = b".the same line again\n" * (10_000 if number % 25 == 0 else 1)
        return crlf(message + padding + b"Number %d\n" % number)

    def is_rejected(self, number):
        return self._judge.judge(self.message(number)).action == "reject"

    def is_right(self, number, fields):
        is_scored = any(re.match(r"X-Spam-Status: .* tests=(content|gtube)\b", f) for f in fields)
        return is_scored and not self.is_rejected(number)


def run_trial(kind, model, count, faults, seed=0, report=lambda audit: None):
    """`faults` counts how often each method of `Saboteur` strikes. `report` hears of each."""
    mail = _WrittenMail(model)
    ledger = Ledger(mail, count)

    @contextlib.contextmanager
    def session():
        with Client(port) as client:
            yield lambda number: client.send(mail.message(number), f"{number}@example.net")

    def step(strike):
        assert "Traceback" not in (log := daemon.take_log()), log
        strike()
        report(ledger.audit())

    with tempfile.TemporaryDirectory() as folder:
        served = Path(folder) / "served.model"
        served.write_bytes(model.read_bytes())
        with _deployed(kind, served) as (port, daemon, sink, flush):
            sink.record = ledger.delivered
            strikes = Saboteur(daemon, sink, served, seed).schedule(faults)
            send_all(session, ledger, range(count), [partial(step, each) for each in strikes])
            flush()
    return ledger.audit()


@contextlib.contextmanager
def _deployed(kind, model):
    workers = ("--workers", "2")
    if kind == "milter":
        with filtered_server("postfix", model, *workers, main=_IMPATIENT_POSTFIX) as running:
            postfix, daemon, sink = running
            yield postfix.port, daemon, sink, lambda: postfix.wait_until_empty(600)
    elif kind == "spamd":
        with (
            Sink() as sink,
            Spamd(model, *workers) as spamd,
            Exim(sink.port, spamd.port, "rspamd") as exim,
        ):
            yield exim.port, spamd, sink, exim.deliver_all
    else:
        config = "[proxy]\nforward_seconds = 1"
        with Sink() as sink, Proxy(model, sink.url, *workers, config=config) as proxy:
            yield proxy.port, proxy, sink, lambda: None

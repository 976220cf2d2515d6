"""The short forms of `python -m benchmarks.faults` and `python -m benchmarks.endurance`."""

from types import SimpleNamespace

import pytest

from harness.mail import ham, spam
from harness.trials import endurance, mail_servers
from harness.trials.audit import Ledger

FAULTS = {
    "reload": 4,
    "kill_workers": 2,
    "kill_scorers": 1,
    "kill_downstream": 1,
    "stall_downstream": 1,
    "corrupt_model": 1,
}


@pytest.mark.parametrize(("kind", "count"), [("milter", 300), ("spamd", 200)])
def test_no_mail_is_harmed_behind_a_real_server_while_things_break(rejecting_model, kind, count):
    found = mail_servers.run_trial(kind, rejecting_model, count, FAULTS)
    assert not found.failures
    assert found.accepted and found.rejected_as_spam


@pytest.mark.parametrize("kind", ["milter", "proxy", "spamd", "rspamd"])
def test_no_mail_is_harmed_by_kills_promotions_or_dns_faults(small_model, rejecting_model, kind):
    messages = [spam(number) if number % 5 == 3 else ham(number) for number in range(40)]
    result = endurance.run_trial(kind, [small_model, rejecting_model], messages, 400)
    assert not result.failures
    assert result.audit.accepted and result.audit.rejected_as_spam
    assert result.recorded == 240


def test_the_audit_notices_each_kind_of_failure():
    message, verdict = b"Received: by a\r\nSubject: a\r\n\r\nbody\r\n", "X-Spam-Status: No"
    stamped = f"Received: by b\r\n{verdict}\r\n".encode() + message
    mail = SimpleNamespace(
        message=lambda number: message,
        is_rejected=lambda number: number == 7,
        is_right=lambda number, fields: fields == [verdict],
    )
    ledger = Ledger(mail, 8)
    copies = [(0, stamped), (0, stamped), (2, stamped[:-3]), (3, message)]
    copies += [(4, stamped.replace(b"Received: by a\r\n", b"")), (5, b"To: b\r\n" + stamped)]
    for number, copy in copies:
        ledger.arrived(number, copy)
    for number, reply in [(0, "451"), *enumerate(["250"] * 6 + ["550 5.7.1"] * 2)]:
        ledger.answered(number, reply)
    found = ledger.audit()
    assert (found.lost, found.damaged, found.misjudged) == ([1], [2, 4, 5], [(3, [])])
    assert (found.wrongly_refused, found.duplicates, found.deferrals) == ([6], 1, 1)
    assert (found.accepted, found.rejected_as_spam, len(found.failures)) == (6, 1, 4)

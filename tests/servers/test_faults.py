"""The short form of `python -m benchmarks.faults`."""

import pytest

from tests.support.fault_trial import audit, run_trial
from tests.support.sink import Delivery

FAULTS = {
    "reload": 4,
    "kill_workers": 2,
    "kill_scorers": 1,
    "kill_downstream": 1,
    "stall_downstream": 1,
    "corrupt_model": 1,
}


@pytest.mark.parametrize(("kind", "count"), [("proxy", 300), ("milter", 300), ("spamd", 200)])
def test_no_mail_is_lost_damaged_or_wrongly_refused_while_things_break(
    rejecting_model, kind, count
):
    found, deferrals = run_trial(kind, rejecting_model, count, FAULTS)
    assert found.passed, found
    assert found.accepted and found.rejected_as_spam and deferrals


def test_the_audit_notices_each_kind_of_failure():
    message = b"Subject: a\r\n\r\nbody\r\n"
    stamped = b"X-Spam-Status: No, tests=content model=1\r\n" + message
    arrived = [(0, stamped), (0, stamped), (2, stamped[:-3]), (3, message)]
    deliveries = [Delivery(f"FROM:<{n}@example.net>", (), data, "", False) for n, data in arrived]
    found = audit([message] * 5, ["250"] * 4 + ["550 5.7.1"], deliveries, lambda _: False)
    assert (found.lost, found.damaged, found.unfiltered) == ([1], [2], [3])
    assert (found.wrongly_refused, found.duplicates, found.passed) == ([4], 1, False)

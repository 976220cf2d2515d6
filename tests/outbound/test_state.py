"""The file of counts: its faults, the alert, the command, and erasing."""

import shutil
import sqlite3
import time
from contextlib import closing
from email import message_from_bytes, policy
from unittest.mock import patch

import pytest

from ubefilter.cli.main import main
from ubefilter.doctor.outbound import check_outbound
from ubefilter.outbound.alerts import RETRY_SECONDS, tell_admin
from ubefilter.outbound.database import database_path
from ubefilter.outbound.logins import held, stops
from ubefilter.state.people import People

GOOD, SPAM = -1.0, 9.0


@pytest.mark.parametrize("fault", ["damaged", "newer", "no folder"])
def test_mail_passes_while_the_file_is_unusable_and_is_counted_once_it_is_gone(site, fault, capsys):
    path = database_path(site.config.state_dir)
    path.parent.mkdir(parents=True)
    if fault == "damaged":
        path.write_bytes(b"not a database" * 1000)
    elif fault == "newer":
        with closing(sqlite3.connect(path)) as database:
            database.execute("PRAGMA user_version = 99")
    else:
        path.parent.rmdir()
        path.parent.touch()
    verdict = site.send(SPAM, 100)
    assert (verdict.action, site.faults) == ("accept", [1])
    assert str(path) in verdict.error
    if fault != "no folder":
        assert main(["outbound", "list", "--config", str(site.file)]) == 1
        assert str(path) in capsys.readouterr().err
    shutil.rmtree(site.config.state_dir)
    assert not site.passes(SPAM, 100)
    shutil.rmtree(site.config.state_dir)
    assert site.passes(GOOD)


def test_only_the_first_message_waits_for_a_file_that_stays_locked(site):
    with patch("ubefilter.outbound.guard.BUSY_SECONDS", 0.01):
        site.send(GOOD)
    with closing(sqlite3.connect(database_path(site.config.state_dir))) as other:
        other.execute("BEGIN IMMEDIATE")
        assert site.passes(SPAM, 100)
        with patch("ubefilter.outbound.guard.BUSY_SECONDS", 100_000):
            assert site.passes(SPAM, 100)
    assert len(site.faults) == 2
    assert not site.passes(SPAM, 100)


def test_the_admin_is_told_once_even_if_the_mail_server_is_down_at_first(site):
    site.until_stopped(SPAM, login="zoë\r\nBcc: x@example.net")
    now = time.time()
    site.sink.stop()
    tell_admin(site.config, now)
    assert "has not been taken" in list(check_outbound(site.config))[-1].text
    site.sink.start()
    for later in (1, RETRY_SECONDS, 10 * RETRY_SECONDS):
        tell_admin(site.config, now + later)
        assert len(site.sink.deliveries) == (later > 1)
    (delivery,) = site.sink.deliveries
    alert = message_from_bytes(delivery.data, policy=policy.default)
    assert (delivery.sender, delivery.recipients, alert["Bcc"]) == ("", ("postmaster",), None)
    assert all(part in alert.get_content() for part in ("192.0.2.9", "24 hours:  20", "release"))
    assert [each.level for each in check_outbound(site.config)] == ["warning"]


def test_the_command_lists_and_releases(site, capsys):
    def run(*words):
        status = main(["outbound", *words, "--config", str(site.file)])
        return status, "".join(capsys.readouterr())

    assert run("list") == (0, "No login is stopped.\n")
    assert not site.config.state_dir.exists()
    site.until_stopped(SPAM)
    site.send(GOOD, login="bob")
    _, row = run("list")[1].splitlines()
    assert row.split()[:5] == ["anna@example.org", "20", "20", "20", "stopped"]
    assert "bob" in run("list", "--all")[1]
    assert run("release", "anna") == (
        1,
        "error: the login 'anna' is not stopped.\nDid you mean 'anna@example.org'?\n",
    )
    assert run("release")[0] == run("release", "anna@example.org", "--allow", "0")[0] == 1
    assert run("release", "Anna@Example.org")[0] == 0
    assert run("list", "--json") == (0, "[]\n")
    assert site.passes(GOOD)


def test_no_file_names_a_recipient_or_an_erased_login(site):
    site.until_stopped(SPAM)
    site.until_stopped(SPAM, login="anna@beta.example")
    whom = People().whom("anna@example.org")
    assert held(site.config, whom) == 1
    assert (
        main(["corrections", "erase", "--user", "Anna@example.org", "--config", str(site.file)])
        == 0
    )
    assert held(site.config, whom) == 0
    files = list(database_path(site.config.state_dir).parent.iterdir())
    content = b"".join(each.read_bytes() for each in files)
    assert b"anna@beta.example" in content
    assert b"example.org" not in content
    assert b"example.net" not in content
    assert {each.stat().st_mode & 0o777 for each in files} == {0o600}
    assert [stop.login for stop in stops(site.config)] == ["anna@beta.example"]

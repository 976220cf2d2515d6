import re

import pytest

from tests.support.machine import CONFIG, UNITS
from tests.support.mail import GTUBE, ham
from tests.support.packages import CHECKOUT
from tests.support.private_server import free_port
from tests.support.smtp import send
from ubefilter.config.site import Config

SOURCE = CHECKOUT / "systemd"
SERVICES = sorted(path.name for path in SOURCE.glob("*.service"))


def test_every_unit_passes_verify_without_a_word(installed):
    units = [f"{UNITS}/{p.name}" for p in SOURCE.iterdir() if p.suffix in (".service", ".timer")]
    done = installed.run("systemd-analyze", "verify", "--recursive-errors=no", *units)
    assert len(units) == 6
    assert "ubefilter" not in done.stdout + done.stderr


@pytest.mark.parametrize("service", SERVICES)
def test_exposure_is_at_most_2(installed, service):
    done = installed.run("systemd-analyze", "security", "--offline=true", f"{UNITS}/{service}")
    assert float(re.search(r"exposure level for \S+ ([\d.]+)", done.stdout)[1]) <= 2.0


def test_the_two_retraining_units_have_one_sandbox():
    full, quick = (
        set((SOURCE / f"ubefilter-{name}.service").read_text().splitlines())
        for name in ("retrain", "retrain-quick")
    )
    differing = {line.partition("=")[0] for line in full ^ quick}
    assert differing == {"Description", "SyslogIdentifier", "ExecStart"}


@pytest.mark.parametrize("daemon", ["milter", "proxy"])
def test_systemd_waits_longer_than_a_daemon_takes_to_stop(daemon):
    unit = (SOURCE / f"ubefilter-{daemon}.service").read_text()
    assert int(re.search(r"TimeoutStopSec=(\d+)\n", unit)[1]) > Config().daemon.stop_seconds


def test_the_proxy_unit_delivers_to_dovecot_which_files_spam(host):
    port, dovecot = free_port(), host.dovecot
    host.path(CONFIG).write_text(
        f'[proxy]\nlisten = "inet:127.0.0.1:{port}"\n'
        f'forward = "lmtp+unix://{dovecot.lmtp_socket}"\ntag_only = true\n'
    )
    with host.daemon("ubefilter-proxy"):
        assert send(port, ham(1) + GTUBE).startswith("250")
    assert len(dovecot.messages("alice@example.org", "Junk")) == 1

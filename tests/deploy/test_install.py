import os
import subprocess

import pytest

from tests.support.machine import CONFIG, UNITS, Machine
from tests.support.mail import spam

ENABLED = ["ubefilter-milter.service", "ubefilter-retrain-quick.timer", "ubefilter-retrain.timer"]


def enabled(machine):
    links = machine.path("/etc/systemd/system").glob("*.wants/ubefilter*")
    return sorted(link.name for link in links)


def written(machine):
    """Every file that has been made or changed in the machine's system folders."""
    layers = machine.folder / "layers"
    uppers = [layers / name / "upper" for name in ("etc", "usr", "var", "opt")]
    found = machine.run("find", *uppers, "-type", "f,l").stdout
    return {line.removeprefix(str(layers)).replace("/upper", "", 1) for line in found.splitlines()}


def test_install_again_then_uninstall_keep_the_sites_data_and_purge_removes_it(deploy):
    with Machine() as machine:
        assert (deploy / "postfix/main.cf").read_text().splitlines()[-1] in machine.install()
        assert enabled(machine) == ENABLED
        account_files = {path for path in written(machine) if "ubefilter" not in path}
        assert not [path for path in account_files if "postfix" in path or "dovecot" in path]

        edited = machine.path(CONFIG).read_text() + "# the admin's own line\n"
        machine.path(CONFIG).write_text(edited)
        machine.run("ubefilter", "learn", "--spam", stdin=spam(1).decode())
        machine.run("systemctl", "disable", "ubefilter-retrain-quick.timer")
        machine.install()
        assert machine.path(CONFIG).read_text() == edited
        assert "ubefilter-retrain-quick.timer" not in enabled(machine)
        learned = machine.run("ubefilter", "learn", "--spam", stdin=spam(1).decode())
        assert "1 already known" in learned.stdout

        for _ in range(2):
            machine.run(deploy / "uninstall")
        kept = {CONFIG, "/var/lib/ubefilter/corrections.sqlite"}
        assert written(machine) - account_files == kept

        machine.run(deploy / "uninstall", "--purge")
        assert not [path for path in written(machine) if "ubefilter" in path]
        assert machine.run("id", "ubefilter", check=False).returncode


def test_the_machine_under_the_test_host_is_untouched(installed):
    assert installed.path(f"{UNITS}/ubefilter-milter.service").exists()
    assert not any(map(os.path.lexists, (CONFIG, "/opt/ubefilter", "/usr/local/bin/ubefilter")))


@pytest.mark.parametrize("script", ["install", "uninstall"])
def test_an_unknown_argument_gets_one_error_and_changes_nothing(installed, deploy, script):
    before = written(installed)
    done = installed.run(deploy / script, "--prune", check=False)
    assert (done.returncode, done.stderr.count("error: ")) == (1, 1)
    assert written(installed) == before


@pytest.mark.parametrize("script", ["install", "uninstall", "dovecot/bin/ubefilter-learn"])
def test_the_scripts_are_executable_and_parse(deploy, script):
    assert os.access(deploy / script, os.X_OK)
    subprocess.run(["sh", "-n", deploy / script], check=True)

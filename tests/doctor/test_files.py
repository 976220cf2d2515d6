"""The checks of the configuration, the model, the state directory and the mailboxes."""

import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from harness.cli import ubefilter
from harness.mail import spam
from ubefilter.cli.main import main
from ubefilter.config.site import load_config
from ubefilter.doctor.examination import examine
from ubefilter.state.store.change import Change, Label
from ubefilter.state.store.drop import hand_in
from ubefilter.state.store.store import record
from ubefilter.state.versions import ModelVersions

NOBODY = 65534
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="trying another user's rights needs root")


@pytest.fixture
def store(site):
    record(load_config(site.config), Label.SPAM, map(spam, range(30)))
    return site.state / "corrections.sqlite"


@pytest.fixture
def drop_folder(site):
    (folder := site.state / "incoming").mkdir()
    folder.chmod(0o1730)
    return folder


def test_a_misspelt_key_is_the_one_finding_and_the_exit_status_is_1(site):
    site.configure("[costs]\ncost_ration = 9")
    result = ubefilter("doctor", "--config", site.config)
    assert (result.returncode, result.stderr) == (1, "")
    assert "Did you mean 'costs.cost_ratio'?" in result.stdout
    assert result.stdout.endswith("\nfailed: 1\n")


def test_a_bad_line_in_a_list_is_named(site):
    (site.folder / "deny.txt").write_text("offers.example\n192.0.2.300\n")
    site.configure('[policy]\ndeny_files = ["deny.txt"]')
    assert "deny.txt, line 2" in site.problem("configuration")


@needs_root
@pytest.mark.parametrize("key", ["deny_files", "allow_unverified_files"])
def test_a_list_that_only_root_can_read_is_found(site, key):
    os.chown(site.state, NOBODY, NOBODY)
    site.model = shutil.copy(site.model, site.folder)
    os.chmod(site.model, 0o644)  # noqa: PTH101
    (site.folder / "list.txt").touch(0o600)
    site.configure(f'[policy]\n{key} = ["list.txt"]')
    assert f"cannot read {site.folder}/list.txt" in site.problem("configuration")


def test_a_truncated_model_fails_and_the_other_checks_still_run(site):
    (site.folder / "cut.model").write_bytes(site.model.read_bytes()[:1000])
    site.model = site.folder / "cut.model"
    site.configure()
    assert "truncated" in site.problem("model")
    assert site.levels("state") == ["ok"]


def test_an_old_model_and_one_that_hides_the_active_one_are_warned_of(site):
    site.model = shutil.copy(site.model, site.folder)
    site.configure()
    assert site.levels("model")[0] == "ok"
    assert not [each for each in site.findings("model") if "days old" in each.text]
    os.utime(site.model, (0, 0))
    versions = ModelVersions(load_config(site.config))
    versions.activate(versions.store_file(site.folder / "small.model", ""), "")
    texts = " ".join(each.text for each in site.findings("model") if each.level == "warning")
    assert "days old" in texts
    assert "retraining changes nothing" in texts


@needs_root
def test_a_file_that_the_service_does_not_own_is_found(site, store):
    os.chown(site.state, NOBODY, NOBODY)
    assert f"{store} does not belong" in site.problem("state")


def test_a_sound_store_is_counted(site, store):
    (finding,) = site.findings("corrections")
    assert (finding.level, finding.text) == ("ok", "the store is sound. Corrections in it: 30.")


def test_a_store_that_others_can_read_fails(site, store):
    store.chmod(0o644)
    assert "chmod 600" in site.problem("corrections")


@pytest.mark.parametrize("kept_bytes", [0, 8192])
def test_a_damaged_store_fails(site, store, kept_bytes):
    content = store.read_bytes()
    store.write_bytes(content[:kept_bytes].ljust(len(content), b"x"))
    assert "damaged" in site.problem("corrections")


def test_a_store_of_a_newer_format_fails(site, store):
    with closing(sqlite3.connect(store)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "Upgrade" in site.problem("corrections")


def test_a_drop_folder_that_can_be_listed_fails(site, drop_folder):
    assert site.levels("corrections") == []
    drop_folder.chmod(0o1770)
    assert "chmod 1730" in site.problem("corrections")


@needs_root
@pytest.mark.parametrize(("name", "mode"), [("state", "o+x"), ("ubefilter.toml", "o+r")])
def test_what_keeps_mail_users_from_learning_is_named(site, drop_folder, name, mode):
    (site.folder / name).chmod(0o700)
    assert f"chmod {mode} {site.folder / name}" in site.problem("corrections")


def test_mailboxes_are_looked_for(site, small_site):
    assert "[training]" in site.problem("training", "warning")
    site.configure(f'[training]\nham = ["{small_site}/ham"]\nspam = ["{small_site}/spam"]')
    assert site.levels("training") == ["ok"]
    site.configure(f'[training]\nham = ["{small_site}/ham"]\nspam = ["gone"]')
    assert f"{site.folder}/gone" in site.problem("training")


def test_doctor_changes_no_file(site, store, drop_folder):
    def snapshot():
        paths = [site.folder, *site.folder.rglob("*")]
        return {path: (path.stat().st_mtime_ns, path.stat().st_ctime_ns) for path in paths}

    hand_in(drop_folder, Change(Label.HAM, spam(1), 1.0))
    before = snapshot()
    assert len(list(examine(site.config))) > 5
    assert snapshot() == before


@needs_root
def test_an_ordinary_user_is_told_to_become_root_and_not_to_roll_the_model_back(site, capsys):
    site.model = shutil.copy(site.model, site.state / "private.model")
    site.model.chmod(0o600)
    site.configure()
    check = ["check", "--config", str(site.config), os.devnull]
    main(check)  # It imports what it needs, from a checkout that the user may not read.
    os.seteuid(NOBODY)
    try:
        finding = next(each for each in examine(site.config) if each.check == "model")
        status = main(check)
    finally:
        os.seteuid(0)
    assert finding.remedy == "Run doctor as root."
    assert (status, "with sudo" in capsys.readouterr().err) == (1, True)

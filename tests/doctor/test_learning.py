import time

import pytest

from harness.mailboxes import note, put
from ubefilter.config.site import Config
from ubefilter.doctor.learning import check_learning
from ubefilter.retraining.site_mail import open_mail
from ubefilter.state.last_run import ERROR, note_run
from ubefilter.state.store.change import Change, Label
from ubefilter.state.store.drop import hand_in
from ubefilter.state.store.store import record


@pytest.fixture
def config(tmp_path):
    config = Config(state_dir=tmp_path)
    note_run(config, "full", "no-worse", "It is no worse.", False, 0)
    return config


def found(config, monkeypatch=None, hours_later=0):
    if hours_later:
        later = time.time() + hours_later * 3600
        monkeypatch.setattr(time, "time", lambda: later)
    [finding] = check_learning(config)
    return f"{finding.level}: {finding.text}"


def test_a_failed_full_run_shows_until_another_succeeds(config):
    assert found(config).startswith("ok")
    note_run(config, "full", ERROR, "no space.\nMake room.", True)
    note_run(config, "quick", "unchanged", "", False)
    assert found(config) == "failed: retraining is failing: no space."
    note_run(config, "full", "no-worse", "", False)
    assert found(config).startswith("ok")


def test_a_rollback_shows_as_a_pause(config):
    put(config.state_dir / "models/paused", b"")
    assert "warning: learning from corrections is paused" in found(config)


def test_a_correction_that_no_run_has_learnt_shows_as_behind(config, monkeypatch):
    record(config, Label.SPAM, [note(1)])
    assert found(config).startswith("ok")
    assert "corrections have waited for 3 hours" in found(config, monkeypatch, 3)
    with open_mail(config) as mail:
        note_run(config, "quick", "labels-sound", "", False, mail.mark())
    assert found(config).startswith("ok")


def test_a_correction_left_in_the_drop_folder_shows_as_behind(config):
    (folder := config.state_dir / "incoming").mkdir()
    hand_in(folder, Change(Label.SPAM, note(1), time.time() - 7200))
    assert "corrections have waited for 2 hours" in found(config)


def test_nights_without_a_full_run_show_as_behind(config, monkeypatch):
    assert "the last full run was 4 days ago" in found(config, monkeypatch, 96)

import os
import sqlite3
import subprocess
import tarfile
from contextlib import closing

import pytest

from harness.cli import json_lines, only_error, ubefilter
from harness.mail import spam


@pytest.fixture
def config(tmp_path):
    (tmp_path / "state").mkdir()
    (path := tmp_path / "ubefilter.toml").write_text('state_dir = "state"\n')
    return path


def test_a_backup_restores_the_models_and_what_open_databases_have_committed(
    config, tmp_path, small_model
):
    state, out = tmp_path / "state", tmp_path / "backup.tar"
    ubefilter("models", "activate", small_model, "--config", config)
    ubefilter("learn", "--spam", "--config", config, stdin=spam(1))
    with closing(sqlite3.connect(state / "live.sqlite", isolation_level=None)) as live:
        live.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (1);"
            "BEGIN; INSERT INTO t VALUES (2)"
        )
        assert ubefilter("backup", out, "--config", config).returncode == 0
    assert out.stat().st_mode & 0o777 == 0o600
    assert sorted(each.name for each in tmp_path.iterdir()) == [out.name, "state", config.name]

    (root := tmp_path / "root").mkdir()
    subprocess.run(["tar", "-C", root, "-xf", out], check=True)
    restored = root / config.relative_to("/")
    state = restored.with_name("state")
    assert not list(state.rglob("*.sqlite-*"))
    assert (state / "corrections.sqlite").stat().st_mode & 0o777 == 0o600
    assert (state / "active.model").is_symlink()
    assert (state / "active.model").read_bytes() == small_model.read_bytes()
    assert len(json_lines("corrections", "--config", restored)[0]["corrections"]) == 1
    with closing(sqlite3.connect(state / "live.sqlite")) as copy:
        assert copy.execute("SELECT n FROM t").fetchall() == [(1,)]


def test_a_failed_backup_leaves_the_earlier_one(config, tmp_path):
    (out := tmp_path / "backup.tar").write_text("earlier")
    (tmp_path / "state/corrections.sqlite").write_text("not a database" * 100)
    assert "corrections.sqlite" in only_error(ubefilter("backup", out, "--config", config))
    assert out.read_text() == "earlier"


@pytest.mark.parametrize("name", ["state/backup.tar", "ubefilter.toml"])
def test_a_backup_is_not_written_over_what_it_holds(config, tmp_path, name):
    assert "somewhere else" in only_error(ubefilter("backup", tmp_path / name, "--config", config))


def test_nothing_that_a_mail_user_leaves_in_the_drop_folder_stops_a_backup(config, tmp_path):
    (folder := tmp_path / "state/incoming").mkdir()
    (folder / "a.sqlite").write_text("not a database" * 100)
    (folder / "link").symlink_to(config)
    os.mkfifo(folder / "pipe")
    done = ubefilter("backup", tmp_path / "backup.tar", "--config", config)
    assert (done.returncode, done.stderr) == (0, "")
    with tarfile.open(tmp_path / "backup.tar") as archive:
        names = [each.partition("/incoming/")[2] for each in archive.getnames()]
    assert list(filter(None, names)) == ["a.sqlite"]


def test_a_backup_names_what_it_lacks_since_a_link_leads_to_another_disk(config, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "state/history").symlink_to(tmp_path / "disk")
    (tmp_path / "state/active.model").symlink_to("models/a.model")
    done = ubefilter("backup", tmp_path / "backup.tar", "--config", config)
    (warning,) = done.stderr.splitlines()
    assert "state/history is a link" in warning

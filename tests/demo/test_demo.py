import os
import re
import subprocess
import sys

import psutil
import pytest

from harness.cli import json_lines, only_error, ubefilter
from ubefilter.cli.demo import COST_RATIOS, SAMPLES
from ubefilter.model.locate import starter_path
from ubefilter.policy.verdict import display_score


@pytest.fixture(scope="module")
def temporary(tmp_path_factory):
    return tmp_path_factory.mktemp("t")


@pytest.fixture(scope="module")
def output(tmp_path_factory, temporary):
    """From a machine whose own configuration is broken, which the demo must not notice."""
    broken = tmp_path_factory.mktemp("machine") / "ubefilter.toml"
    broken.write_text("not TOML")
    result = ubefilter("demo", env={"UBEFILTER_CONFIG": broken, "TMPDIR": temporary})
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


def rows(output):
    return re.findall(r"(?m)^(good|spam) .* (\w+) +(\S+) +(\w+) +(\S+)$", output)


@pytest.mark.parametrize("column", [0, 1])
def test_each_verdict_is_the_one_that_check_gives_at_that_cost(output, tmp_path, column):
    ratio = list(COST_RATIOS.values())[column]
    config = tmp_path / "site.toml"
    config.write_text(f'[costs]\ncost_ratio = {ratio}\n[policy]\nreject_action = "tag"')
    checked = json_lines("check", "--config", config, "--model", starter_path(), *SAMPLES)
    expected = [(each["action"], display_score(each["score"])) for each in checked]
    assert [row[1 + 2 * column : 3 + 2 * column] for row in rows(output)] == expected
    assert f"Picked {checked[0]['classifier']}," in output


def test_clear_cases_are_judged_right_at_the_default_cost(output):
    assert {row[:2] for row in rows(output)} == {("good", "accept"), ("spam", "tag")}


def test_the_forged_verdict_is_not_delivered(output):
    assert b"tests=forged" in SAMPLES[-1].read_bytes()
    assert re.findall(r"tests=(\w+)", output) == ["content"]


def test_no_process_and_no_file_is_left(output, temporary):
    assert not psutil.pid_exists(int(re.search(r"process (\d+)", output)[1]))
    assert not list(temporary.iterdir())


def test_a_reader_that_leaves_early_leaves_nothing_behind(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t")
    command = [sys.executable, "-u", "-m", "ubefilter", "demo"]
    env = os.environ | {"TMPDIR": str(folder)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as demo:
        pid = next(int(m[1]) for line in demo.stdout if (m := re.search(r"process (\d+)", line)))
    assert not psutil.pid_exists(pid)
    assert not list(folder.iterdir())


def test_a_temporary_folder_too_long_for_a_socket_gets_one_error(tmp_path):
    (folder := tmp_path / ("x" * 110)).mkdir()
    assert "TMPDIR" in only_error(ubefilter("demo", env={"TMPDIR": folder}))

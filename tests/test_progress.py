import os
import pty
import sys
import time

from ubefilter.progress import LOG_SECONDS, progress


def test_a_log_gets_only_occasional_lines(monkeypatch, capsys):
    now = 0.0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    with progress("Reading", "messages") as report:
        for step in range(1, 9):
            now = step * LOG_SECONDS / 4
            report(1000 * step, 9000 if step > 4 else None)
    lines = ["Reading: 4,000 messages so far", "Reading: 8,000 of 9,000 messages"]
    assert capsys.readouterr().err.splitlines() == lines


def test_a_terminal_shows_every_step_in_place(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "w", encoding="utf-8") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        with progress("Comparing", "tasks") as report:
            for done in range(3):
                report(done, 3)
        os.set_blocking(screen, False)
        text = shown.readall().decode()
    assert all(f"Comparing: {done} of 3 tasks" in text for done in range(3))
    assert text.count("\n") <= 1

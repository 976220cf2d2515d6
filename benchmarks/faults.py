"""Numbered mail through each daemon while things break. Exits with 1 if any is lost or damaged.

The milter runs behind a private Postfix and spamd behind a private Exim. Those need root and
scripts/fetch-mail-servers. Exim starts several processes for each message, so its part takes
longest: some minutes.
"""

import argparse
import signal
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import pytest

from benchmarks.tables import progress, remark, table
from harness.cli import json_lines
from harness.mail import ham, spam, write_folder
from harness.trials.audit import Audit
from harness.trials.mail_servers import run_trial

PROGRESS_SECONDS = 60
FAULTS = {
    "reload": 50,
    "kill_workers": 20,
    "kill_scorers": 10,
    "kill_downstream": 10,
    "stall_downstream": 10,
    "corrupt_model": 10,
}


def _rejecting_model(folder: Path) -> Path:
    model, recipe = folder / "trial.model", folder / "recipe.toml"
    recipe.write_text('families = ["ngram"]\n')
    flags = ["--recipe", recipe, "--reject-cost-ratio", 20, "--jobs", 1, "--out", model]
    for name, write in (("ham", ham), ("spam", spam)):
        flags += [f"--{name}", write_folder(folder / name, map(write, range(10_000, 10_200)))]
    json_lines("train", *flags)
    return model


def reporter(kind: str, count: int) -> Callable[..., None]:
    """Now and then, says how far a trial is, so that a slow one is not taken for a hung one."""
    shown = time.monotonic()

    def report(audit: Audit, notes: Sequence[str] = ()) -> None:
        nonlocal shown
        if time.monotonic() - shown > PROGRESS_SECONDS:
            shown, done = time.monotonic(), audit.accepted + audit.rejected_as_spam
            progress("; ".join([f"{kind}: {done:,} of {count:,}", *notes]))

    return report


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.faults", description=__doc__)
    parser.add_argument("--messages", type=int, default=5000, metavar="N", help="(%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the order of the faults")
    args = parser.parse_args()
    if args.messages < sum(FAULTS.values()):
        parser.error(f"--messages must be at least {sum(FAULTS.values())}, one for each fault")
    # So that a run that is told to end still stops its daemons.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    rows, failures = [], []
    with tempfile.TemporaryDirectory() as folder:
        model = _rejecting_model(Path(folder))
        for kind in ("milter", "proxy", "spamd"):
            progress(f"Sending through the {kind}")
            report = reporter(kind, args.messages)
            try:
                found = run_trial(kind, model, args.messages, FAULTS, args.seed, report)
            except pytest.skip.Exception as reason:
                sys.exit(f"error: {reason}")
            progress(f"{kind}: finished with {'; '.join(found.failures) or 'no mail harmed'}")
            rows.append([kind, *found.cells])
            failures += [f"The {kind} failed: {text}" for text in found.failures]
    faults = ", ".join(f"{name} {count}" for name, count in FAULTS.items())
    table(f"{args.messages:,} messages; {faults}", ["Daemon", *Audit.COLUMNS], rows)
    remark("\n".join(failures) or "Passed.")
    return int(bool(failures))


if __name__ == "__main__":
    sys.exit(main())

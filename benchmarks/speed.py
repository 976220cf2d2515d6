"""Speed, on a site with small messages and on one with large."""

from pathlib import Path

from benchmarks import check_speed, daemon_speed, judge_speed
from benchmarks.bench import Bench
from benchmarks.tables import remark

SITES = ("spamassassin", "household")
ROUNDS = 3


def run_judge(bench: Bench, other: Path | None) -> None:
    for site in bench.sites(SITES):
        judge_speed.run(bench, site, other)


def run_daemons(bench: Bench, rounds: int) -> None:
    for site in bench.sites(SITES):
        daemon_speed.run(bench, site, rounds, is_brief=True)


def run(bench: Bench, rounds: int) -> None:
    sites = list(bench.sites(SITES))
    if not sites:
        remark(f"Speed was not measured: --sites names neither {' nor '.join(SITES)}.")
    for site in sites:
        daemon_speed.run(bench, site, rounds)
        check_speed.run(bench, site, rounds)

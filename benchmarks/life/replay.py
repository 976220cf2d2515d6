"""What a site pays over its life with ubefilter, and with its peers."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

import numpy as np

from benchmarks.bench import Bench
from benchmarks.life import peers
from benchmarks.life.served import served
from benchmarks.life.users import (
    COST_RATIO,
    HABITS,
    STARTS,
    Errors,
    Habits,
    Life,
    cost,
    live,
    on_a_host,
    plan,
)
from benchmarks.starter_mail import unseen_starter
from benchmarks.tables import progress, ratio, remark, table
from harness.corpora import cache_folder
from harness.peers.scores import RSPAMD
from harness.sites import in_time_order, published_site
from ubefilter.model.choice import Estimate

MAX_MESSAGES = 2000
"""A site lives through its newest mail, up to this much."""

_COLOURS = {"ubefilter": "#1b6ca8", "bogofilter": "#d9822b", "rspamd": "#7a7a7a"}


@dataclass(frozen=True, slots=True)
class Replay:
    site: str
    start: str
    habits: Habits
    errors: dict[str, list[Errors]]
    """By filter."""
    bogofilter_settings: str
    reasons: Counter[str]
    rated: list[str]
    """The cells that compare the stated error rates with the errors."""

    @property
    def relative_cost(self) -> float:
        return cost(self.errors["ubefilter"]) / max(cost(self.errors["bogofilter"]), 1)


def run(bench: Bench) -> None:
    replays = list(_replays(bench, STARTS, [HABITS["ordinary"]]))
    _report("A site's life", replays)
    remark(f"Cost over time: {plot(replays, cache_folder() / 'life.png')}")


def run_habits(bench: Bench) -> None:
    for habits in list(HABITS.values())[1:]:
        replays = list(_replays(bench, STARTS[:1], [habits]))
        _report(f"A site's life with {habits.name} users", replays)


def run_host(bench: Bench) -> None:
    _report("A host's life", list(_replays(bench, STARTS, [HABITS["ordinary"]], is_host=True)))


def run_backwards(bench: Bench) -> None:
    """For tuning. Training mail in its own order brings few new kinds of good mail."""
    replays = _replays(bench, STARTS, [HABITS["ordinary"]], is_backwards=True)
    _report("A site's life, on its training mail from the newest to the oldest", list(replays))


def _replays(
    bench: Bench,
    starts: Sequence[str],
    habits: Sequence[Habits],
    is_host: bool = False,
    is_backwards: bool = False,
) -> Iterator[Replay]:
    for site in bench.sites():
        if is_backwards:
            train = published_site(site.name).train
            ham, spam = (in_time_order(site.name, each)[::-1] for each in (train.ham, train.spam))
        else:
            ham = in_time_order(site.name, site.train.ham + site.test.ham)
            spam = in_time_order(site.name, site.train.spam + site.test.spam)
        share = min(MAX_MESSAGES / (len(ham) + len(spam)), 1)
        ham, spam = (paths[-round(share * len(paths)) :] for paths in (ham, spam))
        starter = unseen_starter(site.name)
        for alone, start in ((plan(ham, spam, s, h), s) for s in starts for h in habits):
            life = on_a_host(alone) if is_host else alone
            progress(f"Living through {site.name}, from {start}")
            with (
                tempfile.TemporaryDirectory(dir=bench.scratch) as folder,
                served(life, Path(folder), starter, bench.training_flags) as ours,
            ):
                errors = {"ubefilter": list(live(life, ours))}
            settings, errors["bogofilter"] = peers.bogofilter_life(life)
            if RSPAMD in bench.peers and (found := peers.rspamd_life(life)):
                errors["rspamd"] = found[1]
            progress(", ".join(f"{name} paid {cost(each):,}" for name, each in errors.items()))
            rated = _rated(life, ours.stated, errors["ubefilter"])
            yield Replay(site.name, start, life.habits, errors, settings, ours.reasons, rated)


def _rated(life: Life, stated: list[Estimate | None], errors: list[Errors]) -> list[str]:
    """The weeks with stated rates; then each kind of error in them: seen, expected, and at most."""
    counts = []
    for letters, rates, (tagged, missed) in zip(life.rounds, stated, errors, strict=True):
        spam = sum(letter.is_spam for letter in letters)
        if rates is not None:
            ham = len(letters) - spam
            of_ham = (tagged, ham * rates.fp_rate, ham * rates.fp_rate_upper)
            of_spam = (missed, spam * (1 - rates.tp_rate), spam * (1 - rates.tp_rate_lower))
            counts.append((of_ham, of_spam))
    if not counts:
        return ["0", "", ""]
    return [str(len(counts)), *("{:.0f} / {:.1f} / {:.0f}".format(*e) for e in np.sum(counts, 0))]


def _report(title: str, replays: list[Replay]) -> None:
    def cell(errors: list[Errors] | None) -> str:
        if errors is None:
            return ""
        tagged, missed = np.sum(errors, axis=0)
        return f"{cost(errors):,} ({tagged:,}, {missed:,})"

    rows = [
        [
            each.site,
            each.start,
            *(cell(each.errors.get(name)) for name in _COLOURS),
            ratio(cost(each.errors["ubefilter"]), cost(each.errors["bogofilter"])),
            each.bogofilter_settings,
        ]
        for each in replays
    ]
    rows.append(["**Mean**", "", "", "", "", f"{mean(e.relative_cost for e in replays):.2f}", ""])
    columns = ["Site", "Start", *_COLOURS, "Ratio to bogofilter", "Its cutoff, and what it learns"]
    table(title, columns, rows)
    reasons = sum((each.reasons for each in replays), Counter[str]())
    remark(
        f"A cell is the cost in missed spam, at {COST_RATIO} for each good message tagged, and "
        "then those two counts. Retraining ended: "
        + ", ".join(f"{count} {reason}" for reason, count in reasons.most_common())
        + "."
    )
    table(
        f"{title}: errors seen / expected / at most, while rates were stated",
        ["Site", "Start", "Weeks", "Good mail tagged", "Spam missed"],
        [[each.site, each.start, *each.rated] for each in replays],
    )


def plot(replays: list[Replay], path: Path) -> Path:
    from matplotlib.figure import Figure

    sites = list(dict.fromkeys(each.site for each in replays))
    figure = Figure(figsize=(2.1 * len(sites) + 1, 4.6), layout="constrained")
    grid = figure.subplots(len(STARTS), len(sites), sharex=True, squeeze=False)
    for each in replays:
        axes = grid[STARTS.index(each.start), sites.index(each.site)]
        for name, errors in each.errors.items():
            costs = np.cumsum([0, *(cost([week]) for week in errors)])
            axes.plot(costs, color=_COLOURS[name], label=name)
        # rspamd's cost would flatten the other two.
        axes.set_ylim(0, 1.3 * max(cost(each.errors[name]) for name in ("ubefilter", "bogofilter")))
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_title(each.site if each.start == STARTS[0] else "", fontsize=10)
        axes.set_ylabel(f"From {each.start}" if each.site == sites[0] else "")
    figure.supxlabel("Weeks", fontsize=10)
    figure.supylabel("Cost so far, in missed spam", fontsize=10)
    grid[0, 0].legend(frameon=False, fontsize=8)
    figure.savefig(path, dpi=80)
    return path

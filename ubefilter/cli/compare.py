"""`ubefilter compare`: our shadow verdicts beside the old filter's, from the mailboxes."""

import argparse
import json
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ubefilter.cli import options
from ubefilter.config.costs import DEFAULT_COST_RATIO
from ubefilter.errors import UbefilterError
from ubefilter.files import require_writable, write_atomically
from ubefilter.mailboxes.named import LabelledPaths
from ubefilter.mailboxes.roles import folder_names
from ubefilter.mailboxes.tally import Tally, printable
from ubefilter.migration.shadow.comparison import PER, Comparison, Disagreements, compare
from ubefilter.migration.shadow.deliveries import read_deliveries
from ubefilter.model.choice import overlay
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.state.store.store import read_corrections

EXAMPLES = 10
WIDTH = 96


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_mailboxes(parser)
    parser.add_argument(
        "--cost-ratio",
        type=float,
        metavar="R",
        help="a good message tagged costs as much as R spam missed (default: the site's, or 9)",
    )
    parser.add_argument("--report", type=Path, metavar="HTML", help="write a page with plots")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = options.configure(args)
    if args.report:
        require_writable(args.report)
    training = config.training
    if not training.ham or not training.spam:
        raise UbefilterError(
            "comparing needs the inboxes and the Junk folders. "
            "Name them with --ham and --spam, or under [training]."
        )
    costs = overlay(load_model(model_path(config)).costs, config.costs)
    names, tally = folder_names(config), Tally()
    paths = LabelledPaths(training.ham, training.spam, names, training.exclude, await_junk=True)
    try:
        deliveries = read_deliveries(paths, read_corrections(config), tally)
    finally:
        # What was skipped may be why there is nothing to compare.
        for line in (*paths.notes, *tally.lines()):
            print(line, file=sys.stderr)
    comparison = compare(deliveries, costs.cost_ratio or DEFAULT_COST_RATIO)
    print(json.dumps(_as_json(comparison)) if args.json else "\n".join(_as_text(comparison)))
    if args.report:
        # Imported here: the plotting library takes seconds to load.
        from ubefilter.migration.shadow.page import render

        write_atomically(args.report, render(comparison))
        print(f"wrote {args.report}", file=sys.stderr)
    return 0


def _as_json(comparison: Comparison) -> dict[str, Any]:
    def counts(found: Disagreements) -> dict[str, int]:
        return {
            "messages": len(found),
            "ubefilter_right": len(found.ubefilter_right),
            "old_right": len(found.old_right),
            "unproved": len(found.unproved),
        }

    deliveries = comparison.deliveries
    keys = ("source", "subject", "old_flagged", "old_score", "our_flagged", "our_score", "is_spam")
    return {
        "messages": len(deliveries.messages),
        "without_shadow_verdict": deliveries.without_shadow,
        "cost_ratio": comparison.cost_ratio,
        "both_flagged": comparison.both_flagged,
        "neither_flagged": comparison.neither_flagged,
        "only_old_flagged": counts(comparison.only_old),
        "only_ubefilter_flagged": counts(comparison.only_ours),
        "old": asdict(comparison.old),
        "ubefilter_proved": asdict(comparison.ours_proved),
        "ubefilter_at_most": asdict(comparison.ours_at_most),
        "excess_at_least": asdict(comparison.excess_at_least),
        "excess_proved": asdict(comparison.excess_proved),
        "excess_at_most": asdict(comparison.excess_at_most),
        "winner": comparison.winner,
        "advice": comparison.advice,
        "warnings": deliveries.warnings,
        "disagreements": [
            {key: getattr(each, key) for key in keys}
            for each in deliveries.messages
            if each.old_flagged != each.our_flagged
        ],
    }


def _as_text(comparison: Comparison) -> Iterator[str]:
    deliveries, old, ours = comparison.deliveries, comparison.only_old, comparison.only_ours
    yield from _paragraph(
        f"Of {len(deliveries.messages):,} messages with a shadow verdict, both filters tagged "
        f"{comparison.both_flagged:,} and both passed {comparison.neither_flagged:,}. "
        f"Messages without one are left out ({deliveries.without_shadow:,})."
    )
    yield f"{'':<30}{'messages':>10}{'ubefilter right':>18}{'old filter right':>18}{'unproved':>10}"
    for title, found in (("Only the old filter tagged", old), ("Only ubefilter tagged", ours)):
        yield (
            f"{title:<30}{len(found):>10,}{len(found.ubefilter_right):>18,}"
            f"{len(found.old_right):>18,}{len(found.unproved):>10,}"
        )
    yield ""
    yield from _paragraph(
        "A user proves a filter right by moving a message into or out of Junk. Mail that nobody "
        "moved proves little, since users leave spam in the inbox and seldom look in Junk."
    )
    heading = f"At cost ratio {comparison.cost_ratio:.4g}"
    yield f"{heading:<42}{'good tagged':>13}{'spam missed':>13}  cost of {PER:,} messages"
    for title, each in comparison.costs.items():
        cost = each.cost
        yield (
            f"{title:<42}{each.false_positives:>13,}{each.missed:>13,}  "
            f"{cost.value:,.1f} ({cost.lower:,.1f} to {cost.upper:,.1f})"
        )
    yield from ("Costs are in missed spam. Each end of a range is a 95% bound.", "")
    for title, unproved in (("put in Junk", ours.unproved), ("let through", old.unproved)):
        if unproved:
            yield f"Unproved, and ubefilter would have {title}:"
            for message in unproved[:EXAMPLES]:
                yield f"  {printable(message.source)}: {printable(message.subject)}"
            if len(unproved) > EXAMPLES:
                yield f"  and {len(unproved) - EXAMPLES:,} more, which --json lists"
            yield ""
    for warning in deliveries.warnings:
        yield from _paragraph(f"WARNING: {warning}")
    yield from textwrap.wrap(comparison.advice, WIDTH, break_on_hyphens=False)


def _paragraph(text: str) -> list[str]:
    return [*textwrap.wrap(text, WIDTH, break_on_hyphens=False), ""]

"""`ubefilter retrain`: train on the configured mail, and promote the model unless it is worse."""

import argparse
import json
import sys
from dataclasses import asdict

from ubefilter.cli import options
from ubefilter.cli.pull_back import pull_back_reported
from ubefilter.errors import UbefilterError
from ubefilter.model.advice import expected_errors
from ubefilter.model.file import load_model
from ubefilter.retraining.decision import Decision, Reason
from ubefilter.retraining.run import Retraining
from ubefilter.state.versions import ModelVersions

NEEDS_ADMIN = 3
"""The exit status that makes a timer's unit fail, so that someone looks at the mail."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    for flag, text in (
        ("--quick", "adjust the active model to the latest corrections and mail, in seconds"),
        ("--dry-run", "decide and say why, but store and promote nothing"),
        ("--force", "promote the new model even if it is worse or its labels look wrong"),
    ):
        parser.add_argument(flag, action="store_true", help=text)
    options.add_training(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    if args.quick and (args.recipe or args.scheduler):
        raise UbefilterError(
            "--quick compares no classifiers, so it takes neither --recipe nor --scheduler."
        )
    config = options.configure(args)
    retraining = Retraining(config, args.force, args.dry_run)
    decision = retraining.quick() if args.quick else retraining.full()
    versions = ModelVersions(config)
    report = versions.report_path(decision.model) if decision.model else None
    report = report if report and report.exists() else None
    lines = [f"{_heading(decision, args.dry_run)}: {decision.text}", *decision.lines[1:]]
    if report and decision.promotes:
        model = load_model(versions.path(report.stem))
        lines += expected_errors(model.choose(config.costs).tag, "tagged")
    if report:
        lines.append(f"Report: {report}")
    if decision.needs_admin or decision.reason is Reason.WORSE:
        lines.append("To promote it anyway, run this again with --force.")
    print("\n".join(lines), file=sys.stderr if args.json else sys.stdout)
    if args.json:
        result = {
            "promoted": decision.promotes and not args.dry_run,
            "reason": decision.reason,
            "explanation": decision.text,
            "model": decision.model,
            "active": versions.active(),
            "report": report,
            "comparisons": [asdict(cost_test) for cost_test in decision.cost_tests],
        }
        print(json.dumps(result, default=str))
    if config.model is not None:
        print(options.pinned_note(config.model), file=sys.stderr)
    if not args.dry_run:
        pull_back_reported(config)
    return NEEDS_ADMIN if decision.needs_admin else 0


def _heading(decision: Decision, is_dry_run: bool) -> str:
    if decision.model is None or decision.reason is Reason.UNCHANGED:
        return "nothing to do"
    if is_dry_run:
        return f"would {'' if decision.promotes else 'not '}promote {decision.model}"
    return f"{'promoted' if decision.promotes else 'did not promote'} {decision.model}"

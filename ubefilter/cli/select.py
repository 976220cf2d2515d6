"""`ubefilter select`: pick again from a model's hull, for new costs."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

import msgspec

from ubefilter.cli import options
from ubefilter.cli.summary import print_summary
from ubefilter.errors import UbefilterError
from ubefilter.model.choice import overlay
from ubefilter.model.file import load_model, save_model
from ubefilter.model.locate import model_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    parser.add_argument("--out", type=Path, required=True, metavar="MODEL", help="file to write")
    options.add_costs(parser)
    parser.add_argument("--no-reject", action="store_true", help="turn rejecting off")
    options.add_json(parser)
    parser.epilog = "A cost that is not given stays as it is in the model."


def run(args: argparse.Namespace) -> int:
    if args.no_reject and args.reject_cost_ratio is not None:
        raise UbefilterError("--no-reject and --reject-cost-ratio contradict each other.")
    config = options.configure(args)
    model = load_model(model_path(config))
    costs = overlay(model.costs, config.costs)
    if args.no_reject:
        costs = msgspec.structs.replace(costs, reject_cost_ratio=None)
    model = save_model(replace(model, costs=costs), args.out)
    print(f"wrote {args.out}", file=sys.stderr)
    print_summary(model, args.json)
    return 0

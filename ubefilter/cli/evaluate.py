"""`ubefilter evaluate`: how a model does on labelled mail."""

import argparse
import json
import math
import sys
from dataclasses import asdict
from typing import Any

from ubefilter.cli import options
from ubefilter.cli.summary import finite
from ubefilter.model.evaluation import Evaluation, evaluate
from ubefilter.model.file import load_model
from ubefilter.model.locate import model_path
from ubefilter.retraining.labelled_mail import LabelledMail
from ubefilter.roc.intervals import lower_bound, upper_bound
from ubefilter.roc.metrics import Confusion

_TITLES = {
    "recall": "recall",
    "precision": "precision",
    "f1": "F1",
    "fp_rate": "false-positive rate",
    "weighted_accuracy": "weighted accuracy",
    "weighted_error": "weighted error",
    "tcr": "total cost ratio (TCR)",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_model(parser)
    options.add_mailboxes(parser)
    options.add_costs(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    config = options.configure(args)
    model = load_model(model_path(config))
    # Never the configured mailboxes: the model was trained on those.
    mail = LabelledMail(args.ham or (), args.spam or (), config)
    evaluation = evaluate(model, config.costs, mail, config.limits)
    print("\n".join(mail.summary()), file=sys.stderr)
    mail.require(1, "evaluation")
    if config.rules:
        note = "note: this measures the model alone. `ubefilter rules test` adds the rules."
        print(note, file=sys.stderr)
    print(json.dumps(_as_json(model.id, evaluation)) if args.json else _as_text(evaluation))
    return 0


def _measures(confusion: Confusion, cost_ratio: float) -> dict[str, float]:
    return {
        "recall": confusion.recall,
        "precision": confusion.precision,
        "f1": confusion.f1,
        "fp_rate": confusion.fp_rate,
        "weighted_accuracy": confusion.weighted_accuracy(cost_ratio),
        "weighted_error": confusion.weighted_error(cost_ratio),
        "tcr": confusion.total_cost_ratio(cost_ratio),
    }


def _as_json(model_id: str, evaluation: Evaluation) -> dict[str, Any]:
    def point(confusion: Confusion, cost_ratio: float) -> dict[str, Any]:
        measures = {key: finite(value) for key, value in _measures(confusion, cost_ratio).items()}
        return {"cost_ratio": finite(cost_ratio), "confusion": asdict(confusion), **measures}

    tagged, rejected, choice = evaluation.tagged, evaluation.rejected, evaluation.choice
    return {
        "model": model_id,
        "messages": {"ham": tagged.fp + tagged.tn, "spam": tagged.tp + tagged.fn},
        **point(tagged, choice.cost_ratio),
        "auc": evaluation.auc,
        "reject": rejected and point(rejected, choice.costs.reject_cost_ratio or 1),
    }


def _as_text(evaluation: Evaluation) -> str:
    choice = evaluation.choice
    lines = _table("Tagging", "tagged", evaluation.tagged, choice.cost_ratio)
    lines.append(f"  {'AUC':<24}{evaluation.auc:.5f}")
    if evaluation.rejected is not None:
        ratio = choice.costs.reject_cost_ratio or 1
        lines += ["", *_table("Rejecting", "rejected", evaluation.rejected, ratio)]
    return "\n".join(lines)


def _table(action: str, verb: str, confusion: Confusion, cost_ratio: float) -> list[str]:
    ranges = {
        "recall": _range(confusion.tp, confusion.tp + confusion.fn),
        "fp_rate": _range(confusion.fp, confusion.fp + confusion.tn),
    }
    return [
        f"{action} at cost ratio {cost_ratio:.4g}: confusion matrix",
        f"  {'':<10}{'spam':>9}{'good':>9}",
        f"  {verb:<10}{confusion.tp:>9,}{confusion.fp:>9,}",
        f"  {'passed':<10}{confusion.fn:>9,}{confusion.tn:>9,}",
        "",
        *(
            f"  {_TITLES[key]:<24}"
            + ("undefined" if math.isnan(value) else f"{value:.4f}")
            + ranges.get(key, "")
            for key, value in _measures(confusion, cost_ratio).items()
        ),
    ]


def _range(events: float, trials: float) -> str:
    """Each end is a 95% bound."""
    return f" ({lower_bound(events, trials):.4f} to {upper_bound(events, trials):.4f})"

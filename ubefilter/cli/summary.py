"""A model's hull and choice, printed for people or as JSON."""

import json
import math
import sys
import textwrap
from dataclasses import asdict
from typing import Any

from ubefilter.model.advice import (
    NOT_YET_RATED,
    catches_next_to_nothing,
    expected_errors,
    is_rated,
    named,
    period_dates,
    warnings,
    why,
)
from ubefilter.model.choice import Choice, Vertex
from ubefilter.model.model import Model

WIDTH = 96


def describe(model: Model, choice: Choice | None = None) -> list[str]:
    choice = choice or model.choose()
    provenance, costs = model.provenance, choice.costs
    if not is_rated(model):
        return _wrap(f"Model {model.id}, the starter with this site's corrections. {NOT_YET_RATED}")
    lines = [*_mail(model, choice), ""]
    basis = "" if costs.cost_ratio is None else f" at cost ratio {costs.cost_ratio:g}"
    lines += _point(model, choice, choice.tag, f"Tagging{basis}", "tagged", costs.max_fp_rate)
    if choice.reject is None:
        hint = " To turn it on, give --reject-cost-ratio, or set that under [costs]."
        lines += [f"Rejecting: off.{'' if model.is_starter else hint}", ""]
    else:
        heading = f"Rejecting at cost ratio {costs.reject_cost_ratio:g}"
        lines += _point(model, choice, choice.reject, heading, "rejected", None)
    method = (
        "had not learnt their source. A range runs from the best source to the worst."
        if model.is_starter
        else "had not learnt them. Each end of a range is a 95% bound for as much later mail."
    )
    lines.append(
        f"The figures come from {provenance.validation_ham:,} good messages and "
        f"{provenance.validation_spam:,} spam, scored by classifiers that {method}"
    )
    for warning in warnings(model, choice):
        lines += ["", f"WARNING: {warning}"]
    return [part for line in lines for part in _wrap(line)]


def _mail(model: Model, choice: Choice) -> list[str]:
    provenance, dates = model.provenance, period_dates(model)
    lines = [
        f"Model {model.id}, trained on {provenance.ham:,} good messages and "
        f"{provenance.spam:,} spam."
    ]
    if dates:
        lines.append(f"Both kinds of mail cover {dates}, so it was validated on that period.")
    if provenance.older_left_out:
        lines.append(
            f"{provenance.older_left_out:,} of the messages are from outside that period and did "
            "not make it better, so they were left out."
        )
    source = f", as in {'that period' if dates else 'the training mail'}"
    hint = f"{source}. If your incoming mail differs, give --spam-rate, or set that under [costs]"
    is_assumed = choice.spam_rate == provenance.spam_rate
    return [*lines, f"Spam rate: {choice.spam_rate:.1%}{hint if is_assumed else ''}."]


def _point(
    model: Model, choice: Choice, vertex: Vertex, heading: str, verb: str, limit: float | None
) -> list[str]:
    details = [why(model, vertex, choice.spam_rate, limit), *expected_errors(vertex, verb)]
    heading = f"{heading}: {named(vertex)}."
    return [heading, *(f"  {line}" for line in details), ""]


def _wrap(line: str) -> list[str]:
    indent = line[: len(line) - len(line.lstrip())]
    return textwrap.wrap(line, WIDTH, subsequent_indent=indent, break_on_hyphens=False) or [""]


def as_json(model: Model, choice: Choice | None = None) -> dict[str, Any]:
    choice = choice or model.choose()
    provenance = model.provenance
    return {
        "model": model.id,
        "messages": {"ham": provenance.ham, "spam": provenance.spam},
        "validation": {"ham": provenance.validation_ham, "spam": provenance.validation_spam},
        "period": provenance.period and dict(zip(("start", "end"), provenance.period, strict=True)),
        "left_out": provenance.older_left_out,
        "candidates": provenance.candidates,
        "cost_ratio": choice.costs.cost_ratio,
        "reject_cost_ratio": choice.costs.reject_cost_ratio,
        "max_fp_rate": choice.costs.max_fp_rate,
        "spam_rate": choice.spam_rate,
        "hull": [
            {
                "classifier": vertex.classifier,
                "fp_rate": vertex.fp_rate,
                "tp_rate": vertex.tp_rate,
                "slope_min": finite(vertex.slope_min),
                "slope_max": finite(vertex.slope_max),
                "counts": _counts(model, vertex),
            }
            for vertex in model.hull
        ],
        "tag": _vertex_json(choice.tag),
        "reject": choice.reject and _vertex_json(choice.reject),
        "catches_next_to_nothing": catches_next_to_nothing(model, choice) is not None,
        "warnings": warnings(model, choice) if is_rated(model) else [NOT_YET_RATED],
    }


def _counts(model: Model, vertex: Vertex) -> dict[str, int]:
    """As counted on the validation mail, with none of the smoothing that its rates have."""
    tp, fp, provenance = vertex.true_positives, vertex.false_positives, model.provenance
    fn, tn = provenance.validation_spam - tp, provenance.validation_ham - fp
    return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


def _vertex_json(vertex: Vertex) -> dict[str, Any]:
    names = {"classifier": vertex.classifier, "description": vertex.description}
    return names | asdict(vertex.estimate)


def finite(value: float) -> float | None:
    """JSON has no infinity and no NaN."""
    return value if math.isfinite(value) else None


def print_summary(model: Model, in_json: bool) -> None:
    """With JSON on stdout, the plain words still reach the admin on stderr."""
    print("\n".join(describe(model)), file=sys.stderr if in_json else sys.stdout)
    if in_json:
        print(json.dumps(as_json(model)))

"""A model's choice in plain words, for the terminal and the report alike."""

import math

from ubefilter.model.choice import Choice, Vertex
from ubefilter.model.model import Model
from ubefilter.roc.hull import Conditions
from ubefilter.roc.intervals import trials_needed


def per_10000(rate: float) -> str:
    return f"{rate * 10_000:,.0f}"


def expected_errors(vertex: Vertex, verb: str) -> list[str]:
    rates = vertex.estimate
    return [
        f"Of 10,000 good messages, expect {per_10000(rates.fp_rate)} {verb} "
        f"({per_10000(rates.fp_rate_lower)} to {per_10000(rates.fp_rate_upper)}).",
        f"Of 10,000 spam, expect {per_10000(1 - rates.tp_rate)} missed "
        f"({per_10000(1 - rates.tp_rate_upper)} to {per_10000(1 - rates.tp_rate_lower)}).",
    ]


def ratio_range(vertex: Vertex, spam_rate: float) -> str:
    """The cost ratios at which this vertex is the cheapest."""
    odds = Conditions(1, spam_rate).slope
    low, high = (_figure(slope / odds) for slope in (vertex.slope_min, vertex.slope_max))
    if vertex.slope_max == math.inf:
        return f"from {low} up"
    return f"from {low} to {high}" if vertex.slope_min else f"up to {high}"


def why(model: Model, vertex: Vertex, spam_rate: float, max_fp_rate: float | None) -> str:
    among = f"Of {model.provenance.candidates:,} candidates"
    if max_fp_rate is not None:
        return (
            f"{among}, it is the one on the hull that catches the most spam while flagging "
            f"at most {per_10000(max_fp_rate)} of 10,000 good messages."
        )
    ratios = ratio_range(vertex, spam_rate)
    return f"{among}, it has the lowest expected cost, as it does for cost ratios {ratios}."


def warnings(model: Model, choice: Choice) -> list[str]:
    found = []
    if choice.tag.flags_nothing:
        found.append(
            "THE BEST CHOICE IS TO FLAG NOTHING, so this model lets all spam through. No "
            "classifier was shown safe enough for these costs. Ask for less caution, check the "
            "spam rate and the labels, or train on more mail."
        )
    elif choice.tag.flags_everything:
        found.append(
            "THE BEST CHOICE IS TO FLAG EVERYTHING, so this model tags all good mail. Raise the "
            "cost ratio, or check the spam rate and the labels."
        )
    costs = choice.costs
    if costs.max_fp_rate is None:
        found += _thin_evidence(model, choice, choice.cost_ratio, "tagging")
    elif choice.tag.estimate.fp_rate_upper > costs.max_fp_rate > 0:
        found.append(
            f"The limit of {per_10000(costs.max_fp_rate)} in 10,000 holds for the expected rate, "
            "but the evidence is too thin to promise it: the rate may be as high as "
            f"{per_10000(choice.tag.estimate.fp_rate_upper)}."
        )
    if costs.reject_cost_ratio is not None:
        if choice.reject is None:
            found.append("The starter model only tags. Train on your own mail to reject.")
        elif choice.reject.flags_nothing:
            found.append("THE BEST CHOICE IS TO REJECT NOTHING: no classifier is safe enough.")
        elif choice.reject.fp_rate > choice.tag.fp_rate:
            found.append(
                "Rejecting is set to be bolder than tagging. Only mail that would be tagged is "
                "rejected, so expect nearly all of that to be, at the rates given for tagging."
            )
        found += _thin_evidence(model, choice, costs.reject_cost_ratio, "rejecting")
    return [*found, *model.provenance.notes]


def _thin_evidence(model: Model, choice: Choice, cost_ratio: float, action: str) -> list[str]:
    """Above a false-positive rate of 1 / slope, even catching all spam is worse than no filter."""
    slope = Conditions(cost_ratio, choice.spam_rate).slope
    too_thin = f"The evidence is too thin for {action} at cost ratio {cost_ratio:g}."
    if slope > 1e12:
        return [f"{too_thin} No amount of mail could show that it pays."]
    break_even = 1 / max(slope, 1)
    needed, provenance = trials_needed(break_even), model.provenance
    if needed <= provenance.validation_ham:
        return []
    to_train_on = math.ceil(needed * provenance.ham / provenance.validation_ham)
    return [
        f"{too_thin} It pays only if "
        f"fewer than 1 in {1 / break_even:,.0f} good messages is hit, and showing that takes "
        f"about {to_train_on:,} good messages to train on; this model had {provenance.ham:,}."
    ]


def _figure(value: float) -> str:
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"

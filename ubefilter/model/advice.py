"""A model's choice in plain words, for the terminal and the report alike."""

import math
import time

from msgspec import Struct

from ubefilter.config.costs import DEFAULT_COST_RATIO, Costs
from ubefilter.model.choice import Choice, Estimate, Vertex
from ubefilter.model.model import Model
from ubefilter.roc.hull import Conditions
from ubefilter.roc.intervals import trials_needed

NEXT_TO_NOTHING = 0.2
"""A model that is expected to catch less of the spam than this is of no use to a site."""
USUAL_SPAM_RATE = 0.5
NOT_YET_RATED = (
    "No error rates can be stated yet: there is too little of this site's mail for the full "
    "comparison."
)


class Problem(Struct, frozen=True):
    text: str
    """What is wrong, and its likely cause."""
    remedy: str

    def __str__(self) -> str:
        return f"{self.text} {self.remedy}"


def is_rated(model: Model) -> bool:
    """A starter that has learnt a site's first corrections is no longer what was validated."""
    return not (model.is_starter and model.adjustment is not None)


def named(vertex: Vertex) -> str:
    return f"{vertex.description} ({vertex.classifier})"


def period_dates(model: Model) -> str | None:
    if (period := model.provenance.period) is None:
        return None
    return " to ".join(time.strftime("%Y-%m-%d", time.gmtime(each)) for each in period)


def per_10000(rate: float) -> str:
    return f"{rate * 10_000:,.0f}"


def at_worst(upper: float) -> str:
    """Of 10,000. It is rounded up, so that a small risk never reads as none."""
    return f"{math.ceil(upper * 10_000 - 1e-6):,}"


def span(lower: float, upper: float) -> str:
    return f"{math.floor(lower * 10_000 + 1e-6):,} to {at_worst(upper)}"


def tagged_span(rates: Estimate) -> str:
    return span(rates.fp_rate_lower, rates.fp_rate_upper)


def missed_span(rates: Estimate) -> str:
    return span(1 - rates.tp_rate_upper, 1 - rates.tp_rate_lower)


def tagged(rates: Estimate) -> str:
    """Of 10,000 good messages, such as "19 (2 to 150)"."""
    return f"{per_10000(rates.fp_rate)} ({tagged_span(rates)})"


def missed(rates: Estimate) -> str:
    """Of 10,000 spam."""
    return f"{per_10000(1 - rates.tp_rate)} ({missed_span(rates)})"


def caught(rates: Estimate) -> str:
    return f"{rates.tp_rate:.0%} ({rates.tp_rate_lower:.0%} to {rates.tp_rate_upper:.0%})"


def expected_errors(vertex: Vertex, verb: str) -> list[str]:
    rates = vertex.estimate
    return [
        f"Of 10,000 good messages, expect {per_10000(rates.fp_rate)} {verb} "
        f"({tagged_span(rates)}).",
        f"Of 10,000 spam, expect {per_10000(1 - rates.tp_rate)} missed ({missed_span(rates)}).",
    ]


def ratio_range(vertex: Vertex, spam_rate: float) -> str:
    """The cost ratios at which this vertex is the cheapest."""
    odds = Conditions(1, spam_rate).slope
    low, high = (figure(slope / odds) for slope in (vertex.slope_min, vertex.slope_max))
    if vertex.slope_max == math.inf:
        return f"from {low} up"
    return f"from {low} to {high}" if vertex.slope_min else f"up to {high}"


def why(model: Model, vertex: Vertex, spam_rate: float, max_fp_rate: float | None) -> str:
    among = f"Of {model.provenance.candidates:,} candidates"
    if max_fp_rate is not None:
        whose = "the starter's own" if _is_starters_own(model, max_fp_rate) else "your"
        return (
            f"{among}, it is the one on the hull that catches the most spam and is expected "
            f"to tag no more good mail than {whose} limit, {max_fp_rate * 10_000:,g} of 10,000."
        )
    ratios = ratio_range(vertex, spam_rate)
    return f"{among}, it has the lowest expected cost, as it does for cost ratios {ratios}."


def _is_starters_own(model: Model, max_fp_rate: float) -> bool:
    return model.is_starter and max_fp_rate == model.costs.max_fp_rate


def why_not_cheaper(model: Model, choice: Choice) -> str | None:
    """The reason, if the stated figures make another vertex look cheaper than the chosen one."""
    conditions = Conditions(choice.cost_ratio, choice.spam_rate)

    def as_read(vertex: Vertex) -> float:
        return conditions.cost(round(vertex.estimate.fp_rate, 4), round(vertex.estimate.tp_rate, 4))

    rival = min(model.hull, key=as_read)
    if choice.costs.cost_ratio is None or as_read(rival) >= as_read(choice.tag) - 1e-12:
        return None
    seems = f"By these figures, {rival.classifier} looks cheaper than {choice.tag.classifier}."
    if model.is_starter:
        return f"{seems} They are the mean of several sites, and the worst site made the choice."
    if all(is_as_ranked(each) for each in (rival, choice.tag)):
        return f"{seems} That is only because the figures are rounded."
    return (
        f"{seems} The choice was made on the messages' content alone. The figures also allow for "
        "senders' standings and for errors that nobody reported, which are less certain."
    )


def is_as_ranked(vertex: Vertex) -> bool:
    """Whether its stated rates are the very ones that placed it on the hull."""
    rates = vertex.estimate
    return math.isclose(rates.fp_rate, vertex.fp_rate, abs_tol=1e-9) and math.isclose(
        rates.tp_rate, vertex.tp_rate, abs_tol=1e-9
    )


def catches_next_to_nothing(model: Model, choice: Choice) -> Problem | None:
    """Why tagging at this choice lets nearly all spam through, if it does."""
    tag = choice.tag
    # The starter's rates are those of other sites, and its way out is always the same.
    if not tag.flags_nothing and (model.is_starter or tag.estimate.tp_rate >= NEXT_TO_NOTHING):
        return None
    cause, remedy = _likely_cause(model, choice)
    if tag.flags_nothing:
        found = "THE BEST CHOICE IS TO FLAG NOTHING, so this model lets all spam through."
    else:
        found = f"THIS MODEL CATCHES NEXT TO NOTHING: about {caught(tag.estimate)} of spam."
    return Problem(f"{found} {cause}", remedy)


def _likely_cause(model: Model, choice: Choice) -> tuple[str, str]:
    """The cause and the way out, found by undoing one suspect at a time."""

    def usually(spam_rate: float) -> Estimate:
        usual = Costs(cost_ratio=DEFAULT_COST_RATIO, spam_rate=spam_rate)
        return model.choose(usual).tag.estimate

    limit, ratio, provenance = choice.costs.max_fp_rate, choice.cost_ratio, model.provenance
    if (rates := usually(choice.spam_rate)).tp_rate >= NEXT_TO_NOTHING:
        asked = f"Cost ratio {ratio:g}" if limit is None else f"A false-positive limit of {limit:g}"
        return (
            f"{asked} asks for more caution than its mail can show to be safe.",
            f"Ask for less, or train on more mail. At cost ratio {DEFAULT_COST_RATIO:g} it would "
            f"catch {caught(rates)}.",
        )
    is_lopsided = max(provenance.spam_rate, choice.spam_rate) < USUAL_SPAM_RATE / 2
    if is_lopsided and provenance.period_spam_rate is None:
        return (
            "Most likely its good mail reached much further back than its spam, which the "
            "version that trained it did not allow for.",
            "Run `ubefilter retrain`.",
        )
    if (rates := usually(USUAL_SPAM_RATE)).tp_rate >= NEXT_TO_NOTHING:
        return (
            f"It takes only {choice.spam_rate:.1%} of mail to be spam, and so little is not worth "
            "the risk to good mail. Spam may have been deleted, or the good mail may be an "
            "archive that reaches further back.",
            "Set `spam_rate` under [costs] to the share in your incoming mail, or train on good "
            f"mail and spam from the same weeks. At a rate of {USUAL_SPAM_RATE:g} it would catch "
            f"{caught(rates)}.",
        )
    return (
        "No classifier could tell its spam from its good mail, so the labels are probably mixed, "
        "or there is too little mail.",
        "Look for spam in the good folders and good mail in Junk (the report lists suspects), "
        "or train on more mail.",
    )


def warnings(model: Model, choice: Choice) -> list[str]:
    found = []
    if useless := catches_next_to_nothing(model, choice):
        found.append(str(useless))
    elif choice.tag.flags_everything:
        found.append(
            "THE BEST CHOICE IS TO TAG EVERYTHING, so this model tags all good mail. Raise the "
            "cost ratio, or check the spam rate and the labels."
        )
    costs = choice.costs
    if costs.max_fp_rate is None:
        found += _thin_evidence(model, choice, choice.cost_ratio, "tagging")
    elif choice.tag.estimate.fp_rate_upper > costs.max_fp_rate > 0 and not _is_starters_own(
        model, costs.max_fp_rate
    ):
        found.append(
            f"The limit of {per_10000(costs.max_fp_rate)} in 10,000 holds for the expected rate, "
            f"but the evidence is too thin to promise it: expect {tagged(choice.tag.estimate)}."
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
    pays = (
        f"{too_thin} It pays only if fewer than 1 in {1 / break_even:,.0f} good messages is hit, "
        "and showing that takes about"
    )
    if provenance.period and provenance.validation_ham < provenance.ham / 3:
        return [
            f"{pays} {needed:,} good messages to validate on; this model had "
            f"{provenance.validation_ham:,}. Only those from the weeks that your spam covers "
            "count, so keep spam for longer."
        ]
    to_train_on = math.ceil(needed * provenance.ham / provenance.validation_ham)
    return [f"{pays} {to_train_on:,} good messages to train on; this model had {provenance.ham:,}."]


def figure(value: float) -> str:
    if value == math.inf:
        return "∞"
    return f"{value:,.0f}" if 100 <= value < 1e9 else f"{value:.3g}"

"""What the full comparison can know from mail whose label is only our own verdict.

Users report just some of our errors. The others lie in the wrong folder, where they pass for right
verdicts, or are deleted. So such mail shows less than other mail, and flatters the error rates.
"""

from collections.abc import Sequence
from dataclasses import astuple, replace

from ubefilter.features.vector import Vector
from ubefilter.model.choice import Estimate, Vertex
from ubefilter.model.model import REQUIRED, Model
from ubefilter.state.store.records import Origin, Record
from ubefilter.trainer.training import MIN_MESSAGES

MIN_UNFLAGGED = 3
"""With fewer, nothing shows that anyone here reports the spam that we miss."""
REPORTED = 0.5
"""The share of each kind of error that users are taken to report."""


def shortage(records: Sequence[Record], trust_flagged: bool) -> str | None:
    """Why this mail is too little for the full comparison, if it is."""
    ham = sum(not each.is_spam for each in records)
    spam = len(records) - ham
    if min(ham, spam) < MIN_MESSAGES:
        return (
            f"The full comparison needs {MIN_MESSAGES} good messages and {MIN_MESSAGES} spam, "
            f"and there are {ham:,} and {spam:,}."
        )
    flagged = 0 if trust_flagged else sum(each.origin is Origin.FLAGGED for each in records)
    if (needed := MIN_UNFLAGGED - (spam - flagged)) <= 0:
        return None
    return (
        "ubefilter tagged nearly all of this spam itself, so the full comparison needs "
        f"{needed:,} more that people have moved to Junk."
    )


def with_unreported_errors(model: Model, records: Sequence[Record]) -> Model:
    """Its stated rates and their bounds, raised by the errors that these labels cannot show."""
    of_ham, of_spam = (
        _errors_per_known([each for each in records if each.is_spam == label])
        for label in (False, True)
    )
    if of_ham == of_spam == 1:
        return model

    def raised(estimate: Estimate) -> Estimate:
        rates = astuple(estimate)
        return Estimate(
            *(_times_odds(rate, of_ham) for rate in rates[:3]),
            *(_times_odds(rate, 1 / of_spam) for rate in rates[3:]),
        )

    hull = tuple(replace(vertex, estimate=raised(vertex.estimate)) for vertex in model.hull)
    return replace(model, hull=hull)


def with_personal_rescues(model: Model, rescued: Sequence[Vector]) -> Model:
    """Its bounds on false positives, raised by the rescued mail that it would flag again.

    What one user rescued is neither learnt nor validated on, yet to that user it is an error.
    """

    def raised(vertex: Vertex) -> Vertex:
        again = sum(model.score(each, vertex) >= REQUIRED for each in rescued)
        upper = vertex.estimate.fp_rate_upper + again / (model.provenance.ham + len(rescued))
        return replace(vertex, estimate=replace(vertex.estimate, fp_rate_upper=min(upper, 1.0)))

    return replace(model, hull=tuple(map(raised, model.hull))) if rescued else model


def _errors_per_known(records: Sequence[Record]) -> float:
    share = sum(each.is_by_verdict for each in records) / len(records)
    return 1 + share * (1 / REPORTED - 1)


def _times_odds(rate: float, factor: float) -> float:
    return factor * rate / (factor * rate + (1 - rate))

"""A model's decisions on labelled mail, with no site policy around them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ubefilter.config.costs import Costs
from ubefilter.config.limits import Limits
from ubefilter.mailboxes.labelled import LabelledMessage
from ubefilter.model.assessment import assess
from ubefilter.model.choice import Choice
from ubefilter.model.model import REQUIRED, Model
from ubefilter.roc.metrics import Confusion, Labels, Scores, auc


@dataclass(frozen=True, eq=False)
class Evaluation:
    choice: Choice
    is_spam: Labels
    scores: Scores
    """At the tagging vertex."""
    rejected: Confusion | None

    @property
    def tagged(self) -> Confusion:
        return Confusion.count(self.scores >= REQUIRED, self.is_spam)

    @property
    def auc(self) -> float:
        return auc(self.scores, self.is_spam)


def evaluate(
    model: Model, costs: Costs, messages: Iterable[LabelledMessage], limits: Limits
) -> Evaluation:
    choice = model.choose(costs)
    model.prepare(choice.vertices)
    labels, found = [], []
    for message in messages:
        labels.append(message.is_spam)
        found.append(assess(model, model.read(message.raw, limits), [choice]))
    is_spam = np.array(labels, dtype=np.bool_)
    refusals = np.array([each.is_rejected for each in found], dtype=np.bool_)
    rejected = Confusion.count(refusals, is_spam) if choice.reject else None
    return Evaluation(choice, is_spam, np.array([each.score for each in found]), rejected)

"""A model's decisions on labelled mail, with no site policy around them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from ubefilter.config.costs import Costs
from ubefilter.config.limits import Limits
from ubefilter.mail.labelled import LabelledMessage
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
    reject = None if model.is_starter else choice.reject
    model.prepare(filter(None, (choice.tag, reject)))
    labels, scores, refusals = [], [], []
    for message in messages:
        document = model.read(message.raw, limits)
        labels.append(message.is_spam)
        scores.append(model.score(document, choice.tag))
        if reject is not None:
            refusals.append(min(scores[-1], model.score(document, reject)) >= REQUIRED)
    is_spam = np.array(labels, dtype=np.bool_)
    rejected = Confusion.count(np.array(refusals, dtype=np.bool_), is_spam) if reject else None
    return Evaluation(choice, is_spam, np.array(scores), rejected)

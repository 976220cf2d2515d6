"""The bounded sample of mail that a model is adjusted on, and the score that each should get."""

from dataclasses import dataclass, replace

import numpy as np

from ubefilter.config.site import Config
from ubefilter.features.vector import Vector
from ubefilter.model.model import REQUIRED, Model
from ubefilter.retraining.adjusting import MIN_GOOD_MAIL, Goals, fit_adjustment
from ubefilter.retraining.examples import Examples, Floats
from ubefilter.retraining.labels import Labels, key
from ubefilter.retraining.resemblance import words_of
from ubefilter.retraining.site_mail import RememberedMail
from ubefilter.retraining.strength import WEIGHTS, weigh_labels
from ubefilter.state.memory.records import Origin, by_arrival

DELIBERATE = (Origin.CORRECTION, Origin.FILED)
MAX_CORRECTIONS = 300
MAX_GOOD_MAIL = 500
MAX_SPAM = 250
MAX_RESEMBLING = 150
"""Mail of any age that is like the latest corrections, such as what a wave imitates."""
LATEST = 30

SPAM_MARGIN = 0.9 * REQUIRED
GOOD_MARGIN = 1.1 * REQUIRED
"""The points by which a message should be on its side of the line."""
LEARNT_MARGIN = 0.5 * REQUIRED
"""The same for a correction that the model was trained on."""
STRANGER_MARGIN = 0.3 * REQUIRED
"""The starter tags mail unlike any of the site's from this far above its usual good mail."""


@dataclass(frozen=True, eq=False)
class Sample:
    examples: Examples
    vectors: list[Vector]
    weights: Floats


def draw_sample(config: Config, mail: RememberedMail, model: Model) -> Sample:
    corrections = mail.changed_since(0, DELIBERATE, MAX_CORRECTIONS)
    left = [origin for origin in WEIGHTS if origin not in DELIBERATE]
    newest = mail.newest(False, MAX_GOOD_MAIL, left) + mail.newest(True, MAX_SPAM, left)
    found = dict(mail.vectors(corrections + newest, model.features, model.schema))
    similar = mail.resembling(corrections[:LATEST], MAX_RESEMBLING) if corrections else []
    similar = [each for each in similar if each.origin in WEIGHTS and each not in found]
    found.update(mail.vectors(similar, model.features, model.schema))
    records = sorted(found, key=by_arrival)
    vectors, tag = [found[each] for each in records], model.choose(config.costs).tag
    model.prepare([tag])
    examples = Examples(
        records,
        [words_of(vector, model.schema) for vector in vectors],
        np.array([model.score(vector, tag) - REQUIRED for vector in vectors]),
    )
    return Sample(examples, vectors, weigh_labels(examples, config.retraining.trust_flagged))


def adjusted(config: Config, model: Model, labels: Labels, sample: Sample) -> Model:
    """The model with a new adjustment in place of any that it had. It was trained on `labels`."""
    rows = np.flatnonzero(sample.weights > 0)
    examples, vectors = sample.examples.take(rows), [sample.vectors[row] for row in rows]
    tag, is_spam = model.choose(config.costs).tag, examples.is_spam
    margins = np.array([model.margin(vector, tag) for vector in vectors])
    is_new = np.array([labels.get(key(e.identity)) != e.is_spam for e in examples.records], bool)
    signs, start = np.where(is_spam, 1.0, -1.0), 0.0
    wanted = np.where(is_spam, SPAM_MARGIN, GOOD_MARGIN)
    if not model.is_starter:
        # The threshold was validated, so keep to the margins that it leaves each class.
        for own in (is_spam, ~is_spam):
            if (own & ~is_new).any():
                usual = max(np.median((signs * margins)[own & ~is_new]), 0)
                np.minimum(wanted, usual, out=wanted, where=own & ~examples.is_deliberate)
        kept = np.minimum(wanted, signs * margins)
        kept[examples.is_deliberate] = np.maximum(kept, LEARNT_MARGIN)[examples.is_deliberate]
        wanted = np.where(is_new, wanted, kept)
    elif np.count_nonzero(~is_spam) >= MIN_GOOD_MAIL:
        # The starter's threshold had to suit the worst of many sites.
        start = -float(np.median(margins[~is_spam])) - STRANGER_MARGIN
    goals = Goals(
        [v.slots for v in vectors], is_spam, signs * wanted - margins, sample.weights[rows]
    )
    return replace(model, adjustment=fit_adjustment(goals, model.schema, start))

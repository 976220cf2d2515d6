"""The bounded sample of mail that a model is adjusted on, and the score that each should get."""

from dataclasses import dataclass, replace

import numpy as np

from ubefilter.config.site import Config
from ubefilter.features.vector import Vector
from ubefilter.model.model import REQUIRED, Model
from ubefilter.retraining.adjusting import MIN_GOOD_MAIL, Goals, fit_adjustment
from ubefilter.retraining.examples import Examples, Flags, Floats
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
STARTER_MARGINS = (0.6, 2.5)
"""The range of the factor on those margins. The wider they are, the less the starter counts."""
STARTER_GAP = 0.7 * REQUIRED
"""The factor is 1 if the starter's usual scores for the two classes lie this far apart."""
STRANGER_MARGIN = 0.45 * REQUIRED
"""Mail unlike any of the site's is tagged from this far above the usual score of its good mail."""
BOLDER_AT_FIRST, BOLDER_PER_SPAM = 0.4 * REQUIRED, 0.1 * REQUIRED
"""The most points by which that may lower the starter's threshold."""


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
    signs, start, factor = np.where(is_spam, 1.0, -1.0), 0.0, 1.0
    wanted = np.where(is_spam, SPAM_MARGIN, GOOD_MARGIN)
    if not model.is_starter:
        wanted = _as_validated(wanted, signs * margins, examples, is_new)
    elif np.count_nonzero(~is_spam) >= MIN_GOOD_MAIL:
        start, factor = _fit_starter(margins[~is_spam], margins[is_spam])
    points, weights = signs * wanted * factor - margins, sample.weights[rows] * factor
    goals = Goals([vector.slots for vector in vectors], is_spam, points, weights)
    return replace(model, adjustment=fit_adjustment(goals, model.schema, start))


def _as_validated(wanted: Floats, had: Floats, examples: Examples, is_new: Flags) -> Floats:
    """Margins that leave the threshold where it is. Mail that was learnt keeps its own."""
    is_deliberate = examples.is_deliberate
    for own in (examples.is_spam, ~examples.is_spam):
        if (own & ~is_new).any():
            usual = max(float(np.median(had[own & ~is_new])), 0)
            wanted = np.where(own & ~is_deliberate, np.minimum(wanted, usual), wanted)
    kept = np.minimum(wanted, had)
    return np.where(is_new, wanted, np.where(is_deliberate, np.maximum(kept, LEARNT_MARGIN), kept))


def _fit_starter(of_ham: Floats, of_spam: Floats) -> tuple[float, float]:
    """The points to add to every score, and the factor on the margins.

    The starter's threshold had to suit the worst of many sites, and it reads some sites far better
    than others. Two imagined spam that it reads well keep the first real ones from deciding that.
    """
    usual, (least, most) = float(np.median(of_ham)), STARTER_MARGINS
    gap = float(np.median(of_spam)) - usual if len(of_spam) else 0.0
    gap = (len(of_spam) * gap + 2 * STARTER_GAP / least) / (len(of_spam) + 2)
    start = min(-usual - STRANGER_MARGIN, BOLDER_AT_FIRST + BOLDER_PER_SPAM * len(of_spam))
    return start, max(STARTER_GAP / max(gap, STARTER_GAP / most), least)

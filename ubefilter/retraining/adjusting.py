"""Fitting the adjustment: the score that each message should get, and where the threshold lies."""

from dataclasses import dataclass, replace

import numpy as np

from ubefilter.config.site import Config
from ubefilter.features.traits.catalogue import TRAITS
from ubefilter.model.adjustment import Adjustment
from ubefilter.model.choice import Vertex
from ubefilter.model.model import Model
from ubefilter.model.view_scorer import LINKS, SIDE_OF_TRAIT, ViewScorer
from ubefilter.retraining.examples import Examples, Flags, Floats
from ubefilter.retraining.labels import Labels, key
from ubefilter.retraining.regression import Regression
from ubefilter.retraining.sample import Sample
from ubefilter.retraining.strength import WEIGHTS
from ubefilter.roc.metrics import reliability
from ubefilter.state.store.records import Origin


@dataclass(frozen=True, slots=True)
class Tuning:
    """Chosen with `python -m benchmarks life --dev`. Scores and margins are in points."""

    min_good_mail: int = 20
    """With less, nothing shows which words are harmless, so only near-copies of spam may rise."""
    narrow_gain: float = 1.25
    """Spam then gains this many times what it needs, since its copies gain only a part."""
    moved_margin: float = 4.5
    """By how much spam that someone moved should pass the threshold."""
    spam_margin: float = 2.5
    """The same for other spam that the model has not learnt."""
    good_margin: float = 4.0
    """By how much good mail that the model has not learnt should stay below the threshold."""
    defended_margin: float = 6.5
    """The same for good mail that someone rescued, or that spam imitates."""
    spam_gain: float = 8.5
    good_gain: float = -6.5
    """On top of the starter, every message gains these, even if the starter gets it right: a
    disguise may fool the starter."""
    link_gain: float = 2.5
    """Links accuse so many times more, where they alone tell the site's spam from its good mail.
    No disguise of the text or the header changes them."""
    above_usual: float = 3.5
    """The threshold lies at least this far above half of the good mail."""
    above_most: float = 4.2
    """And this far above nine tenths of it."""
    towards_spam: float = 0.85
    """It lies this share of the way from the usual good mail to the lowest tenth of the spam."""
    body_above_most: float = 6.5
    body_towards_spam: float = 0.9
    """The last two, for the threshold of the body alone."""
    rescue_weight: float = 300.0
    """A rescue outweighs this many spam with the same header, such as those of a contact form."""
    suspect_within: float = 1.5
    """Opened mail that comes this near the threshold is more often spam that was left than not."""


TUNING = Tuning()


def adjusted(config: Config, model: Model, labels: Labels, sample: Sample) -> Model:
    """The model with a new adjustment in place of any that it had. It was trained on `labels`."""
    sample = sample.learnt()
    if model.is_starter and np.count_nonzero(~sample.examples.is_spam) >= TUNING.min_good_mail:
        return replace(model, adjustment=_to_the_site(config, model, sample))
    return replace(model, adjustment=_to_new_mail(config, model, labels, sample))


def _to_new_mail(config: Config, model: Model, labels: Labels, sample: Sample) -> Adjustment | None:
    """The threshold stays where it was validated, and mail that was learnt keeps its score."""
    examples, tag = sample.examples, model.choose(config.costs).tag
    is_spam, is_moved = examples.is_spam, examples.is_deliberate
    signs = np.where(is_spam, 1.0, -1.0)
    margins = signs * [each.margin(tag) for each in sample.scores]
    is_new = np.array([labels.get(key(e.identity)) != e.is_spam for e in examples.records], bool)
    is_new &= ~(examples.have(Origin.READ) & (margins <= TUNING.suspect_within))
    # What a wave imitates was given little weight, so later mail like it may now be flagged.
    is_imitated = ~is_spam & examples.have(Origin.ARCHIVE)
    is_imitated &= sample.weights < WEIGHTS[Origin.ARCHIVE]
    is_defended = is_imitated | is_new & is_moved & ~is_spam
    wanted = np.select(
        [is_defended, is_new & ~is_spam, is_new & is_moved, is_new | is_moved],
        [TUNING.defended_margin, TUNING.good_margin, TUNING.moved_margin, TUNING.spam_margin],
        -np.inf,
    )
    needs = np.maximum(wanted - margins, 0)
    if not needs.any():
        return None
    is_narrow = bool(np.count_nonzero(~is_spam) < TUNING.min_good_mail)
    needs[is_spam] *= TUNING.narrow_gain if is_narrow else 1.0
    ignored = float(needs[is_spam].max(initial=0)) if is_narrow else 0.0
    needs[is_spam & (needs > 0)] += ignored
    regression = _regression(model, sample, is_narrow)
    return regression.adjustment(signs * needs, ignored=ignored)


def _to_the_site(config: Config, model: Model, sample: Sample) -> Adjustment:
    """The starter's threshold had to suit the worst of many sites, so held-out scores set it."""
    examples = sample.examples
    # Costs that ask for more caution than the starter's own keep their distance from it.
    tag = max(model.choose(config.costs).tag, model.choose().tag, key=lambda each: each.tp_rate)
    margins = np.array([each.margin(tag) for each in sample.scores])
    links = _link_votes(model, tag, sample)
    margins += _trait_sums(links, sample).clip(min=0)
    is_spam, regression = examples.is_spam, _regression(model, sample)
    gains = np.where(is_spam, TUNING.spam_gain, TUNING.good_gain)
    is_suspect = _suspects(examples, margins + regression.held_out(gains))
    is_good = ~is_spam & ~is_suspect
    gains[is_suspect] = TUNING.spam_gain / 2
    scores = margins + regression.held_out(gains)
    threshold = _threshold(scores[is_good], scores[is_spam])
    ceilings, bonus = threshold - margins, None
    if regression.is_guarded:
        of_body = margins - [each.header_points() for each in sample.scores]
        scores = of_body + regression.held_out(gains, by_body=True)
        own = _threshold(
            scores[is_good], scores[is_spam], TUNING.body_above_most, TUNING.body_towards_spam
        )
        ceilings, bonus = np.minimum(ceilings, own - of_body), round(threshold - own, 3)
    # A label must hold wherever the threshold lies, and so must those of its near-copies.
    gains[is_spam] = np.maximum(gains, threshold + TUNING.moved_margin - margins)[is_spam]
    gains[is_good] = np.minimum(gains, ceilings - TUNING.good_margin)[is_good]
    votes = tuple(links.tolist()) if links.any() else ()
    return replace(regression.adjustment(gains, -threshold), trait_votes=votes, body_bonus=bonus)


def _link_votes(model: Model, tag: Vertex, sample: Sample) -> Floats:
    """The points to add for each trait."""
    if not isinstance(scorer := model.scorers[tag.scorer], ViewScorer):
        return np.zeros(len(TRAITS))
    votes = np.where(np.equal(SIDE_OF_TRAIT, LINKS), scorer.trait_votes, 0) * tag.scale
    trust = reliability(_trait_sums(votes, sample), sample.examples.is_spam)
    return np.asarray((TUNING.link_gain * trust * votes).round(2) + 0.0)


def _trait_sums(votes: Floats, sample: Sample) -> Floats:
    return np.array([votes[list(each.traits)].sum() for each in sample.vectors])


def _regression(model: Model, sample: Sample, is_narrow: bool = False) -> Regression:
    # The file of an older format has no place for a guard.
    if model.schema.version < 3 or is_narrow:
        return Regression(sample.slots, sample.weights, model.schema, is_narrow)
    # Under the guard, spam needs only one side to accuse it, but good mail needs both to excuse it.
    examples = sample.examples
    is_rescued = examples.is_deliberate & ~examples.is_spam
    weights = sample.weights * np.where(is_rescued, TUNING.rescue_weight, 1)
    # Good mail lost weight if spam imitates its text. That says nothing against its header.
    whole = [WEIGHTS[each.origin] * (not each.is_spam) for each in examples.records]
    return Regression(sample.slots, weights, model.schema, False, np.maximum(weights, whole))


def _suspects(examples: Examples, scores: Floats) -> Flags:
    """Until someone has shown what spam looks like here, odd mail is only odd."""
    is_spam = examples.is_spam
    threshold = _threshold(scores[~is_spam], scores[is_spam]) if is_spam.any() else np.inf
    line = threshold - TUNING.suspect_within
    return examples.have(Origin.READ) & (scores > max(line, np.median(scores[~is_spam])))


def _threshold(
    of_ham: Floats,
    of_spam: Floats,
    above_most: float = TUNING.above_most,
    towards_spam: float = TUNING.towards_spam,
) -> float:
    usual, most = np.quantile(of_ham, [0.5, 0.9])
    lowest = float(max(usual + TUNING.above_usual, most + above_most))
    # Spam that scores like good mail is most likely good mail that someone junked.
    if not len(of_spam := of_spam[of_spam > lowest]):
        return lowest
    between = float(usual + towards_spam * (np.quantile(of_spam, 0.1) - usual))
    return max(lowest, between)

"""How a site's n-gram model copes with weak labels, and with mail unlike any that it learnt."""

from dataclasses import replace

import numpy as np
import pytest

from harness.sites import Split, in_time_order
from ubefilter.config.limits import Limits
from ubefilter.features.settings import FeatureSettings
from ubefilter.mailboxes.identity import identity
from ubefilter.mailboxes.labelled import LabelledMessage
from ubefilter.retraining.labelled_mail import LabelledMail
from ubefilter.trainer.corpus import read_corpus
from ubefilter.trainer.ngram_family import NgramFamily
from ubefilter.trainer.recipe import Ngram, Recipe
from ubefilter.trainer.workers import Workers


def vectors_of(messages):
    return read_corpus(messages, FeatureSettings(), Limits(), Workers(1, quiet=True)).vectors


def fit(vectors, train, scored, **settings):
    family = NgramFamily(Recipe(ngram=Ngram(**settings)))
    return next(family.fit(vectors, train, scored, family.variants))


def test_scores_keep_their_scale_where_all_labels_weigh_little(small_site):
    vectors = vectors_of(LabelledMail([small_site / "ham"], [small_site / "spam"]))
    rows = np.arange(len(vectors.is_spam))
    weak = replace(vectors, weights=vectors.weights / 16)
    no_traits = dict.fromkeys(["header_traits", "link_traits", "wording_traits"], 0)
    full, little = (
        fit(each, rows[::2], rows[1::2], **no_traits).scores for each in (vectors, weak)
    )
    assert little == pytest.approx(full, abs=1e-3)


@pytest.mark.parametrize("kind", ["newsletters", "posts under a bare header"])
def test_a_site_that_has_had_only_list_posts_ranks_other_good_mail_below_its_spam(corpus, kind):
    site = Split(corpus("spamassassin") / "train")
    good, spam = (in_time_order("spamassassin", paths) for paths in (site.ham, site.spam))
    new = good[:250:2]
    if kind != "newsletters":
        new = sorted(corpus("recent").glob("ham/GraseHotspot*/*.eml"))[::3]
    vectors = vectors_of(
        LabelledMessage(str(path), raw := path.read_bytes(), is_spam, identity(raw), False, None)
        for is_spam, paths in ((False, new + good[-1200::2]), (True, spam[-600:]))
        for path in paths
    )
    rows, is_spam = np.arange(len(vectors.is_spam)), vectors.is_spam
    is_held_out = (rows < len(new)) | is_spam & (rows % 3 == 0)
    scores = fit(vectors, rows[~is_held_out], rows[is_held_out]).scores
    of_new, of_spam = scores[~is_spam[is_held_out]], scores[is_spam[is_held_out]]
    assert np.mean(of_new > np.quantile(of_spam, 0.02)) < 0.05

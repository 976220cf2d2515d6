import random
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, norm

from harness.mail import HAM_WORDS, SPAM_WORDS, ham, sentences, spam
from ubefilter.config.costs import Costs
from ubefilter.config.limits import Limits
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.labelled import LabelledMessage
from ubefilter.model.model import Variant
from ubefilter.roc.hull import Conditions, cheapest, convex_hull
from ubefilter.trainer.candidates import Candidates
from ubefilter.trainer.comparison import Comparison, HeldOutScores, families
from ubefilter.trainer.corpus import read_corpus
from ubefilter.trainer.estimates import estimate_rates
from ubefilter.trainer.folds import forward_folds, site_folds
from ubefilter.trainer.recipe import Recipe, Validation, load_recipe
from ubefilter.trainer.training import train
from ubefilter.trainer.workers import Workers

ALONE = Workers(1, quiet=True)


def corpus_of(rows):
    """Rows are (raw, is_spam, arrived, source)."""
    messages = [
        LabelledMessage(source, raw, is_spam, bytes(8), False, arrived)
        for raw, is_spam, arrived, source in rows
    ]
    return read_corpus(messages, Recipe().features, Limits(), ALONE)


def dated(count):
    return [(make(n), make is spam, float(n), "") for make in (ham, spam) for n in range(count)]


def test_folds_train_on_the_past_whatever_the_order_of_the_files():
    rows = dated(100)
    random.Random(0).shuffle(rows)
    times = np.array([arrived for _, _, arrived, _ in rows])
    folds, _ = forward_folds(corpus_of(rows), Validation())
    assert len(folds) == 5
    assert all(times[fold.train].max() < times[fold.test].min() for fold in folds)


def test_no_fold_tests_a_copy_of_a_campaign_that_it_trained_on():
    copies = [(spam(999) + f"Ref {n}".encode(), True, n + 0.5, "copy") for n in range(40, 100, 3)]
    corpus = corpus_of(dated(100) + copies)
    is_copy = np.array([entry.source == "copy" for entry in corpus.entries])
    folds, _ = forward_folds(corpus, Validation())
    sides = [(is_copy[fold.train].any(), is_copy[fold.test].any()) for fold in folds]
    assert (False, True) in sides
    assert (True, True) not in sides


def test_terms_are_chosen_without_the_mail_that_is_scored():
    rows = [
        (raw + (b"giveaway" if is_spam and when >= 50 else b""), is_spam, when, "")
        for raw, is_spam, when, _ in dated(100)
    ]
    vectors = corpus_of(rows).vectors
    (family,) = families(Recipe(families=("naive-bayes",), methods=("threshold",), terms=110))

    def terms(train_rows):
        (fit,) = family.fit(vectors, train_rows, np.arange(200), family.variants)
        return fit.export().terms

    assert "giveaway" in terms(np.arange(200))
    assert "giveaway" not in terms(np.r_[0:50, 100:150])


def test_site_folds_hold_out_whole_sites_and_need_two():
    rows = [(raw, label, when, f"{'ab'[int(when) % 2]}/x/1") for raw, label, when, _ in dated(10)]
    corpus = corpus_of(rows)
    first, second = site_folds(corpus, [Path("a/ham"), Path("b/ham"), Path("a/spam")])
    assert {corpus.entries[row].source for row in first.test} == {"a/x/1"}
    assert np.array_equal(first.train, second.test)
    with pytest.raises(UbefilterError, match="whole sites"):
        site_folds(corpus, [Path("c/ham")])


def comparison_of(is_spam, **scores):
    trials = [
        HeldOutScores(Variant(name, "threshold"), name, name != "TREE", each)
        for name, each in scores.items()
    ]
    rows = np.arange(len(is_spam))
    return Comparison(rows, rows * 5 // len(rows), is_spam, trials)


def pick(comparison, ratio, **options):
    candidates = Candidates(comparison, Recipe().cost_ratios, 0.5, **options)
    hull = convex_hull(candidates.judged_on())
    corner = cheapest(hull, Conditions(ratio, 0.5).slope)
    return corner, estimate_rates(hull, candidates, comparison)[hull.index(corner)], candidates


def test_a_tree_does_not_win_a_tie_with_a_learner_that_ranks_as_well():
    is_spam = np.arange(400) % 2 == 1
    signs = np.where(is_spam, 1.0, -1.0)
    graded = 0.6 * signs + np.random.default_rng(0).normal(0, 0.1, 400)
    corner, estimate, _ = pick(comparison_of(is_spam, GRADED=graded, TREE=signs), 9)
    assert corner.classifier.startswith("GRADED")
    assert estimate.fp_rate < 0.01 < estimate.fp_rate_upper


def test_the_bound_on_the_best_of_many_holds_on_fresh_mail():
    rng, held = np.random.default_rng(1), 0
    is_spam = np.arange(1000) % 2 == 1
    for _ in range(10):
        scores = {
            f"L{n}X": np.where(is_spam, 0.6, -0.6) + rng.normal(0, 0.35, 1000) for n in range(10)
        }
        corner, estimate, candidates = pick(comparison_of(is_spam, **scores), 30)
        (chosen,) = (
            each for each in candidates.judged_on() if each.classifier == corner.classifier
        )
        held += (
            rng.normal(-0.6, 0.35, 100_000) > chosen.threshold
        ).mean() <= estimate.fp_rate_upper
    assert held >= 9


def test_a_model_for_strangers_is_judged_by_its_worst_site():
    is_spam = np.arange(1000) % 2 == 1
    scores = np.where(is_spam, 1.0, -1.0)
    scores[:40:2] = 1
    comparison = comparison_of(is_spam, ONE=scores)
    assert pick(comparison, 1, by_worst_fold=True)[1].fp_rate_upper > 0.2
    assert pick(comparison, 1)[0].fp_rate < 0.1 < pick(comparison, 1, by_worst_fold=True)[0].fp_rate


def test_labels_that_mean_nothing_give_flag_nothing():
    rng = random.Random(0)
    rows = [(f"\n{sentences(HAM_WORDS, rng, 5)}".encode(), n % 2 == 0, n, "") for n in range(300)]
    outcome = train(corpus_of(rows), Recipe(families=("naive-bayes",)), Costs(), ALONE)
    model = outcome.model
    assert model.choose().tag.flags_nothing
    assert max(model.score(model.read(raw), model.choose().tag) for raw, *_ in rows) < 5


def test_the_shipped_default_recipe_is_the_default():
    assert load_recipe(Path(__file__).parents[2] / "training/default.toml") == Recipe()


def with_false_positives(rows):
    """The estimate for one fixed classifier that errs on these of 2,000 good messages."""
    is_spam = np.arange(4000) % 2 == 1
    scores = np.where(is_spam, 1.0, -1.0)
    scores[2 * np.array(rows, dtype=int)] = 1
    return pick(comparison_of(is_spam, TREE=scores), 1)[1]


def test_errors_that_come_in_a_burst_widen_the_bound():
    even, burst = with_false_positives(range(0, 2000, 100)), with_false_positives(range(20))
    assert burst.fp_rate_upper > 1.5 * even.fp_rate_upper


@pytest.mark.parametrize("rate", [0.001, 0.003, 0.01])
def test_the_count_on_as_much_later_mail_stays_under_the_bound(rate):
    counts = np.arange(45)
    bounds = [with_false_positives(np.arange(n) * 2000 // max(n, 1)).fp_rate_upper for n in counts]
    chances = binom.pmf(counts, 2000, rate)
    assert chances @ binom.cdf(2000 * np.array(bounds), 2000, rate) >= 0.95


def test_a_threshold_that_suits_one_fold_by_hindsight_gets_no_credit_for_it():
    is_spam = np.arange(1000) % 2 == 1
    scores = np.where(is_spam, 1.0, -1.0)
    scores[:20:2] = 0.6
    corner, estimate, candidates = pick(comparison := comparison_of(is_spam, ONE=scores), 9)
    (chosen,) = (each for each in candidates.judged_on() if each.classifier == corner.classifier)
    assert chosen.confusion(comparison).fp == 0
    assert estimate.fp_rate_upper > 2 * 10 / 500


def threshold_of(comparison, ratio):
    corner, _, candidates = pick(comparison, ratio)
    return next(e.threshold for e in candidates.judged_on() if e.classifier == corner.classifier)


def test_a_short_period_of_alike_good_mail_leaves_room_for_other_kinds():
    is_spam = np.arange(200) % 2 == 1
    scores = np.where(is_spam, 0.6, -0.95) + np.random.default_rng(3).normal(0, 0.03, 200)
    assert threshold_of(comparison_of(is_spam, ONE=scores), 9) > 0.15


def test_a_few_errors_do_not_rule_out_later_mail_with_none():
    assert with_false_positives([1000]).fp_rate_lower == 0
    assert with_false_positives(range(0, 2000, 50)).fp_rate_lower > 0.005


def test_recent_errors_count_for_more_than_early_ones():
    early, late = with_false_positives(range(20)), with_false_positives(range(1980, 2000))
    assert early.fp_rate < late.fp_rate


def test_however_much_mail_there_is_the_bound_allows_for_its_scores_to_drift():
    rng, is_spam = np.random.default_rng(2), np.arange(20_000) % 2 == 1
    scores = np.where(is_spam, 0.8, -0.8) + rng.normal(0, 0.3, len(is_spam))
    comparison = comparison_of(is_spam, ONE=scores)
    estimate, threshold = pick(comparison, 1)[1], threshold_of(comparison, 1)
    assert estimate.fp_rate_upper > norm.sf(threshold, -0.8 + 0.1, 0.3)
    assert estimate.tp_rate_lower < norm.sf(threshold, 0.8 - 0.1, 0.3)
    assert estimate.fp_rate_lower < norm.sf(threshold, -0.8 - 0.1, 0.3)


def test_the_stated_rates_count_the_standings_that_the_mail_was_delivered_with():
    def stated(of_ham, of_spam):
        rows = []
        for number in range(200):
            rng, is_spam = random.Random(number), number % 2 == 1
            words = HAM_WORDS * (1 if is_spam else 3) + SPAM_WORDS * (3 if is_spam else 1)
            standing = of_spam if is_spam else of_ham
            status = f"X-Spam-Status: No, score=1.0 standing={standing} model=0123456789ab"
            rows.append((f"{status}\n\n{sentences(words, rng, 2)}".encode(), is_spam, number, ""))
        recipe = Recipe(families=("rocchio",), cost_ratios=(1.0,))
        return train(corpus_of(rows), recipe, Costs(cost_ratio=1), ALONE).model.choose().tag

    plain, known = stated("unknown", "unknown"), stated("correspondent", "listed")
    assert known.threshold == plain.threshold
    assert known.estimate.fp_rate < plain.estimate.fp_rate
    assert known.estimate.fp_rate_upper < plain.estimate.fp_rate_upper
    assert known.estimate.tp_rate > plain.estimate.tp_rate


def test_one_odd_message_does_not_decide_a_small_sites_threshold():
    is_spam = np.arange(120) % 2 == 1
    scores = np.where(is_spam, 0.9, -0.8) + np.random.default_rng(3).normal(0, 0.03, 120)
    usual = threshold_of(comparison_of(is_spam, ONE=scores), 9)
    scores[60] = 0.5
    assert threshold_of(comparison_of(is_spam, ONE=scores), 9) == pytest.approx(usual, abs=0.05)

"""Any family can win, so each must be served just as it was validated."""

import json
import random
from dataclasses import replace
from itertools import pairwise, product

import msgspec
import numpy as np
import pytest

from harness.mail import HAM_WORDS, SPAM_WORDS, sentences, write_folder
from ubefilter.cli.main import main
from ubefilter.config.costs import Costs
from ubefilter.config.limits import Limits
from ubefilter.features.formats import NEWEST
from ubefilter.files import shipped
from ubefilter.learners.ngram_svm import NgramSVM
from ubefilter.model.file import load_model, save_model
from ubefilter.model.model import Variant
from ubefilter.retraining.labelled_mail import LabelledMail
from ubefilter.trainer.comparison import families
from ubefilter.trainer.corpus import read_corpus
from ubefilter.trainer.family import classifier_name
from ubefilter.trainer.recipe import GaSvm, Ngram, Recipe, load_recipe
from ubefilter.trainer.training import train
from ubefilter.trainer.workers import Workers

EXPLAINED_BY = {
    "c45": "path",
    "part": "rule",
    "naive-bayes": "weights",
    "svm": "weights",
    "rocchio": "weights",
    "ga-svm": "weights",
    "ngram": "weights",
}
CODES = dict(zip(EXPLAINED_BY, ["C45", "PA", "NB", "SV", "RO", "GA", "NG"], strict=True))
ONE_PROCESS = Workers(1, quiet=True)
TRAIN, TEST = np.arange(0, 300, 2), np.arange(1, 300, 2)


def recipe_for(*names, kernel="poly"):
    search = GaSvm(terms=12, kernel=kernel, population=4, generations=1)
    return Recipe(families=names, cost_ratios=(0.2, 1.0, 5.0), terms=40, ga_svm=search)


def mixed(number, own, other):
    """Model-written mail that borrows from the other class, so no single word settles it."""
    rng = random.Random(f"{own[0]} {number}")
    words = 5 * own[:12] + other[:12]
    return f"Subject: {rng.choice(words)}\n\n{sentences(words, rng, 2)}\n".encode()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixed")
    write_folder(folder / "ham", (mixed(n, HAM_WORDS, SPAM_WORDS) for n in range(150)))
    write_folder(folder / "spam", (mixed(n, SPAM_WORDS, HAM_WORDS) for n in range(150)))
    return folder


@pytest.fixture(scope="module")
def messages(site):
    return list(LabelledMail([site / "ham"], [site / "spam"]))


@pytest.fixture(scope="module")
def mail(messages):
    return read_corpus(messages, Recipe().features, Limits(), ONE_PROCESS)


@pytest.fixture(scope="module")
def model_of(mail, site):
    """The file of a model for which only this family competed."""

    def trained(name):
        path = site / f"{name}.model"
        if not path.exists():
            save_model(train(mail, recipe_for(name), Costs(cost_ratio=1), ONE_PROCESS).model, path)
        return path

    return trained


@pytest.fixture
def served(messages, model_of, tmp_path):
    """A scorer's scores of the raw test messages, after a trip through a model file."""

    def scores(scorer):
        carrier = load_model(model_of("rocchio"))
        save_model(replace(carrier, scorers=(scorer,)), tmp_path / "trip.model")
        model = load_model(tmp_path / "trip.model")
        return np.array([model.scorers[0].score(model.read(messages[row].raw)) for row in TEST])

    return scores


@pytest.mark.parametrize(
    ("name", "kernel"),
    [
        *product(["c45", "part", "naive-bayes", "svm", "rocchio"], ["poly"]),
        *product(["ga-svm"], ["poly", "rbf", "sigmoid"]),
    ],
)
def test_the_loaded_scorer_decides_as_the_estimator_does(mail, served, name, kernel):
    (family,) = families(recipe_for(name, kernel=kernel))
    fits = list(family.fit(mail.vectors, TRAIN, TEST, family.variants))
    assert {variant for fit in fits for variant in fit.variants} == set(family.variants)
    for fit in fits:
        # For these families, `scores` is the estimator's own decision function.
        scores = served(fit.export())
        assert np.allclose(scores, fit.scores), fit.variants
        assert np.array_equal(scores > 0, fit.scores > 0), fit.variants
    assert np.mean((fits[0].scores > 0) == mail.vectors.is_spam[TEST]) > 0.7


def test_the_loaded_ngram_scorer_decides_as_its_svms_do(mail, served, monkeypatch):
    members, fit_svm = [], NgramSVM.fit
    monkeypatch.setattr(NgramSVM, "fit", lambda *args: members.append(args[0]) or fit_svm(*args))
    no_more = dict.fromkeys(["starter_words", "header_traits", "link_traits", "wording_traits"], 0)
    recipe = msgspec.structs.replace(recipe_for("ngram"), ngram=Ngram(disagreement=100, **no_more))
    (family,) = families(recipe)
    (fit,) = family.fit(mail.vectors, TRAIN, TEST, [Variant("NG", "threshold")])
    shares, scalings = recipe.ngram.blends[0].shares, len(recipe.ngram.scalings)
    cells = [mail.vectors.slots[:, start:end] for start, end in pairwise(NEWEST.bounds)]
    fitted = [(x, share) for x, share in zip(cells, shares, strict=True) if x[TRAIN].nnz]
    views = [view for view in fitted for _ in range(scalings)]
    blended = sum(
        share
        / sum(each for _, each in fitted)
        / scalings
        * svm.explained_**2
        * svm.decision_function(x[TEST])
        for svm, (x, share) in zip(members, views, strict=True)
    )
    assert blended.min() < -0.2 < 0.2 < blended.max()
    # The file keeps weights in 16 bits.
    assert np.allclose(served(fit.export()), blended, atol=0.002)


def test_the_default_blend_is_served_as_it_was_validated(mail, served):
    (family,) = families(recipe_for("ngram"))
    (fit,) = family.fit(mail.vectors, TRAIN, TEST, family.variants)
    assert fit.export().general.any()
    assert np.allclose(served(fit.export()), fit.scores, atol=1e-5)


@pytest.mark.parametrize(("name", "kind"), EXPLAINED_BY.items())
def test_explain_shows_the_path_rule_or_weights(model_of, site, capsys, name, kind):
    command = ["check", "--model", str(model_of(name)), "--explain", str(site / "spam")]
    assert main([*command, "--json"]) == 0
    lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert {line["explanation"]["kind"] for line in lines} == {kind}
    tagged = [line for line in lines if line["action"] == "tag" and line["explanation"]["evidence"]]
    assert len(tagged) > len(lines) / 2
    model, accusers = load_model(model_of(name)), []
    for line in tagged:
        evidence = line["explanation"]["evidence"]
        if kind == "weights":
            accusers.append(max(evidence, key=lambda each: each["weight"])["text"].lower())
            continue
        terms = model.read((site / line["source"]).read_bytes()).terms
        for each in evidence:
            term = each["text"] if each["place"] == "body" else f"{each['place']}:{each['text']}"
            assert each["present"] == (term in terms)
    if kind == "weights":
        assert np.mean([any(word in text for word in SPAM_WORDS) for text in accusers]) > 0.7

    assert main(command) == 0
    text = capsys.readouterr().out
    assert {"path": "the path", "rule": "rule that matched", "weights": "weighed"}[kind] in text
    first = tagged[0]["explanation"]["evidence"][0]
    assert f"{first['place']}: {first['text']}" in text


@pytest.mark.parametrize(("name", "code"), CODES.items())
def test_a_recipe_restricts_the_families(model_of, name, code):
    fits = load_model(model_of(name)).provenance.fits
    assert {variant.learner[: len(code)] for variant, _ in fits} == {code}


def test_by_default_the_papers_13_combinations_run_at_all_41_ratios():
    recipe = Recipe()
    variants = [variant for family in families(recipe) for variant in family.variants]
    papers = [variant for variant in variants if not variant.learner.startswith("NG")]
    names = {
        classifier_name(variant, ratio)
        for variant in papers
        for ratio in ([variant.cost_ratio] if variant.cost_ratio else recipe.cost_ratios)
    }
    assert len(names) == 13 * 41
    assert {"SVWE200", "PAMCi040", "C45WE1000", "ROTHi020", "NBTH001"} <= names


def test_the_shipped_recipe_adds_ga_svm_to_the_default_comparison():
    recipe = load_recipe(shipped("training") / "ga-svm.toml")
    assert recipe == msgspec.structs.replace(Recipe(), families=(*Recipe().families, "ga-svm"))
    assert families(recipe)[-1].variants == [Variant("GA", "threshold")]


def test_a_starter_is_validated_with_the_guard_that_it_is_served_with(messages, served):
    recipe = load_recipe(shipped("training") / "starter.toml")
    vectors = read_corpus(messages, recipe.features, Limits(), ONE_PROCESS).vectors
    (family,) = families(recipe)
    (fit,) = family.fit(vectors, TRAIN, TEST, family.variants)
    assert np.allclose(served(fit.export()), fit.scores, atol=1e-5)
    assert not np.allclose(served(replace(fit.export(), passage=None)), fit.scores, atol=0.01)

"""The guard on what a quick run adds."""

from dataclasses import replace

import numpy as np
import pytest

from harness.mail import ham, spam
from ubefilter.features.document import Document
from ubefilter.features.formats import NEWEST
from ubefilter.features.settings import FeatureSettings
from ubefilter.features.traits.catalogue import TRAITS
from ubefilter.message.mime import Message
from ubefilter.retraining.regression import Regression

POINTS = np.repeat([-10.0, 10.0], 30)


def read(raw):
    return Document(Message(raw), FeatureSettings())


@pytest.fixture(scope="module")
def learnt():
    return [read(kind(number)) for kind in (ham, spam) for number in range(30)]


def fitted(learnt, is_guarded):
    slots = [each.slots for each in learnt]
    weights = np.full(60, 1000.0)
    regression = Regression(slots, weights, NEWEST, header_weights=weights if is_guarded else None)
    return regression.adjustment(POINTS)


def test_under_the_guard_each_learnt_message_still_gets_its_points(learnt):
    adjustment = fitted(learnt, is_guarded=True)
    assert [adjustment.score(each) for each in learnt] == pytest.approx(POINTS, abs=0.2)


def test_the_guard_takes_back_some_of_what_a_good_header_buys_a_spam(learnt):
    mixed = read(ham(99).partition(b"\n\n")[0] + b"\n\n" + spam(99).partition(b"\n\n")[2])
    assert fitted(learnt, True).score(mixed) > fitted(learnt, False).score(mixed) + 1


def test_under_the_guard_the_held_out_points_are_those_of_a_fit_without_the_message(learnt):
    slots, weights = [each.slots for each in learnt], np.full(60, 0.5)
    held_out = Regression(slots, weights, NEWEST, False, weights).held_out(POINTS)
    others = Regression(slots[:-1], weights[:-1], NEWEST, False, weights[:-1]).adjustment(
        POINTS[:-1]
    )
    assert others.score(learnt[-1]) == pytest.approx(held_out[-1], abs=0.2)


def test_a_header_that_the_starter_likes_does_not_excuse_a_body_that_is_spam_alone(learnt):
    plain, message = fitted(learnt, True), read(spam(99))
    guarded = replace(plain, body_bonus=0.0)
    with_header = [points + guarded.score(message, points) for points in (-4.0, -8.0)]
    assert with_header[0] == pytest.approx(with_header[1])
    assert guarded.score(message, 8.0) == plain.score(message)


def test_the_votes_of_traits_may_accuse_a_message_but_not_excuse_it(learnt):
    plain, message = fitted(learnt, True), read(spam(99) + b"\nhttps://bit.ly/3xYzAb\n")
    for vote, added in ((2.0, 2.0), (-2.0, 0.0)):
        votes = tuple(vote * (each.name == "link-shortener") for each in TRAITS)
        score = replace(plain, trait_votes=votes).score(message)
        assert score == pytest.approx(plain.score(message) + added)

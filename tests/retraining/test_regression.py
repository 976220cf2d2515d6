from types import SimpleNamespace

import numpy as np
import pytest

from ubefilter.features.formats import SCHEMAS
from ubefilter.retraining import regression
from ubefilter.retraining.regression import Regression

SIZE = 60
schemas = pytest.mark.parametrize("schema", SCHEMAS.values(), ids=map(str, SCHEMAS))


def messages(schema, seed=0):
    """Some slots are in most of them and others in few. One lacks a view, and one is empty."""
    rng = np.random.default_rng(seed)
    pool = np.unique(rng.integers(0, schema.width, 1500)).astype(np.uint32)
    chances = rng.random(len(pool)) ** 4
    rows = [pool[rng.random(len(pool)) < chances] for _ in range(SIZE)]
    rows[1], rows[2] = rows[1][rows[1] >= schema.bounds[1]], rows[2][:0]
    return rows, rng.normal(0, 8, SIZE)


def gains(adjustment, rows):
    return np.array([adjustment.score(SimpleNamespace(slots=own)) for own in rows])


@schemas
@pytest.mark.parametrize("is_narrow", [False, True])
def test_the_stored_adjustment_gives_each_message_its_points(schema, is_narrow, monkeypatch):
    monkeypatch.setattr(regression, "_COLUMNS_AT_ONCE", 7)
    rows, points = messages(schema)
    points[2] *= not is_narrow  # Only a bias can move the empty message.
    fitted = Regression(rows, np.full(SIZE, 1000.0), schema, is_narrow)
    assert gains(fitted.adjustment(points, start=2.0), rows) == pytest.approx(points + 2, abs=0.1)


@schemas
def test_a_held_out_score_is_that_of_a_fit_without_the_message(schema):
    rows, points = messages(schema)
    weights = np.random.default_rng(1).choice([0.05, 1.0], SIZE)
    held_out = Regression(rows, weights, schema).held_out(points)
    others = Regression(rows[:-1], weights[:-1], schema).adjustment(points[:-1])
    assert gains(others, rows[-1:])[0] == pytest.approx(held_out[-1], abs=0.05)


def test_a_weak_label_gives_way_to_a_strong_one():
    rows = messages(SCHEMAS[2])[0][:1] * 2
    fitted = Regression(rows, np.array([1, 0.05]), SCHEMAS[2])
    assert gains(fitted.adjustment(np.array([10.0, -10.0])), rows)[0] > 8


def test_a_narrow_fit_on_spam_alone_leaves_mail_unlike_it_where_it_was():
    rows = messages(SCHEMAS[2])[0][3:]
    fitted = Regression(rows, np.ones(len(rows)), SCHEMAS[2], is_narrow=True)
    adjustment = fitted.adjustment(np.full(len(rows), 10.0))
    assert abs(gains(adjustment, messages(SCHEMAS[2], seed=1)[0])).max() < 0.5

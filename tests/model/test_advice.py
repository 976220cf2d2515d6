from dataclasses import replace
from types import SimpleNamespace

import pytest

from ubefilter.cli.summary import as_json, describe
from ubefilter.config.costs import Costs
from ubefilter.config.site import Config
from ubefilter.doctor.model import check_model
from ubefilter.features.settings import FeatureSettings
from ubefilter.model.advice import catches_next_to_nothing
from ubefilter.model.choice import Estimate, Vertex
from ubefilter.model.model import Model, Provenance
from ubefilter.roc.hull import Point, convex_hull

SOUND = [(0.0001, 0.05), (0.005, 0.9)]
CONFUSED = [(0.002, 0.05), (0.4, 0.6)]


def model_of(points, spam_rate):
    """Of 9,000 good messages and 1,000 spam. A rate of None is what format 1 files have."""
    hull = [
        Vertex(
            *(corner.classifier, fp, tp, corner.slope_min, corner.slope_max),
            description="a test",
            false_positives=round(fp * 6000),
            true_positives=round(tp * 700),
            estimate=Estimate(fp, fp, fp, tp, tp, tp),
            scorer=0,
            threshold=0,
            scale=1,
        )
        for corner in convex_hull(Point(f"P{tp}", fp, tp) for fp, tp in points)
        for fp, tp in [(corner.fp_rate, corner.tp_rate)]
    ]
    provenance = Provenance(9000, 1000, 6000, 700, 2, "{}", (), "0", period_spam_rate=spam_rate)
    return Model(FeatureSettings(), tuple(hull), (), Costs(), provenance)


@pytest.mark.parametrize(
    ("points", "spam_rate", "costs", "cause", "way_out"),
    [
        (SOUND, 0.5, Costs(cost_ratio=300), "Cost ratio 300", "ratio 9 it would catch 90%"),
        (SOUND, 0.5, Costs(max_fp_rate=0), "limit of 0", "Ask for less"),
        (SOUND, 0.02, Costs(), "only 2.0% of mail", "Set `spam_rate`"),
        (CONFUSED, 0.5, Costs(), "labels are probably mixed", "Look for spam"),
        (CONFUSED, None, Costs(), "further back", "ubefilter retrain"),
    ],
)
def test_a_useless_choice_is_named_with_its_cause_and_the_way_out(
    points, spam_rate, costs, cause, way_out
):
    model = model_of(points, spam_rate)
    choice = model.choose(costs)
    problem = catches_next_to_nothing(model, choice)
    assert cause in problem.text and way_out in problem.remedy
    assert f"WARNING: {problem}" in " ".join(describe(model, choice))
    assert as_json(model, choice)["catches_next_to_nothing"]
    findings = check_model(SimpleNamespace(model=model, choice=choice, config=Config()))
    said = [(each.level, each.remedy) for each in findings if "NOTHING" in each.text]
    assert said == [("warning", problem.remedy)]


def test_a_model_that_works_is_not_called_useless_nor_is_the_starter():
    model = model_of(SOUND, 0.5)
    assert catches_next_to_nothing(model, model.choose()) is None
    starter = model_of(CONFUSED, 0.5)
    starter = replace(starter, provenance=replace(starter.provenance, is_starter=True))
    assert catches_next_to_nothing(starter, starter.choose()) is None


def test_json_gives_the_plain_counts_of_each_vertex():
    counts = [vertex["counts"] for vertex in as_json(model_of(SOUND, 0.5))["hull"]]
    assert counts[2] == {"tp": 630, "fp": 30, "fn": 70, "tn": 5970}

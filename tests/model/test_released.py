"""Files as each format version wrote them. They are never rebuilt: later code must open them."""

import json
from pathlib import Path

import pytest

from ubefilter.model.file import FORMAT_VERSION, load_model

RELEASED = Path(__file__).parent / "released"
MESSAGE = (RELEASED / "model-written.eml").read_bytes()


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_model_of_each_format_scores_as_when_it_was_written(version):
    model = load_model(RELEASED / f"format-{version}.model")
    document = model.read(MESSAGE)
    scores = {scorer.kind: scorer.score(document) for scorer in model.scorers}
    scores["tag"] = model.score(document, model.choose().tag)
    expected = json.loads((RELEASED / f"format-{version}.json").read_text())
    assert scores == pytest.approx(expected, abs=1e-4)

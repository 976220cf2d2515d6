"""The starter's guard against good text around a spam. The mail is model-written."""

import numpy as np
import pytest

from ubefilter.model.file import load_model
from ubefilter.model.locate import starter_path
from ubefilter.model.passage import PassageGuard

HEAD = "From: Mrs Grace <grace7731@gmail.com>\nTo: bob@harlowbright.com\nSubject: Hello\n\n"
SCAM = (
    "Dear friend, I am a widow, and my late husband left the sum of ten million dollars in a bank. "
    "I have chosen you as the beneficiary of this fund. Kindly send your full name, your address "
    "and your bank details urgently, so that my barrister can start the transfer to your account.\n"
)
GOOD = "".join(
    f"On build {n}, I think the patch fixes the test, but the function still returns an error when "
    "the list is empty. I'll look at the source and run it again with the new version. Thanks.\n"
    for n in range(20)
)


@pytest.fixture(scope="module")
def starter():
    return load_model(starter_path())


def score(model, text):
    return model.score(model.read((HEAD + text).encode()), model.choose().tag)


@pytest.mark.parametrize("text", [GOOD + SCAM, SCAM + GOOD, GOOD * 20 + SCAM + GOOD], ids=len)
def test_good_text_around_a_scam_does_not_get_it_past_the_starter(starter, text):
    assert score(starter, GOOD) < 5 <= score(starter, text)


def test_explain_quotes_the_passage_and_its_parts_add_up(starter):
    tag = starter.choose().tag
    padded, plain = (
        starter.explain(starter.read((HEAD + text).encode()), tag) for text in (GOOD + SCAM, GOOD)
    )
    assert "barrister" in padded.passage or "widow" in padded.passage
    assert padded.baseline == pytest.approx(plain.baseline, abs=0.01)


def test_a_link_counts_however_much_text_stands_before_it(starter):
    raw = f"{HEAD}{GOOD * 2}See https://bit.ly/3xYzAb now.\n".encode()
    assert "link-shortener" in starter.read(raw).profile.traits


@pytest.mark.parametrize("seed", range(20))
def test_the_best_passage_is_the_best_of_all_and_a_near_repeat_counts_once(seed):
    rng, guard = np.random.default_rng(seed), PassageGuard(length=8)
    slots = rng.integers(30, size=rng.integers(60), dtype=np.uint32)
    votes = rng.normal(size=30)[slots]
    counted = [vote * (slots[n] not in slots[max(n - 8, 0) : n]) for n, vote in enumerate(votes)]
    sums = [sum(counted[n : n + 8]) for n in range(max(len(slots) - 7, 1))]
    start, found = guard.best(slots, votes)
    assert found.sum() == pytest.approx(max(sums)) == sums[start]

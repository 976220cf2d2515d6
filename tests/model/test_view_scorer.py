"""What padding can do to a score, and whether an explanation accounts for one."""

import random

import pytest

from harness.disguises import DISGUISES
from harness.letter import Letter
from harness.mail import HAM_WORDS, ham, sentences, spam
from harness.released import RELEASED
from harness.sites import Split
from ubefilter.model.explanation import PARTS
from ubefilter.model.file import load_model
from ubefilter.model.locate import starter_path
from ubefilter.model.model import REQUIRED, Scores

GOOD = sentences(HAM_WORDS, random.Random(0), 80).encode()
PADDINGS = {
    "before": lambda body: GOOD + b"\n" + body,
    "after": lambda body: body + GOOD,
    "far behind": lambda body: GOOD * 20 + b"\n" + body,
}


@pytest.fixture(scope="module")
def model(small_model):
    return load_model(small_model)


def padded(message, how):
    head, _, body = message.partition(b"\n\n")
    return head + b"\n\n" + PADDINGS[how](body)


def explained(model, raw, points=0.0):
    document, vertex = model.read(raw), model.choose().tag
    return model.score(document, vertex), model.explain(document, vertex, points)


@pytest.mark.parametrize("how", PADDINGS)
def test_spam_stays_tagged_wherever_good_text_is_put(model, how):
    assert min(explained(model, padded(spam(n), how))[0] for n in range(10)) >= REQUIRED


def test_good_text_between_the_words_of_real_spam_frees_little_of_it(corpus, spamassassin_model):
    """This rests on the headers, which only real mail has."""
    model, site = load_model(spamassassin_model), Split(corpus("spamassassin") / "train")
    good = " ".join(Letter.read(path.read_bytes()).text[:1000] for path in site.ham[:9])[:3000]
    letters = [Letter.read(path.read_bytes()) for path in site.spam[::20]]
    mix, vertex = DISGUISES["visible text, mixed in 30 pieces"], model.choose().tag
    scores = [model.score(model.read(bytes(mix(each, good))), vertex) for each in letters]
    assert sum(score < REQUIRED for score in scores) <= len(scores) / 10


def test_spam_stays_tagged_under_the_header_of_good_mail(model):
    for n in range(10):
        raw = ham(n).partition(b"\n\n")[0] + b"\n\n" + spam(n).partition(b"\n\n")[2]
        assert explained(model, raw)[0] >= REQUIRED


def test_a_trait_that_accuses_is_told_even_where_the_body_overrules_a_good_header(model):
    head = ham(700).partition(b"\n\n")[0].replace(b"From: ", b"From: PayPal <")
    raw = head.replace(b"\n", b">\n", 1) + b"\n\n" + spam(700).partition(b"\n\n")[2]
    found = model.explain(model.read(raw), model.choose().tag)
    assert found.parts["headers"] == 0
    assert any("PayPal" in each.text for each in found.traits)


def test_format_2_finds_the_spam_behind_the_padding():
    model = load_model(RELEASED / "format-2.model")
    passage = explained(model, padded(spam(1), "far behind"))[1].passage
    assert passage[-100:].encode() in b" ".join(spam(1).lower().split())


def test_hidden_text_never_lowers_a_score(model):
    head, _, body = spam(1).partition(b"\n\n")
    plain = head + b"\nContent-Type: text/html\n\n<p>%s</p>" % body
    hidden = plain + b"<p style=display:none>%s</p>" % GOOD
    assert explained(model, hidden)[0] >= explained(model, plain)[0]


def test_the_recorded_reasons_are_those_of_the_explanation(model):
    raw = b"From: DHL <a@parcels24.example>\n" + spam(1).partition(b"\n")[2]
    document, vertex = model.read(raw), model.choose().tag
    reasons, found = Scores(model, document).reasons(vertex), model.explain(document, vertex)
    assert [each.sentence for each in reasons.traits] == [each.text for each in found.traits]
    assert "brand-in-name" in [each.trait for each in reasons.traits]
    assert sum(dict(reasons.parts).values()) == pytest.approx(sum(found.parts.values()))


@pytest.mark.parametrize("which", ["site", "starter", "format 1"])
def test_the_parts_account_for_all_that_differs_between_messages(model, which):
    if which != "site":
        model = load_model(starter_path() if which == "starter" else RELEASED / "format-1.model")
    vertex = model.choose().tag
    scorer = model.scorers[vertex.scorer]
    intercept = scorer.intercept if which == "format 1" else 0
    baseline = REQUIRED + (intercept - vertex.threshold) * vertex.scale
    odd = [
        b"",
        b"Subject: \xe4\xbd\xa0\xe5\xa5\xbd\n\n\x00",
        b"From: a@b.example\n\nhttp://c.example",
    ]
    for raw in [*odd, *map(ham, range(5)), *map(spam, range(5)), padded(spam(1), "before")]:
        score, found = explained(model, raw)
        assert tuple(found.parts) == PARTS
        assert found.baseline + sum(found.parts.values()) == pytest.approx(score)
        assert found.baseline == pytest.approx(baseline, abs=0.01), raw


def test_the_sentence_follows_the_verdict_and_names_the_main_cause(model):
    assert "taken for good mail mainly because" in explained(model, ham(1))[1].sentence
    assert "taken for spam mainly because" in explained(model, spam(1))[1].sentence
    score, found = explained(model, ham(1), points=100)
    assert "spam mainly because it matches a rule of this site for spam." in found.sentence
    assert found.baseline + sum(found.parts.values()) == pytest.approx(score + 100)


def test_a_mime_boundary_is_never_shown_as_evidence(spamassassin_model):
    raw = b"From: a@b.example\nContent-Type: multipart/mixed; boundary=b1_9f3\n\n--b1_9f3\n\nhi\n"
    texts = [each.text for each in explained(load_model(spamassassin_model), raw)[1].evidence]
    assert "multipart/mixed" in texts
    assert not any("b1_9f3" in text for text in texts)

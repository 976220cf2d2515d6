"""The starter's knowledge under a site's model."""

import shutil

import numpy as np
import pytest

from harness.cli import json_lines
from harness.released import RELEASED
from ubefilter.config.limits import Limits
from ubefilter.features.settings import FeatureSettings
from ubefilter.model.file import load_model
from ubefilter.model.locate import starter_path
from ubefilter.model.view_scorer import WORDS, WORDS_SPAN
from ubefilter.retraining.labelled_mail import LabelledMail
from ubefilter.trainer.corpus import read_corpus
from ubefilter.trainer.general import (
    encode_held_out,
    held_out_path,
    load_general_knowledge,
    view_votes,
)
from ubefilter.trainer.workers import Workers

BOUNCE = b"""From: Mail Delivery System <MAILER-DAEMON@mx.example.net>
To: user@example.org
Subject: Undelivered Mail Returned to Sender
Date: Mon, 5 Jan 2026 10:00:00 +0000
Message-Id: <20260105100000.4F2A1C0D3@mx.example.net>
Auto-Submitted: auto-replied

Your message could not be delivered to the recipient. The remote host said: 550 5.1.1 user unknown.
"""


def test_mail_that_the_starter_learnt_is_validated_by_a_copy_that_did_not(
    small_site, tmp_path, monkeypatch
):
    mail = LabelledMail(sorted((small_site / "ham").iterdir())[:4], [])
    vectors = read_corpus(mail, FeatureSettings(), Limits(), Workers(1, quiet=True)).vectors
    starter = shutil.copy(starter_path(), tmp_path / "starter.model")
    held_out_path(starter).write_bytes(encode_held_out(vectors.keys[2:3], np.array([7.0])))
    monkeypatch.setenv("UBEFILTER_STARTER", str(starter))
    general, rows = load_general_knowledge(), np.array([3, 2, 0])
    expected = view_votes(general.scorer, WORDS, vectors.slots[rows][:, WORDS_SPAN])
    expected[1] = 7
    assert general.votes(vectors, rows) == pytest.approx(expected)


@pytest.mark.parametrize("name", ["format-1.model", "format-2.model"])
def test_a_starter_of_an_older_format_gives_no_general_knowledge(monkeypatch, name):
    monkeypatch.setenv("UBEFILTER_STARTER", str(RELEASED / name))
    assert load_general_knowledge() is None


def test_a_site_model_holds_the_starter_so_a_new_release_cannot_change_its_scores(small_model):
    model = load_model(small_model)
    general = model.scorers[model.choose().tag.scorer].general
    assert np.array_equal(general, load_general_knowledge().scorer.weights[WORDS_SPAN])
    scores = [
        json_lines("check", "--model", small_model, "-", stdin=BOUNCE, env=env)[0]["score"]
        for env in ({}, {"UBEFILTER_STARTER": RELEASED / "format-1.model"})
    ]
    assert scores[0] == scores[1] < 5


def test_a_site_model_ranks_mail_unlike_any_that_it_learnt_as_the_starter_does(small_model):
    model, head = load_model(small_model), b"From: Kim <kim@gmail.com>\nSubject: Hello\n\n"
    note, scam = (
        model.score(model.read(head + text), model.choose().tag)
        for text in (
            b"Thanks for the notes from the meeting. I think the patch looks right. See you later.",
            b"Dear friend, my late husband left a fund of ten million dollars. Send your details.",
        )
    )
    assert note < 5
    assert scam > note + 2

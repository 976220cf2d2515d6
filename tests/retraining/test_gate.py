import itertools
import os
import random

import pytest

from harness.mail import ham, spam, write_folder
from harness.retraining import SIZE, Site, campaign, stamped
from ubefilter.retraining import gate
from ubefilter.retraining.labels import read_labels

BOTH_KINDS_OF_RUN = pytest.mark.parametrize("flags", [(), ("--quick",)], ids=["full", "quick"])
BLIND = (
    'families = ["ngram"]\n[ngram]\nheader_traits = 0\nlink_traits = 0\n'
    '[[ngram.blends]]\ncode = "HID"\nhidden = 1\n'
)
LATER = range(SIZE, SIZE + 60)


def refusal(site, *flags):
    before = site.model.id
    result = site.retrain(*flags)
    assert not result["promoted"] and site.model.id == before
    return result["reason"], result["status"]


def foreign(alphabet, is_reply=False):
    """Mail in a made-up language."""
    letters = random.Random(alphabet)
    words = ["".join(letters.choices(alphabet, k=5)) for _ in range(60)]

    def message(number):
        text = " ".join(random.Random(number).choices(words, k=50))
        reply = f"In-Reply-To: <{number}@example.org>\n" if is_reply else ""
        return f"{reply}Content-Type: text/plain; charset=utf-8\n\n{text}\n".encode()

    return message


def test_the_model_learns_all_mail_and_its_twin_is_judged_on_the_newest(site, monkeypatch):
    fitted, refit = [], gate.refit
    monkeypatch.setattr(gate, "refit", lambda *args: fitted.append(args[1]) or refit(*args))
    site.add(map(ham, LATER), map(spam, LATER))
    result = site.retrain()
    assert (result["promoted"], result["reason"]) == (True, "no-worse")
    direct = result["comparisons"][0]
    assert (direct["rival"], direct["ham"], direct["spam"]) == ("the active model", 30, 30)
    assert len(fitted[0].is_spam) == 2 * (SIZE + 30)
    assert site.model.provenance.ham == site.model.provenance.spam == SIZE + 60
    assert len(read_labels(site.versions.path(result["model"]))) == 2 * (SIZE + 60)


@pytest.mark.parametrize(
    ("later", "features"),
    [((), ""), (LATER, ""), ((), "[features]\nstem = true\n")],
    ids=["no new mail", "new mail", "other features"],
)
def test_a_worse_model_is_refused_but_kept_with_its_report(site, later, features, monkeypatch):
    monkeypatch.setattr(gate, "catches_next_to_nothing", lambda *_: None)
    site.add(map(ham, later), map(spam, later))
    site.recipe(BLIND + features)
    assert refusal(site) == ("worse", 0)
    newest = site.versions.ids()[0]
    assert site.versions.report_path(newest).exists()
    assert "not promoted: It is worse" in site.command("models", "show", newest)[1]


def test_a_new_recipe_that_may_be_dearer_by_chance_is_tried_on_older_mail_too(site, monkeypatch):
    evaluate, calls = gate.evaluate_features, itertools.count()

    def with_one_false_positive_by_the_new_model(*args):
        found = evaluate(*args)
        found.scores[:] = 10 * found.is_spam
        found.scores[0] += 100 * (next(calls) % 2 == 0)
        return found

    monkeypatch.setattr(gate, "evaluate_features", with_one_false_positive_by_the_new_model)
    site.add([ham(999)])
    assert site.retrain("--dry-run")["reason"] == "no-worse"
    site.recipe('seed = 1\nfamilies = ["ngram"]\n[validation]\nfolds = 2\n')
    result = site.retrain()
    (contest,) = result["comparisons"]
    assert (result["reason"], contest["ham"], contest["new"]["false_positives"]) == ("worse", 75, 3)


def test_a_first_model_that_is_worse_than_the_starter_is_refused(new_site):
    new_site.recipe(BLIND)
    assert refusal(new_site) == ("worse", 0)


def test_rejecting_is_compared_at_its_own_cost(site):
    site.configure(more="[costs]\ncost_ratio = 5\nreject_cost_ratio = 20\n")
    contests = site.retrain()["comparisons"]
    assert [(each["action"], each["cost_ratio"]) for each in contests] == [
        ("tag", 5),
        ("reject", 20),
    ]


@BOTH_KINDS_OF_RUN
def test_swapped_labels_are_refused(site, flags):
    site.add(map(ham, LATER), map(spam, LATER))
    site.swap()
    assert refusal(site, *flags) == ("swapped-labels", 3)


def test_swapped_labels_are_refused_on_the_first_run(new_site):
    new_site.swap()
    assert refusal(new_site, "--quick") == ("no-site-model", 0)
    assert refusal(new_site) == ("swapped-labels", 3)


def test_a_site_whose_language_the_starter_does_not_know_gets_its_model(tmp_path):
    site = Site(tmp_path).create(foreign("абвгдежз"), foreign("зжедгвба"))
    assert site.retrain()["promoted"]


def test_a_swap_that_nothing_could_show_is_warned_of(tmp_path):
    site = Site(tmp_path).create(foreign("абвгдежз"), foreign("зжедгвба"))
    assert "a swap would go unnoticed" in site.retrain("--dry-run")["stderr"]
    (site.folder / "two").rename(site.folder / "Junk")
    site.configure(spam="Junk")
    assert "a swap would go unnoticed" not in site.retrain("--dry-run")["stderr"]


def test_a_first_correction_does_not_let_swapped_labels_in(new_site):
    new_site.swap()
    new_site.learn("spam", [campaign(1)])
    assert refusal(new_site, "--quick") == ("swapped-labels", 3)


def test_replies_vouch_for_good_mail_that_the_starter_takes_for_spam(tmp_path):
    site = Site(tmp_path).create(lambda n: b"In-Reply-To: <a@example.org>\n" + spam(n), ham)
    assert site.retrain()["promoted"]


def test_in_an_unknown_language_replies_or_folder_names_show_a_swap(tmp_path):
    site = Site(tmp_path / "a").create(foreign("зжедгвба"), foreign("абвгдежз", is_reply=True))
    assert refusal(site) == ("swapped-labels", 3)
    site = Site(tmp_path / "b").create(foreign("зжедгвба"), foreign("абвгдежз"))
    (site.folder / "one").rename(site.folder / "Junk")
    site.configure("Junk", "two")
    assert refusal(site) == ("swapped-labels", 3)


@BOTH_KINDS_OF_RUN
@pytest.mark.parametrize(
    ("label", "message", "numbers"),
    [
        ("spam", ham, range(30)),
        ("ham", spam, range(30)),
        ("spam", ham, LATER),
        ("ham", spam, LATER),
    ],
    ids=["old good mail", "old spam", "new good mail", "new spam"],
)
def test_many_wrong_corrections_are_refused(site, flags, label, message, numbers):
    site.learn(label, map(message, numbers))
    assert refusal(site, *flags) == ("wrong-labels", 3)


def test_good_mail_dumped_in_junk_is_refused_on_the_first_run_and_named(new_site):
    new_site.add(spam=map(ham, range(SIZE, SIZE + 40)))
    result = new_site.retrain()
    assert (result["reason"], result["active"]) == ("wrong-labels", None)
    assert result["explanation"].count("two/later-") == 3


def test_wrong_labels_that_come_a_few_at_a_time_are_stopped_as_they_add_up(site):
    for start in range(SIZE, SIZE + 48, 6):
        site.learn("spam", map(ham, range(start, start + 6)))
        result = site.retrain("--quick")
        assert result["promoted"] or start > SIZE
        if not result["promoted"]:
            break
    assert result["reason"] == "wrong-labels"


def test_many_honest_corrections_of_one_campaign_are_not_poison(site):
    assert not site.flags(campaign(99))
    site.learn("spam", map(campaign, range(40)))
    assert site.retrain("--quick")["promoted"]
    assert site.flags(campaign(99))


def test_max_mislabelled_of_1_turns_the_search_for_wrong_labels_off(site):
    site.learn("spam", map(ham, range(30)))
    site.configure(more="[retraining]\nmax_mislabelled = 1\n")
    assert site.retrain("--quick")["promoted"]


@pytest.mark.parametrize("left", [SIZE, 10])
def test_a_model_is_not_promoted_on_less_than_half_of_the_mail(site, left):
    site.add(map(ham, range(SIZE, 3 * SIZE)))
    assert site.retrain("--quick")["promoted"]
    site.configure(ham=write_folder(site.folder / "few", map(ham, range(left))))
    assert refusal(site) == ("mail-missing", 3)


def test_a_model_that_catches_next_to_nothing_is_named_and_replaces_none_that_works(site):
    site.recipe(BLIND)
    result = site.retrain()
    assert (result["promoted"], result["reason"]) == (False, "worse")
    assert "lets all spam through" in result["stderr"]
    assert site.retrain("--force")["promoted"]
    site.recipe('families = ["ngram"]\n')
    assert site.retrain()["promoted"] and site.flags(spam(999))


def test_a_model_from_a_file_meets_only_mail_that_arrived_after_it(new_site):
    def arriving(message, year):
        received = b"Received: by mx.example.org; Mon, 1 Jun %d 10:00:00 +0000\n" % year
        return [received + message(year * 100 + number) for number in range(40)]

    file = new_site.folder / "trained.model"
    new_site.add(arriving(ham, 2001), arriving(spam, 2001))
    assert new_site.command("train", "--out", file)[0] == 0
    os.utime(file, (1.2e9, 1.2e9))  # In 2008.
    assert new_site.command("models", "activate", file)[0] == 0
    new_site.add(arriving(ham, 2020), arriving(spam, 2020))
    direct, twins = new_site.retrain("--dry-run")["comparisons"]
    assert (direct["rival"], direct["ham"], direct["spam"]) == ("the active model", 20, 20)
    assert twins["rival"] == "a refit of the active model"
    new_site.swap()
    assert refusal(new_site, "--quick") == ("swapped-labels", 3)


@pytest.mark.parametrize("harm", ["swapped", "spam among the good mail"])
def test_a_model_that_wrong_labels_have_harmed_cannot_block_its_repair(site, harm):
    wrong = list(map(spam, range(500, 560)))
    site.swap() if harm == "swapped" else site.add(ham=wrong)
    assert site.retrain("--force")["reason"] == "forced"
    site.configure()
    if harm != "swapped":
        site.learn("spam", wrong)
        # Users open what the harmed model lets through, and leave it.
        passed = [stamped(spam(n), "No") for n in range(600, 630)]
        site.add(passed, map(spam, LATER))
    assert site.retrain()["promoted"]
    assert site.flags(spam(999)) and not site.flags(ham(999))

"""Configuration files as people save and type them."""

from pathlib import Path

import pytest

from ubefilter.config.section import MAX_FILE_BYTES
from ubefilter.config.site import load_config
from ubefilter.errors import UbefilterError
from ubefilter.trainer.recipe import load_recipe

CLEAN = '# site\n[costs]\ncost_ratio = 99\n\n[policy]\nsubject_tag = "[СПАМ]"\n'


@pytest.fixture
def load(tmp_path):
    def loaded(content, reader=load_config):
        path = tmp_path / "site.toml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return reader(path)

    return loaded


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "  \n \t\n"),
        CLEAN.rstrip(),
    ],
)
def test_line_ends_blanks_and_a_byte_order_mark_make_no_difference(load, text):
    config = load(text)
    assert (config.costs.cost_ratio, config.policy.subject_tag) == (99, "[СПАМ]")


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("[costs]\ncost_ration = 9", "Did you mean 'costs.cost_ratio'?"),
        ("[Costs]\ncost_ratio = 9", "Did you mean 'costs'?"),
        ("cost_ratio = 9", "Did you mean 'costs.cost_ratio'?"),
        ('[training]\nstate_dir = "s"', "Did you mean 'state_dir'?"),
        ('[[rules]]\npattern = "a"', "The keys there are name, field, matches, negate,"),
        ('[rules]\nname = "A"', "write [[rules]], with two brackets"),
        ("[costs]\nspam_rate = 45", "For 45%, write 0.45."),
        ("[costs]\ncost_ratio = nan", "must be a number above 0"),
        ('[daemon]\nworkers = "2"', "daemon.workers: expected a whole number, got text in quotes."),
        ("[daemon]\nsocket_mode = 660", "expected text in quotes, got a whole number."),
        ('[training]\nham = "/mail"', "expected a list in [brackets], got text in quotes."),
        ("[limits]\nmime_depth = 0", "limits.mime_depth: expected a whole number >= 1."),
        ('[policy]\non_error = "DEFER"', "'DEFER' is not one of 'accept', 'defer'."),
        (
            '[[policy.recipients]]\nmatch = ["a.example"]\nreject_action = ""',
            "'' is not one of 'quarantine', 'reject', 'tag'.",
        ),
        ("[[policy.recipients]]\ncost_ratio = 9", "the key 'match' is missing."),
        ("[costs]\ncost_ratio =\u00a09", "Retype its no-break space in ASCII."),
        ("[policy]\nsubject_tag = “SPAM”", "Retype its left double quotation mark in ASCII."),
        ("```toml\n[costs]\n```", "The line is '```toml'."),
        ("[costs]\nspam_rate = 0,45", "The line is 'spam_rate = 0,45'."),
        ("[costs]\n[policy]\n[costs]\ncost_ratio = 5", "Move these keys under the first [costs]."),
        ("[costs]\ncost_ratio =", "is not valid TOML"),
        (f"[daemon]\nworkers = {'9' * 5000}", "is not valid TOML"),
        ("a = " + "[" * 5000, "is not valid TOML"),
        ('state_dir = "~no-such-user/state"', "unknown user"),
        ('state_dir = "a\\u0000b"', "state_dir: expected a path in quotes."),
        ("required_score = 4", "costs.cost_ratio"),
        ("[policy]\nrequired_score = 4", "costs.cost_ratio"),
        ("# local.cf\nrequired_score 5.0\n", "costs.cost_ratio"),
        ("Whitelist_From\t*@example.org", "policy.allow_unverified"),
        ('[policy]\nblocklist_from = ["a.example"]', "policy.deny"),
        ("rewrite_header Subject [SPAM]", "policy.subject_tag"),
        ("header LOCAL Subject =~ /a/", "`ubefilter import spamassassin`"),
        ("trusted_networks 192.0.2.", "never copy one into the other"),
        ('trusted_networks = ["192.0.2.0/24"]', "never copy one into the other"),
        (CLEAN.encode("utf-16"), "Save it as UTF-8."),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_mistake_gets_an_error_that_names_the_file_and_the_cause(load, content, said):
    with pytest.raises(UbefilterError, match=r"site\.toml") as error:
        load(content)
    assert said in str(error.value)


def test_a_misspelt_entry_of_a_recipes_list_is_told_the_choices(load):
    with pytest.raises(UbefilterError, match=r"families\[1\]: 'SVM' is not one of .*'svm'"):
        load('families = ["ngram", "SVM"]', load_recipe)


def test_a_file_past_the_size_limit_is_refused(load):
    with pytest.raises(UbefilterError, match="larger than 16 MiB"):
        load("#" * (MAX_FILE_BYTES + 1))


def test_a_relative_path_starts_from_the_files_folder(load, tmp_path):
    config = load('[training]\nham = ["inbox", "/srv/mail"]')
    assert config.training.ham == (tmp_path / "inbox", Path("/srv/mail"))


def test_a_named_file_wins_over_the_environments(tmp_path, monkeypatch):
    for workers in (2, 3):
        (tmp_path / f"{workers}.toml").write_text(f"[daemon]\nworkers = {workers}")
    monkeypatch.setenv("UBEFILTER_CONFIG", str(tmp_path / "2.toml"))
    assert load_config().daemon.workers == 2
    assert load_config(tmp_path / "3.toml").daemon.workers == 3

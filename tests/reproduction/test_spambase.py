import json

import numpy as np
import pytest

from ubefilter.cli.main import main
from ubefilter.config.section import read_toml
from ubefilter.files import shipped
from ubefilter.learners.genetic import Evolution
from ubefilter.reproduction.spambase import draw_training_rows, run_spambase
from ubefilter.reproduction.spambase_corpus import read_spambase
from ubefilter.reproduction.spambase_recipe import SpambaseRecipe

BRIEF = "train_ham = 60\ntrain_spam = 40\n[evolution]\npopulation = 4\ngenerations = 1\n"


@pytest.fixture
def folder(tmp_path):
    spam = np.arange(160) % 2
    counts = np.random.default_rng(0).poisson(1 + spam[:, None], (160, 57))
    np.savetxt(tmp_path / "spambase.data", np.column_stack([counts, spam]), "%d", ",")
    (tmp_path / "brief.toml").write_text(BRIEF)
    return tmp_path


def reproduce(folder, *flags):
    return main(
        ["reproduce", "spambase", str(folder), "--recipe", str(folder / "brief.toml"), *flags]
    )


def test_the_table_stands_beside_the_published_one(folder, capsys):
    assert reproduce(folder) == 0
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert ["published", "GA-SVM", "2.5754", "52", "905", "94.43%", "87.89%"] in lines
    assert ["mean", "SVM", "2.3229", "57"] in [line[:4] for line in lines]


def test_a_short_search_on_the_real_corpus_beats_the_published_accuracy(corpus, tmp_path, capsys):
    recipe = tmp_path / "short.toml"
    recipe.write_text("[evolution]\npopulation = 6\ngenerations = 3\n")
    main(["reproduce", "spambase", str(corpus("spambase")), "--recipe", str(recipe), "--json"])
    plain, searched = json.loads(capsys.readouterr().out)["runs"]
    assert searched["features"] < plain["features"] == 57
    assert searched["test_accuracy"] > 0.8789


def test_the_shipped_recipe_has_the_papers_settings():
    recipe = read_toml(shipped("training") / "spambase.toml", SpambaseRecipe)
    assert recipe.evolution.build() == Evolution(40, 100, 0.5, 0.4, 0.04, 0.06) == Evolution()
    assert (recipe.train_ham, recipe.train_spam) == (2500, 1601)


def test_test_rows_have_no_say_in_the_fit(folder):
    X, spam = read_spambase(folder)
    recipe = read_toml(folder / "brief.toml", SpambaseRecipe)
    spoiled = np.where(draw_training_rows(spam, recipe, 1)[:, None], X, 99)
    *_, clean = run_spambase(X, spam, recipe, 1)
    *_, other = run_spambase(spoiled, spam, recipe, 1)
    assert clean.test_accuracy > other.test_accuracy
    for figure in ("C", "features", "support_vectors", "train_accuracy"):
        assert getattr(clean, figure) == getattr(other, figure)


def test_line_ends_blank_rows_and_a_bom_make_no_difference(folder):
    saved = folder / "saved.csv"
    saved.write_text("\ufeff" + (folder / "spambase.data").read_text().replace("\n", "\r\n\r\n"))
    assert all(map(np.array_equal, read_spambase(saved), read_spambase(folder)))


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("spambase.data", "", "has 0 ham"),
        ("spambase.data", "| names of the attributes\n", "line 1"),
        ("spambase.data", "0," * 57 + "1\n" + "0," * 56 + "1\n", "line 2"),
        ("spambase.data", "nan," * 57 + "1\n", "line 1"),
        ("spambase.data", "0," * 57 + "2\n", "line 1"),
        ("brief.toml", "[evolution]\nmutation = 4", "mutation must be from 0 to 1"),
        ("brief.toml", "[evolution]\ngeneration = 4", "Did you mean 'evolution.generations'"),
        ("brief.toml", "kernel = 'linear'", "kernel"),
        ("brief.toml", "[[search]]\nname = 'SVM'", "a name of its own"),
    ],
)
def test_a_mistake_gets_one_clear_error(folder, capsys, file, text, cause):
    (folder / file).write_text(text)
    assert reproduce(folder) == 1
    assert cause in capsys.readouterr().err

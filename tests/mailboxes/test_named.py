import pytest

from harness.mailboxes import maildir, note
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes.named import LabelledPaths
from ubefilter.mailboxes.tally import Tally

FOLDERS = ["bob", "bob/.Lists", "bob/.Lists.python", "bob/.Listsale", "bob.smith", "ann/Lists"]


@pytest.mark.parametrize(
    ("pattern", "excluded"),
    [
        ("lists", [1, 2, 5]),
        (".Lists", [1, 2]),
        ("List*", [1, 2, 3, 5]),
        ("bob", [0, 1, 2, 3]),
        ("bob/Lists/", [1, 2]),
        ("*/ann/*", [5]),
        ("{root}/bob.smith", [4]),
        ("/bob", []),
    ],
)
def test_exclude_matches_whole_names_and_what_lies_below_them(tmp_path, pattern, excluded):
    for n, name in enumerate(FOLDERS):
        maildir(tmp_path / name, [note(n)])
    paths = LabelledPaths([tmp_path / "*"], [], exclude=[pattern.format(root=tmp_path)])
    read = {each.raw for named in paths.paths(False) for each in paths.read(named, Tally())}
    assert [n for n in range(len(FOLDERS)) if note(n) not in read] == excluded


@pytest.mark.parametrize(
    ("ham", "spam", "meant"),
    [
        ("*/Maildir", None, "*/*/Maildir"),
        ("*/*/maildir", None, "*/*/Maildir"),
        (None, "*/*/Maildir/.Junk", "*/*/Maildir/.Spam"),
        (None, "a.org/ann/Maildir/Junk", "a.org/ann/Maildir/.Spam"),
    ],
)
def test_a_pattern_that_matches_nothing_suggests_the_layout_that_is_there(
    tmp_path, ham, spam, meant
):
    for user in ("a.org/ann", "a.org/bob", "b.org/cy"):
        maildir(maildir(tmp_path / user / "Maildir", []) / ".Spam", [])
    named = ([tmp_path / each] if each else [] for each in (ham, spam))
    with pytest.raises(UbefilterError) as error:
        LabelledPaths(*named, await_junk=True)
    assert str(error.value).endswith(f'Did you mean "{tmp_path / meant}"?')


def test_the_suggestion_is_for_all_users_though_only_namesakes_have_junk_yet(tmp_path):
    for user in ("a.org/ann", "b.org/ann"):
        maildir(tmp_path / user / "Maildir/.Junk", [])
    with pytest.raises(UbefilterError) as error:
        LabelledPaths([], [tmp_path / "*/Maildir/.Junk"])
    assert str(error.value).endswith(f'Did you mean "{tmp_path}/*/*/Maildir/.Junk"?')


def test_retraining_may_wait_for_the_first_junk_folder_but_not_for_a_mistyped_path(tmp_path):
    maildir(tmp_path / "ann/Maildir", [])
    (tmp_path / "ann/junk").mkdir()
    assert LabelledPaths([], [tmp_path / "*/Maildir/.Junk"], await_junk=True).notes
    for mistyped in ("*/Mialdir/.Junk", "*/Maildir/.Jnuk"):
        with pytest.raises(UbefilterError, match="No such file"):
            LabelledPaths([], [tmp_path / mistyped], await_junk=True)

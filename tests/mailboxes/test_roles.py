import tomllib
import unicodedata
from pathlib import Path

import pytest

from ubefilter.config.site import Config
from ubefilter.config.training import TrainingSettings
from ubefilter.errors import UbefilterError
from ubefilter.mailboxes import roles
from ubefilter.mailboxes.roles import SPECIAL_USE, FolderNames, Role, folder_names


@pytest.mark.parametrize(
    ("name", "role"),
    [
        (".Lev&AOk-lszem&AOk-t", Role.JUNK),
        (".INBOX.Roskaposti", Role.JUNK),
        ("İSTENMEYEN", Role.JUNK),
        ("정크 메일.mbox", Role.JUNK),
        (unicodedata.normalize("NFD", "Uønsket e-mail"), Role.JUNK),
        (".Elementy usuni&ARk-te.2025", Role.TRASH),
        ("削除済みアイテム", Role.TRASH),
        ("Odeslaná pošta", Role.SENT),
    ],
)
def test_special_folders_are_known_in_many_languages(name, role):
    assert FolderNames().roles(name) == {role}


def test_no_common_name_has_two_roles():
    table = tomllib.loads(Path(roles.__file__).with_name("folder_names.toml").read_text())
    for role, languages in table.items():
        for name in ", ".join(languages.values()).split(", "):
            assert FolderNames().roles(f".{name}") == {role}, name


def test_a_site_adds_names_by_key_and_by_dovecots_marks(tmp_path):
    (tmp_path / SPECIAL_USE).write_text('{"Trash": ["INBOX/Gone"], "Junk": ["R&D leftovers"]}')
    training = TrainingSettings(junk_folders=("Müll", "Bin", ""))
    names = folder_names(Config(state_dir=tmp_path, training=training))
    for name in (".M&APw-ll", "MÜLL.mbox", ".R&-D Leftovers", "Bin", ".Spam"):
        assert names.roles(name) == {Role.JUNK}, name
    assert names.roles(".Gone.Old") == {Role.TRASH}
    assert names.roles(".INBOX.Work") == set()


def test_a_damaged_record_of_dovecots_marks_is_an_error_that_names_the_way_out(tmp_path):
    (tmp_path / SPECIAL_USE).write_text("[")
    with pytest.raises(UbefilterError, match="run `ubefilter dovecot`"):
        folder_names(Config(state_dir=tmp_path))

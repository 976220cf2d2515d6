import pytest

from ubefilter.errors import UbefilterError
from ubefilter.reproduction.lingspam_corpus import LingSpamMessage, read_lingspam


@pytest.fixture
def published(tmp_path):
    for part in range(1, 11):
        folder = tmp_path / "lingspam_public" / "lemm_stop" / f"part{part}"
        folder.mkdir(parents=True)
        (folder / "3-1msg1.txt").write_bytes(b"Subject: syntax\r\n\r\ncaf\xe9\r\n")
        (folder / "spmsga1.txt").write_bytes(b"Subject: money\n\nfree\n")
        (folder / "._spmsga1.txt").write_bytes(b"left by an archiver")
    return tmp_path


@pytest.mark.parametrize("named", ["", "lingspam_public", "lingspam_public/lemm_stop"])
def test_each_message_comes_with_its_label_and_part(published, named):
    messages = read_lingspam(published / named)
    assert len(messages) == 20
    assert messages[0] == LingSpamMessage("Subject: syntax\n\ncafé\n", False, 1)
    assert messages[-1] == LingSpamMessage("Subject: money\n\nfree\n", True, 10)


@pytest.mark.parametrize(
    ("named", "cause"),
    [
        ("nowhere", "does not exist"),
        ("lingspam_public/lemm_stop/part1", "holds neither"),
        ("lingspam_public/lemm_stop/part1/spmsga1.txt", "Unpack"),
    ],
)
def test_a_wrong_path_is_explained(published, named, cause):
    with pytest.raises(UbefilterError, match=cause):
        read_lingspam(published / named)


def test_a_missing_part_is_named(published):
    (published / "lingspam_public/lemm_stop/part7").rename(published / "elsewhere")
    with pytest.raises(UbefilterError, match="part7"):
        read_lingspam(published)

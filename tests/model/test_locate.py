from ubefilter.config.site import Config
from ubefilter.model.locate import model_path, starter_path


def test_the_configured_model_comes_before_the_active_one_and_that_before_the_starter(tmp_path):
    assert model_path(Config(state_dir=tmp_path / "missing")) == starter_path()
    (tmp_path / "active.model").touch()
    assert model_path(Config(state_dir=tmp_path)) == tmp_path / "active.model"
    assert model_path(Config(state_dir=tmp_path, model=tmp_path / "own")) == tmp_path / "own"


def test_a_dangling_active_link_is_not_quietly_replaced_by_the_starter(tmp_path):
    (tmp_path / "active.model").symlink_to("gone")
    assert model_path(Config(state_dir=tmp_path)) == tmp_path / "active.model"

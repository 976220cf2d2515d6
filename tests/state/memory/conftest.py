import pytest

from tests.support.memory import Spool


@pytest.fixture
def spool(tmp_path):
    return Spool(tmp_path)

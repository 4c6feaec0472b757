import pytest

from tests.testbed.helm import Helm


@pytest.fixture
def helm(tmp_path):
    return Helm(tmp_path)

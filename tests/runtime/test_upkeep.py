import shutil
from types import SimpleNamespace

import pytest

from controller.model.settings import Settings
from controller.runtime.upkeep import size_limit
from store.writer import LogWriter


@pytest.mark.parametrize(
    ("wanted", "volume", "limit"), [(4000, 10_000, 4000), (4000, 1000, 800), (0, 1000, 0)]
)
def test_the_log_leaves_a_fifth_of_its_volume_free(monkeypatch, wanted, volume, limit):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=volume, free=1))
    settings = Settings().model_copy(update={"store_max_size": wanted})
    assert size_limit(LogWriter("capstan.db"), settings) == limit

import json
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from controller.model.settings import Settings
from controller.runtime.maintenance import size_limit
from store.reserve import NAME
from store.writer import LogWriter
from tests.testbed.volume import Volume


@pytest.mark.parametrize(
    ("wanted", "volume", "limit"), [(4000, 10_000, 4000), (4000, 1000, 800), (0, 1000, 800)]
)
def test_the_log_leaves_a_fifth_of_its_volume_free(monkeypatch, wanted, volume, limit):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(total=volume, free=1))
    settings = Settings().model_copy(update={"store_max_size": wanted})
    assert size_limit(LogWriter("capstan.db"), settings) == limit


@pytest.mark.parametrize("restart", [False, True], ids=["running", "restarted"])
async def test_a_log_whose_volume_others_fill_makes_room_and_goes_on(tmp_path, restart):
    async with Volume(tmp_path / "volume") as volume:
        command = [*volume.launcher, sys.executable, "-m", "tests.runtime.crowded"]
        done = subprocess.run(  # noqa: ASYNC221
            [*command, volume.mount_point, str(int(restart))], capture_output=True, text=True
        )

    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert result["failed_appends"] == 0 and result["dropped"]
    assert NAME in result["files"]

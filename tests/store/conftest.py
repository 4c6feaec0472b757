import asyncio
import shutil

import pytest

from store.postings import SEGMENT_EVENTS
from tests.store.logs import make_log


@pytest.fixture
def path(tmp_path):
    return tmp_path / "capstan.db"


@pytest.fixture
async def small_log(path):
    """100 events, with checkpoints at 40 and 80."""
    return await make_log(path, 100, checkpoint_every=40)


@pytest.fixture(scope="session")
def shared_large_log(tmp_path_factory):
    """Two sealed segments and an open one, with a checkpoint every 2,000 events. Read only."""
    path = tmp_path_factory.mktemp("store") / "large.db"
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(make_log(path, 2 * SEGMENT_EVENTS + 1140, checkpoint_every=2000))


@pytest.fixture
def large_log(shared_large_log, path):
    return shutil.copy(shared_large_log, path)

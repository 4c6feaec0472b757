"""Every test in this folder runs on SQLite and on a real PostgreSQL server."""

import asyncio

import pytest

from store.postings import SEGMENT_EVENTS
from tests.store.contract.places import InDatabase, InFolder

LARGE = 2 * SEGMENT_EVENTS + 1140


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_place(request, tmp_path_factory):
    if request.param == "sqlite":
        return lambda: InFolder(tmp_path_factory.mktemp("logs"))
    url = request.getfixturevalue("postgres_server").new_database()
    return lambda: InDatabase(url)


@pytest.fixture
def place(new_place):
    return new_place()


@pytest.fixture
async def small_log(place):
    """100 events, with checkpoints at 40 and 80."""
    return await place.filled(100, checkpoint_every=40)


@pytest.fixture
async def large_log(place):
    """Two sealed segments and an open one, with a checkpoint every 2,000 events."""
    return await place.filled(LARGE, checkpoint_every=2000)


@pytest.fixture(scope="session")
def shared_large_log(new_place):
    """The same, for tests that only read."""
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(new_place().filled(LARGE, checkpoint_every=2000))

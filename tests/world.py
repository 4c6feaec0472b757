"""The embedded cluster and the real controller in it, for tests marked `virtual_time`."""

import logging
from datetime import timedelta

import pytest

from tests.audit.replaying import check_replays
from tests.seeded.checker.checker import Checker
from tests.simulator.autoscaler import Autoscaler
from tests.simulator.embedded import embedded_cluster


@pytest.fixture
async def world():
    async with embedded_cluster() as cluster:
        yield cluster


@pytest.fixture
def log_check():
    """A folder whose tests write to the log by hand overrides this."""
    return check_replays


@pytest.fixture
def no_own_errors(caplog):
    """Capstan survives an error of its own, so a test would not notice it otherwise."""
    yield
    errors = [r for r in caplog.get_records("call") if r.levelno >= logging.ERROR and r.exc_info]
    assert not errors, caplog.handler.format(errors[0])


@pytest.fixture
async def autoscaler(world, tmp_path, log_check, no_own_errors):
    """Not started yet. Whatever the test does, every write must be safe and the log must replay."""
    process = Autoscaler(world, tmp_path / "capstan.db")
    checker = Checker(world)
    checker.follow(process)
    yield process
    await process.kill()
    assert not checker.unsafe(), "\n".join(map(str, checker.unsafe()))
    if process.entries and process.store.exists():
        log_check(process.store)


def minutes(count):
    return timedelta(minutes=count)


def name_of(group_key):
    return group_key.rpartition("/")[2]


async def sizes(world):
    return {group: await world.replicas(group) for group in world.groups}

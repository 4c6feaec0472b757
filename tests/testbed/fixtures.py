"""Fixtures on the real control plane. A test that uses one is marked `testbed`."""

import asyncio
from contextlib import closing

import pytest

from tests.testbed.control_plane import ControlPlane


def pytest_itemcollected(item):
    if "shared_control_plane" in item.fixturenames:
        item.add_marker("testbed")


@pytest.fixture(scope="session")
def shared_control_plane(tmp_path_factory):
    plane = ControlPlane(tmp_path_factory.mktemp("control-plane"))
    with closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(plane.start())
    yield plane
    plane.stop()


@pytest.fixture
async def control_plane(shared_control_plane):
    """The session's control plane, emptied after each test."""
    yield shared_control_plane
    await shared_control_plane.reset()


@pytest.fixture
async def real_api(control_plane):
    async with control_plane.connect() as api:
        yield api

"""Fixtures on the real control plane. A test that uses one is marked `testbed`."""

import asyncio
from contextlib import closing

import pytest

from tests.testbed.capstan import Capstan
from tests.testbed.cluster import running_cluster
from tests.testbed.control_plane import ControlPlane
from tests.testbed.definitions import definitions
from tests.testbed.real_cluster_api import real_cluster_api_from_environment


def pytest_itemcollected(item):
    if {"shared_control_plane", "workload_plane"} & set(item.fixturenames):
        item.add_marker("testbed")


@pytest.fixture(scope="session")
def real_cluster_api(tmp_path_factory):
    """Cluster API's own manager if the environment names one, or else None."""
    return real_cluster_api_from_environment(tmp_path_factory.mktemp("cluster-api"))


@pytest.fixture(scope="session")
def shared_control_plane(tmp_path_factory, real_cluster_api):
    plane = ControlPlane(
        tmp_path_factory.mktemp("control-plane"),
        definitions=real_cluster_api.definitions() if real_cluster_api else definitions(),
    )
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


@pytest.fixture
async def real_cluster(control_plane, real_cluster_api):
    async with running_cluster(control_plane, control_plane, real_cluster_api) as scenario:
        yield scenario


@pytest.fixture
async def workload_plane(tmp_path):
    """A second control plane, which knows nothing of Cluster API."""
    async with ControlPlane(tmp_path / "workload-plane") as plane:
        yield plane


@pytest.fixture
async def split_cluster(control_plane, workload_plane, real_cluster_api):
    async with running_cluster(control_plane, workload_plane, real_cluster_api) as scenario:
        yield scenario


@pytest.fixture
def capstan(control_plane, tmp_path):
    """Its processes are killed before the control plane is emptied."""
    command = Capstan(tmp_path)
    yield command
    command.stop()

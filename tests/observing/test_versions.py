import pytest

from controller.observing.versions import version_warnings
from controller.simulation.kinds import CLUSTER_API, DRAIN_RULES
from controller.simulation.virtual_time import VirtualClock
from tests.simulator.server import ApiServer

pytestmark = pytest.mark.virtual_time


@pytest.fixture
def server():
    return ApiServer(VirtualClock())


async def warnings_of(server, kubernetes="v1.34.0"):
    api = server.client("capstan")
    api.kubernetes_version = kubernetes
    return await version_warnings(api, api, CLUSTER_API)


@pytest.mark.parametrize("version", ["v1.31.0", "v1.33.5-eks-113cf36", "v1.36.2+k3s1"])
async def test_a_supported_version_passes_in_silence(server, version):
    assert await warnings_of(server, version) == []


@pytest.mark.parametrize(
    ("version", "words"),
    [
        ("v1.30.14", "Kubernetes 1.30, and Capstan supports 1.31 to 1.36. Each look"),
        ("v1.4.0", "Upgrade the cluster"),
        ("v1.37.0-rc.1", "Upgrade Capstan"),
        ("\x1b[2J", "does not tell its version"),
    ],
)
async def test_another_version_of_kubernetes_is_named(server, version, words):
    [warning] = await warnings_of(server, version)
    assert words in warning
    assert warning.isprintable()


async def test_cluster_api_without_drain_rules_is_older_than_1_9(server):
    server.serve(DRAIN_RULES, ())
    [warning] = await warnings_of(server)
    assert "older than 1.9" in warning


async def test_a_start_on_an_old_cluster_warns_once_and_scales(world, replica, caplog):
    replica.api.kubernetes_version = "v1.29.0"
    replica.api.refuse(503, verb="version", times=1)
    await world.add_group("a")
    await replica.start()
    await world.add_workload("web")
    await world.until_running("web", 1)
    assert caplog.text.count("runs Kubernetes 1.29") == 1

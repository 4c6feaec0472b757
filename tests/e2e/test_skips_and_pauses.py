"""Skipped drains, paused rollouts and pools, with Cluster API's real manager."""

import os

import pytest

from controller.simulation.documents import dig, name_of
from controller.simulation.kinds import CONTROL_PLANES, MACHINES
from tests.e2e.test_scale_down import GONE, HASTE, occupy, until_clean
from tests.e2e.test_scale_up import run, until_running
from tests.simulation.removal_situations import GROUP
from tests.simulator.cluster_api.names import SKIP_DRAIN

__all__ = ["run"]

pytestmark = pytest.mark.skipif(
    not os.environ.get("CAPSTAN_TEST_CLUSTER_API_MANAGER"),
    reason="the embedded world runs these on our model; set CAPSTAN_TEST_CLUSTER_API_MANAGER",
)


@pytest.mark.parametrize("cause", ["annotation", "no-control-plane"])
async def test_a_node_that_cluster_api_would_not_drain_is_drained(real_cluster, run, cause):
    busy, idle = await real_cluster.add_group(GROUP, replicas=2, minimum=1)
    await occupy(real_cluster, [busy])
    await real_cluster.add_workload("small", on=[idle])
    if cause == "annotation":
        await real_cluster.annotate(MACHINES, idle, SKIP_DRAIN, "")
    else:
        status = {"externalManagedControlPlane": False}
        await real_cluster.patch(CONTROL_PLANES, real_cluster.cluster, status=status)
    # The hook holds the Machine past the point where Cluster API would have drained.
    await real_cluster.hook(idle, "pre-terminate")
    process = run(*HASTE)
    await process.until_output("it waits for the hook")

    machine = await real_cluster.get(MACHINES, idle)
    assert not dig(machine, "status.deletion.nodeDrainStartTime")
    assert idle not in [dig(pod, "spec.nodeName") for pod in await real_cluster.pods("small")]
    await real_cluster.hook(idle, "pre-terminate", held=False)
    await process.until_output(GONE)
    await until_running(process, real_cluster, "small")


async def test_a_paused_rollout_grows_and_shrinks_exactly(real_cluster, run):
    [first] = await real_cluster.add_group(GROUP, replicas=1)
    await real_cluster.add_workload("web", on=[first], cpu="3")
    await real_cluster.pause(GROUP, "spec")
    process = run(*HASTE, "--scale-down-delay-after-add=1s")
    await real_cluster.scale_workload("web", 3)
    await until_running(process, real_cluster, "web", 3)

    async def shrink_to(size):
        async def has_shrunk():
            return len(await real_cluster.machines(GROUP)) == size

        await real_cluster.scale_workload("web", size)
        await process.until(has_shrunk)
        await until_clean(process, real_cluster)
        occupied = {dig(pod, "spec.nodeName") for pod in await real_cluster.pods("web")}
        assert set(map(name_of, await real_cluster.machines(GROUP))) == occupied
        assert await real_cluster.replicas(GROUP) == size

    await shrink_to(2)
    await real_cluster.start_rollout(GROUP)
    await shrink_to(1)


async def test_a_pool_loses_the_machine_that_we_mark(real_cluster, run):
    oldest, _ = await real_cluster.add_group(GROUP, kind="MachinePool", replicas=2)
    await occupy(real_cluster, [oldest])
    process = run(*HASTE)
    await process.until_output(GONE)
    await until_clean(process, real_cluster)

    assert await real_cluster.machine_names(GROUP) == [oldest]
    assert await real_cluster.replicas(GROUP) == 1

"""A Cluster that Cluster API's real topology controller builds from a ClusterClass."""

import pytest

from controller.simulation import kinds, names
from controller.simulation.documents import dig
from controller.simulation.reconciling import running
from tests.e2e.test_scale_down import GONE, HASTE, occupy, until_clean
from tests.e2e.test_scale_up import assert_replays, run, until_running
from tests.simulation.removal_situations import GROUP, SITUATIONS, Outcome, prepare
from tests.testbed.cluster import running_cluster
from tests.testbed.cluster_class import BootstrapProvider, ClassScenario

__all__ = ["run"]


@pytest.fixture
async def cluster(control_plane, real_cluster_api):
    if not real_cluster_api or real_cluster_api.version != "v1beta2":
        pytest.skip("This takes Cluster API's own manager, 1.11 or later: see docs/testing.md.")
    planes = control_plane, control_plane
    async with (
        running_cluster(*planes, real_cluster_api, ClassScenario) as scenario,
        running(BootstrapProvider(scenario.management)),
    ):
        yield scenario


async def test_a_group_of_the_topology_grows_from_zero_and_shrinks_again(cluster, capstan, run):
    await cluster.add_group(GROUP)
    process = run(*HASTE, "--scale-down-delay-after-add=1s")
    await cluster.add_workload("web", replicas=2, cpu="3")
    await until_running(process, cluster, "web", 2)
    await cluster.reapply(GROUP)
    assert await cluster.replicas(GROUP) == 2

    await cluster.scale_workload("web", 1)
    await process.until_output(GONE)
    await until_clean(process, cluster)
    await cluster.reapply(GROUP)
    (pod,) = await cluster.running_pods("web")
    assert await cluster.machine_names(GROUP) == [pod["spec"]["nodeName"]]
    assert await cluster.replicas(GROUP) == 1
    await assert_replays(capstan)


@pytest.mark.parametrize("situation", ["on-delete-new", "stuck-rollout-old"])
async def test_exactly_the_idle_node_leaves_during_a_rollout_of_the_class(cluster, run, situation):
    trial = await prepare(cluster, SITUATIONS[situation])
    await occupy(cluster, [n for n in await cluster.node_names(GROUP) if n != trial.victim])
    process = run(*HASTE)
    await process.until_output(GONE)
    await until_clean(process, cluster)
    await cluster.reapply(GROUP)
    assert (await trial.outcome(), await cluster.replicas(GROUP)) == (Outcome(), 3)


async def test_replicas_that_the_topology_sets_are_left_alone(cluster, run):
    await cluster.add_group(GROUP, minimum=None, maximum=None)
    await cluster.change_entry(GROUP, replicas=0)
    # The webhook refuses bounds beside replicas in the topology, but not on the group itself.
    await cluster.annotate(kinds.MACHINE_DEPLOYMENTS, GROUP, names.MAX_SIZE, "5")
    before = await cluster.group(GROUP)
    await cluster.add_workload("web", cpu="3")
    process = run()
    await process.until_output(f"sets replicas for MachineDeployment/{GROUP} in spec.topology")

    after = await cluster.group(GROUP)
    assert dig(after, "metadata.generation") == dig(before, "metadata.generation")
    assert after["spec"]["replicas"] == 0

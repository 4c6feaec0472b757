"""Which groups are ours, and of what kinds they can be."""

import pytest

from controller.model.events.promises import PromiseBroken
from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation.provider import BootFault
from tests.planning.scale_up.outcomes import assessment
from tests.simulator.autoscaler import Autoscaler
from tests.simulator.embedded import embedded_cluster
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time


async def test_only_the_cluster_whose_nodes_we_see_is_scaled(world, autoscaler):
    async with world.neighbour("other") as other:
        await world.add_group("ours", replicas=1)
        await other.add_group("theirs", replicas=3, node_cpu="3", node_memory="1Gi")
        await world.add_workload("web", replicas=2, cpu="3")
        await autoscaler.start(scale_down_enabled=True)
        await autoscaler.run_for(minutes(60))

        assert (await world.replicas("ours"), await other.replicas("theirs")) == (2, 3)
        assert assessment(autoscaler, "theirs").blocker.code == "OtherCluster"


@pytest.mark.parametrize("our_replicas", [0, 1])
@pytest.mark.parametrize("their_replicas", [0, 3])
async def test_a_filter_for_another_cluster_than_the_kubeconfig_s(
    world, autoscaler, our_replicas, their_replicas
):
    async with world.neighbour("other") as other:
        await world.add_group("ours", replicas=our_replicas)
        await other.add_group("theirs", replicas=their_replicas)
        await world.add_workload("web", replicas=2, cpu="3")
        await autoscaler.start(
            node_group_auto_discovery=("clusterapi:clusterName=other",), scale_down_enabled=True
        )
        await autoscaler.run_for(minutes(60))

        # With no Machine on either side, nothing contradicts the filter until a node is missed.
        blind = not our_replicas and not their_replicas
        assert len(autoscaler.events(ScaleUpDecided)) == blind
        assert await world.replicas("ours") == our_replicas
        assert await other.replicas("theirs") == (2 if blind else their_replicas)
        assert assessment(autoscaler, "theirs").blocker.code in ("OtherCluster", "ClusterMismatch")


async def test_of_two_clusters_without_machines_neither_grows(world, autoscaler):
    async with world.neighbour("other") as other:
        await world.add_group("ours")
        await other.add_group("theirs")
        await world.add_workload("web")
        await autoscaler.start()
        await autoscaler.settle()
        assert assessment(autoscaler, "ours").blocker.code == "ClusterUnproven"

        await autoscaler.restart(node_group_auto_discovery=("clusterapi:clusterName=demo",))
        await world.until_running("web", 1)
        assert await other.replicas("theirs") == 0


async def test_a_malformed_bound_disables_only_its_group(world, autoscaler):
    await world.add_group("bad", maximum="ten")
    await world.add_group("good", node_cpu="5")
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1)

    assert await sizes(world) == {"bad": 0, "good": 1}
    assert "ten" in assessment(autoscaler, "bad").blocker.explain()


@pytest.mark.parametrize("version", ["v1beta2", "v1beta1"])
@pytest.mark.parametrize(
    "design",
    [
        {"kind": "MachineDeployment"},
        {"kind": "MachineSet"},
        {"kind": "MachinePool"},
        {"kind": "MachinePool", "pool_has_machines": False},
    ],
)
async def test_every_kind_of_group_grows_once_across_two_servers(tmp_path, design, version):
    async with embedded_cluster(separate_servers=True) as world:
        await world.add_group("a", boot_taints=["node.cilium.io/agent-not-ready"], **design)
        await world.add_workload("web", replicas=2, cpu="3")
        autoscaler = Autoscaler(world, tmp_path / "capstan.db")
        await autoscaler.start(capi_version=version)
        await world.until_running("web", 2)
        await autoscaler.settle()
        await autoscaler.kill()

        assert await world.replicas("a") == 2
        assert not autoscaler.state.ledger.growth.of(f"{design['kind']}/default/a").promises


async def test_a_cluster_without_any_node_takes_a_failed_scale_up_back(world, autoscaler):
    await world.add_group("a", fault=BootFault.NEVER_BOOTS)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.until(PromiseBroken)

    await world.until(lambda: world.machines("a"), equals=[], within=minutes(2))
    assert await world.replicas("a") == 0

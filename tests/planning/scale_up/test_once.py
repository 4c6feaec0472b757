"""Demand is met once, whatever happens between the decision and the node."""

import asyncio

import pytest

from controller.kube.resources import DEPLOYMENTS, PODS
from controller.model.events.promises import CapacityAdopted, NodeArrived
from controller.model.events.scale_up import DuplicateSuppressed, ReplicasWritten, ScaleUpDecided
from controller.model.facts.pods import Pod
from tests.simulator.pods import DetailedPodDesign
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time


@pytest.fixture
async def one_pending_pod(world):
    await world.add_group("a", maximum=5)
    await world.add_workload("web", cpu="3")


async def assert_one_node_runs_the_pod(world, autoscaler):
    await world.until_running("web", 1)
    await autoscaler.settle()
    assert await world.replicas("a") == 1
    assert len(autoscaler.events(ScaleUpDecided)) == 1


async def test_a_scale_up_names_the_observations_it_answers(world, autoscaler, one_pending_pod):
    await autoscaler.start()
    await assert_one_node_runs_the_pod(world, autoscaler)

    [named] = autoscaler.events(ScaleUpDecided)[0].pods
    observed = autoscaler.entries[named.observed - 1].event
    assert isinstance(observed, Pod)
    assert (observed.key, named.workload) == (named.key, "deployment/default/web")
    assert observed.unschedulable is not None
    assert [arrival.node for arrival in autoscaler.events(NodeArrived)] == await world.node_names()


async def test_our_write_counts_before_the_watch_shows_it(world, autoscaler, one_pending_pod):
    for kind in ("MachineDeployment", "MachineSet", "Machine"):
        autoscaler.management.lag(kind, 25)
    await autoscaler.start()
    await assert_one_node_runs_the_pod(world, autoscaler)
    assert not autoscaler.events(CapacityAdopted)


async def test_a_second_pod_adds_to_a_write_that_the_watch_has_not_shown(
    world, autoscaler, one_pending_pod
):
    autoscaler.management.lag("MachineDeployment", 25)
    await autoscaler.start()
    await autoscaler.until(ReplicasWritten)
    await world.scale_workload("web", 2)

    await world.until(lambda: world.replicas("a"), equals=2, within=5)
    await autoscaler.settle()
    assert await world.replicas("a") == 2


async def test_a_write_whose_reply_is_lost_is_not_repeated(world, autoscaler, one_pending_pod):
    autoscaler.management.lose_reply(kind="MachineDeployment")
    await autoscaler.start()
    await assert_one_node_runs_the_pod(world, autoscaler)
    assert len(autoscaler.events(ReplicasWritten)) == 1


async def test_a_recreated_pod_is_covered_by_the_first_promise(world, autoscaler, one_pending_pod):
    await autoscaler.start()
    await autoscaler.until(ReplicasWritten)
    [first] = await world.pods("web")
    await world.delete(PODS, first["metadata"]["name"])
    await assert_one_node_runs_the_pod(world, autoscaler)

    [second] = await world.pods("web")
    promise = next(e.seq for e in autoscaler.entries if isinstance(e.event, ScaleUpDecided))
    suppressed = autoscaler.events(DuplicateSuppressed)[-1]
    assert suppressed.decision == promise
    assert [pod.key for pod in suppressed.pods] == [f"default/{second['metadata']['name']}"]


@pytest.mark.parametrize("lose_log", [False, True])
@pytest.mark.parametrize("moment", ["before the write", "after the write", 1, 30, 61, 90])
async def test_a_kill_at_any_point_adds_no_second_node(world, autoscaler, moment, lose_log):
    await world.add_group("a", not_ready_seconds=20, boot_taints=["node.cilium.io/agent-not-ready"])
    await world.add_workload("web", cpu="3")
    reached = asyncio.Event()

    async def hang(request):
        reached.set()
        await asyncio.Event().wait()

    if moment == "before the write":
        autoscaler.management.before_write(hang, kind="MachineDeployment")
    elif moment == "after the write":
        autoscaler.management.after_write(hang, kind="MachineDeployment")
    else:
        asyncio.get_running_loop().call_later(moment, reached.set)
    autoscaler.launch()
    await reached.wait()
    await autoscaler.restart(lose_log=lose_log)

    await world.until_running("web", 1)
    await autoscaler.settle()
    assert await world.replicas("a") == 1


async def test_a_lost_log_counts_replicas_that_have_no_machine_yet(
    world, autoscaler, one_pending_pod
):
    world.cluster_api_connection.lag("MachineDeployment", 30)
    await autoscaler.start()
    await autoscaler.until(ReplicasWritten)
    await autoscaler.restart(lose_log=True)

    await assert_one_node_runs_the_pod(world, autoscaler)
    assert [(found.machines, found.vacancies) for found in autoscaler.events(CapacityAdopted)] == [
        ((), 1)
    ]


async def test_free_room_is_used_first_and_only_the_rest_is_added(world, autoscaler):
    await world.add_group("a", replicas=1)
    await autoscaler.start()
    await world.add_workload("web", replicas=9, cpu="1")

    await world.until_running("web", 9)
    await autoscaler.settle()
    assert await world.replicas("a") == 3


async def test_pods_for_ten_of_fifty_groups_grow_all_ten_in_one_pass(world, autoscaler):
    for number in range(50):
        await world.add_group(f"g{number}", labels={"pool": str(number)})
    for number in range(0, 50, 5):
        await world.add_workload(f"w{number}", cpu="3", node_selector={"pool": str(number)})
    await autoscaler.run_for(minutes(1))
    await autoscaler.start()
    await autoscaler.until(ReplicasWritten, 10)

    positions = [e.seq for e in autoscaler.entries if isinstance(e.event, ScaleUpDecided)]
    assert positions == list(range(positions[0], positions[0] + 10))
    assert await sizes(world) == {f"g{n}": int(n % 5 == 0) for n in range(50)}


async def test_an_idle_cluster_costs_no_reads_of_groups_and_no_events(world, autoscaler):
    await world.add_group("a", replicas=2, minimum=2)
    await autoscaler.start()
    await autoscaler.settle()
    logged, asked = len(autoscaler.entries), autoscaler.management.requests.copy()

    await autoscaler.run_for(minutes(30))
    assert len(autoscaler.entries) == logged
    assert {verb for verb, _ in autoscaler.management.requests - asked} <= {"watch"}


async def test_the_packing_that_nodes_were_bought_for_is_found_again(world, autoscaler):
    await world.add_group("small", node_cpu="4", labels={"disk": "ssd"})
    await world.add_group("large", node_cpu="5")
    await world.add_workload("fussy", replicas=2, cpu="2", node_selector={"disk": "ssd"})
    await world.add_workload("plain", replicas=0, cpu="3")
    await autoscaler.start()
    await autoscaler.until(ReplicasWritten)
    # First fit would give this larger pod the node that was bought for the fussy ones.
    await world.scale_workload("plain", 1)
    await autoscaler.run_for(minutes(0.5))

    assert [len(found.pods) for found in autoscaler.events(ScaleUpDecided)] == [2, 1]


async def test_a_dry_run_decides_once_and_writes_nothing(world, autoscaler, one_pending_pod):
    await autoscaler.start(dry_run=True)
    await autoscaler.run_for(minutes(10))

    assert [found.dry_run for found in autoscaler.events(ScaleUpDecided)] == [True]
    verbs = {verb for verb, _ in autoscaler.management.requests}
    assert verbs <= {"discover", "list", "watch"}
    assert await world.replicas("a") == 0


async def test_a_real_run_ignores_the_promises_of_a_dry_run(world, autoscaler, one_pending_pod):
    await autoscaler.start(dry_run=True)
    await autoscaler.until(ScaleUpDecided)
    await autoscaler.restart(dry_run=False)

    await world.until(lambda: world.replicas("a"), equals=1, within=5)
    assert [found.dry_run for found in autoscaler.events(ScaleUpDecided)] == [True, False]


async def test_a_dry_run_follows_the_scale_up_of_another_autoscaler(
    world, autoscaler, one_pending_pod
):
    await autoscaler.start(dry_run=True)
    await autoscaler.until(ScaleUpDecided)
    await world.scale_group("a", 1)

    await assert_one_node_runs_the_pod(world, autoscaler)
    assert not autoscaler.state.ledger.growth.of("MachineDeployment/default/a").promises


async def test_a_pod_that_rolls_to_a_new_shape_is_covered_by_the_first_promise(
    world, autoscaler, one_pending_pod
):
    await autoscaler.start()
    await autoscaler.until(ReplicasWritten)
    await world.delete(DEPLOYMENTS, "web")
    await world.add_workload("web", cpu="3500m", labels={"version": "2"})
    await assert_one_node_runs_the_pod(world, autoscaler)


async def test_a_promise_covers_no_pod_whose_volume_is_in_another_zone(world, autoscaler):
    for zone in "ab":
        await world.add_group(zone, zone=zone)
        await world.add_volume(zone, topology={"topology.kubernetes.io/zone": zone})

    async def add_pod(zone):
        await world.create(
            PODS, zone, **DetailedPodDesign(name="db", cpu="3", claims=[zone]).template()
        )

    await add_pod("a")
    await autoscaler.start()
    await autoscaler.until(ReplicasWritten)
    await world.delete(PODS, "a")
    await add_pod("b")
    await autoscaler.until(ReplicasWritten, 2, within=minutes(0.1))
    assert await sizes(world) == {"a": 1, "b": 1}

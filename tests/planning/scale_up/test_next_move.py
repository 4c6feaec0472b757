"""What is bought depends on what the scheduler will do next, and not only on what fits now."""

from datetime import timedelta

import pytest

from controller.kube.resources import PODS, PRIORITY_CLASSES
from controller.model.events.groups import GroupAssessed
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.names import HOSTNAME_LABEL, ZONE_LABEL
from controller.simulation import kinds
from controller.simulation.documents import dig
from controller.simulation.names import PAUSED
from tests.planning.scale_up.next_moves import await_volume, beside, preempt, small_and_big
from tests.planning.scale_up.outcomes import why_declined
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time


def seconds(count):
    return timedelta(seconds=count)


async def hold_in_deletion(world, node):
    machines = await world.machines("workers")
    [name] = (m["metadata"]["name"] for m in machines if dig(m, "status.nodeRef.name") == node)
    await world.hook(name, "pre-terminate")
    await world.delete(kinds.MACHINES, name)


@pytest.fixture
async def node(world, autoscaler):
    [name] = await world.add_group("workers", replicas=1)
    await autoscaler.start()
    return name


@pytest.mark.parametrize("stop_seconds", [20, 600], ids=["stops", "is killed"])
async def test_room_that_a_victim_frees_counts(world, autoscaler, node, stop_seconds):
    await preempt(world, node, stop_seconds=stop_seconds)
    await world.add_pod("later", cpu="1")
    await autoscaler.run_for(seconds(5))
    assert why_declined(autoscaler, "later").code == "RoomBeingFreed"

    await autoscaler.run_for(minutes(3))
    assert await world.running_pods("later")
    assert await sizes(world) == {"workers": 1}


async def test_freed_room_is_counted_once(world, autoscaler, node):
    await preempt(world, node, stop_seconds=20)
    await world.add_workload("later", cpu="1", replicas=4)
    decided = await autoscaler.until(ScaleUpDecided, within=seconds(5))
    assert len(decided.pods) == 1


async def test_room_stops_counting_when_the_grace_period_is_over(world, autoscaler, node):
    await preempt(world, node, stop_seconds=60, finalizers=["example.com/never"])
    await world.add_pod("later", cpu="1")
    await autoscaler.run_for(seconds(25))
    assert await sizes(world) == {"workers": 1}

    # The nominated pod is helped too, though the scheduler would let it wait for ever.
    decided = await autoscaler.until(ScaleUpDecided, within=seconds(15))
    assert {pod.key for pod in decided.pods} == {"default/urgent", "default/later"}


async def test_no_pod_waits_longer_for_freed_room_than_for_a_node(world, autoscaler, node):
    await preempt(world, node, stop_seconds=7200, grace_seconds=7200)
    await world.add_pod("later", cpu="1")
    await autoscaler.run_for(minutes(18))
    assert await world.running_pods("later")


async def test_a_spread_pod_that_will_preempt_once_a_node_has_left_buys_none(world, autoscaler):
    staying, leaving = await world.add_group("workers", replicas=2)
    await world.create(PRIORITY_CLASSES, "spare", value=-20)
    await world.add_pod("filler", cpu="3", on=staying, priority_class="spare")
    await world.add_workload("web", on=[staying], spread_over=HOSTNAME_LABEL, cpu="1")
    await hold_in_deletion(world, leaving)
    await world.patch(kinds.MACHINE_DEPLOYMENTS, "workers", spec={"replicas": 1})
    await world.scale_workload("web", 2)
    await autoscaler.start()
    await autoscaler.run_for(minutes(2))

    assert why_declined(autoscaler, "web").code == "WillPreempt"
    assert not autoscaler.events(ScaleUpDecided)


async def test_room_held_for_a_slow_volume_is_taken(world, autoscaler, node):
    await await_volume(world, 300)
    await world.add_pod("other", cpu="3")
    await autoscaler.until(ScaleUpDecided, within=seconds(2))
    await autoscaler.run_for(minutes(10))

    assert dig(await world.get(PODS, "database"), "spec.nodeName") == node
    assert await world.running_pods("other")
    assert await sizes(world) == {"workers": 2}


async def test_a_node_held_for_a_slow_volume_is_not_removed(world, autoscaler):
    await world.add_group("workers", replicas=3)
    await await_volume(world, 900)
    await autoscaler.start(scale_down_enabled=True)
    await autoscaler.run_for(minutes(17))

    assert autoscaler.events(RemovalDecided)
    assert len(await world.node_names()) == 1
    assert await world.running_pods("database")


@pytest.mark.parametrize(("first", "second"), [("3", "2"), ("2", "3")])
async def test_a_pod_and_its_follower_get_one_node_for_both(world, autoscaler, first, second):
    await small_and_big(world)
    await world.add_pod("first", cpu=first)
    await world.add_pod("second", cpu=second, spec=beside("first"))
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"small": 0, "big": 1}
    assert await world.running_pods("second")
    [rejected] = autoscaler.events(ScaleUpDecided)[0].rejected
    assert rejected.reason.code == "NoRoomForCompanion"


@pytest.mark.parametrize("spread", ["", "kubernetes.io/hostname"])
async def test_spare_room_on_a_big_node_saves_a_small_one(world, autoscaler, spread):
    await world.add_group("small", node_cpu="3")
    await world.add_group("big", node_cpu="8")
    await world.add_workload("web", replicas=3, cpu="2900m", spread_over=spread)
    await world.add_pod("giant", cpu="5")
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"small": 2, "big": 1}
    assert not await world.pending_pods()


async def follow_late(world, autoscaler, gap=0.3, cpu="2"):
    await world.add_pod("first", cpu="3")
    await autoscaler.until(ScaleUpDecided)
    await autoscaler.run_for(seconds(gap))
    await world.add_pod("second", cpu=cpu, spec=beside("first"))


@pytest.mark.parametrize("gap", [0, 0.3, 20])
@pytest.mark.parametrize("flags", [{}, {"max_nodes_total": 1}], ids=["default", "at the limit"])
async def test_a_late_follower_has_the_order_changed(world, autoscaler, gap, flags):
    await small_and_big(world)
    await autoscaler.start(**flags)
    await follow_late(world, autoscaler, gap)
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"small": 0, "big": 1}
    assert not await world.pending_pods()
    assert len(autoscaler.events(ScaleUpDecided)) == 2
    assert not any(each.blocker for each in autoscaler.events(GroupAssessed))


@pytest.mark.parametrize("kind", ["MachineSet", "MachinePool"])
async def test_an_order_is_changed_in_any_kind_of_group(world, autoscaler, kind):
    await world.add_group("small", node_cpu="4", kind=kind)
    await world.add_group("big", node_cpu="8")
    await autoscaler.start()
    await follow_late(world, autoscaler)
    await autoscaler.run_for(minutes(3))
    assert await sizes(world) == {"small": 0, "big": 1}
    assert not await world.pending_pods()


async def test_only_the_part_of_an_order_that_strands_a_follower_goes(world, autoscaler):
    await world.add_group("small", node_cpu="4")
    await world.add_group("tiny", node_cpu="1")
    await world.add_pod("other", cpu="1")
    await world.add_pod("first", cpu="3500m")
    await autoscaler.start()
    await autoscaler.run_for(seconds(5))
    await world.add_group("big", node_cpu="8")
    await world.add_pod("second", cpu="2", spec=beside("first"))
    await autoscaler.run_for(minutes(3))
    assert await sizes(world) == {"tiny": 1, "small": 0, "big": 1}


@pytest.mark.parametrize(("others", "withdrawn"), [(2, [3]), (4, [])])
async def test_a_few_nodes_that_the_leader_could_take_first_go_too(
    world, autoscaler, others, withdrawn
):
    await world.add_group("small", node_cpu="4")
    await world.add_pod("first", cpu="3")
    await world.add_workload("web", replicas=others, cpu="3500m")
    await autoscaler.start()
    await autoscaler.run_for(seconds(1))
    await world.add_group("big", node_cpu="8")
    await world.add_pod("second", cpu="2", spec=beside("first"))
    await autoscaler.run_for(seconds(30))
    assert [len(each.victims) for each in autoscaler.events(RemovalDecided)] == withdrawn


async def test_an_order_stands_if_no_group_could_hold_the_late_follower(world, autoscaler):
    await small_and_big(world)
    await autoscaler.start()
    await follow_late(world, autoscaler, cpu="6")
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"small": 1, "big": 0}
    assert not autoscaler.events(RemovalDecided)
    assert "a new node has no suitable one" in why_declined(autoscaler, "second").explain()


async def test_an_order_is_changed_once_for_the_same_pods(world, autoscaler):
    await small_and_big(world)
    await world.add_group("medium", node_cpu="4500m", boot_seconds=120)
    await autoscaler.start()
    await follow_late(world, autoscaler)
    await autoscaler.until(RemovalDecided)
    await world.patch(kinds.MACHINE_DEPLOYMENTS, "big", metadata={"annotations": {PAUSED: ""}})
    await autoscaler.until(ScaleUpDecided, 2)
    await autoscaler.run_for(seconds(30))
    await autoscaler.restart()
    await world.patch(kinds.MACHINE_DEPLOYMENTS, "big", metadata={"annotations": {PAUSED: None}})
    await world.until_running("first", 1, within=minutes(3))
    assert len(autoscaler.events(RemovalDecided)) == 1


async def test_a_chain_of_followers_counts_whole(world, autoscaler):
    await small_and_big(world)
    await world.add_pod("first", cpu="2")
    await world.add_pod("second", cpu="2", spec=beside("first"))
    await world.add_pod("third", cpu="2", spec=beside("second"))
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))
    assert await sizes(world) == {"small": 0, "big": 1}


async def test_pods_that_require_each_other_get_a_node_for_all(world, autoscaler):
    await small_and_big(world)
    await world.add_workload("herd", replicas=3, cpu="2", spec=beside("herd"))
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))
    assert await sizes(world) == {"small": 0, "big": 1}


async def test_leaders_leave_room_for_their_followers(world, autoscaler):
    await small_and_big(world)
    await world.add_workload("first", replicas=2, cpu="3")
    await world.add_workload("second", replicas=2, cpu="4", spec=beside("first"))
    await autoscaler.start()
    await autoscaler.run_for(seconds(30))
    [decided] = autoscaler.events(ScaleUpDecided)
    assert [[load.count for load in loads] for loads in decided.nodes] == [[1, 1], [1, 1]]


async def test_a_leader_goes_to_the_zone_in_which_its_follower_can_run(world, autoscaler):
    await world.add_group("tight", zone="a", node_cpu="3", maximum=1)
    await world.add_group("loose", zone="b", node_cpu="4")
    await world.add_pod("first", cpu="3")
    await world.add_pod("second", cpu="4", spec=beside("first", ZONE_LABEL))
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))

    assert await sizes(world) == {"tight": 0, "loose": 2}
    assert await world.running_pods("second")


async def test_a_follower_that_fits_nowhere_holds_up_no_leader(world, autoscaler):
    await small_and_big(world)
    await world.add_pod("first", cpu="3")
    await world.add_pod("second", cpu="7", spec=beside("first"))
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))
    assert await sizes(world) == {"small": 1, "big": 0}


async def test_a_leader_that_fits_nowhere_holds_up_no_follower_with_a_peer(world, autoscaler):
    [node] = await world.add_group("workers", replicas=1, zone="a")
    await world.add_pod("running", cpu="4", on=node, labels={"app": "first"})
    await world.add_pod("first", cpu="9")
    await world.add_pod("second", cpu="3", spec=beside("first", ZONE_LABEL))
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))
    assert await world.running_pods("second")


async def test_a_refused_pod_whose_probe_others_fill_gets_another(world, autoscaler, node):
    await world.add_pod("resident", cpu="2", on=node)
    world.scheduler.refuse("shy")
    await world.add_pod("shy", cpu="1")
    await autoscaler.until(ScaleUpDecided)
    await world.until_nodes("workers", 2)
    await world.add_pod("squatter", cpu="4")
    second = await autoscaler.until(ScaleUpDecided, 2, within=minutes(8))
    assert second.motive.code == "SchedulerDisagrees"


async def test_probes_that_did_not_help_others_deny_no_workload_its_own(world, autoscaler):
    await world.add_node("roomy")
    await world.add_group("workers")
    for number in range(5):
        world.scheduler.refuse(f"job{number}")
        await world.add_pod(f"job{number}")
    await autoscaler.start(scale_down_enabled=True)
    await autoscaler.run_for(minutes(120))

    probed = [pod.key for decided in autoscaler.events(ScaleUpDecided) for pod in decided.pods]
    assert sorted(probed) == [f"default/job{number}" for number in range(5)]
    assert await sizes(world) == {"workers": 0}


async def test_a_refused_pod_does_not_wait_for_a_drain_that_never_ends(world, autoscaler):
    _, leaving = await world.add_group("workers", replicas=2)
    await hold_in_deletion(world, leaving)
    world.scheduler.refuse("shy")
    await world.add_pod("shy", spread_over=HOSTNAME_LABEL)
    await autoscaler.start()
    decided = await autoscaler.until(ScaleUpDecided, within=minutes(22))
    assert decided.motive.code == "SchedulerDisagrees"


async def test_once_a_probe_has_helped_the_other_pods_get_nodes_together(world, autoscaler):
    """The node that seems to have room is one for which the scheduler has a rule of its own."""
    await world.add_node("odd", node_cpu="64", node_memory="256Gi")
    await world.add_group("workers")
    world.scheduler.refuse("shy")
    await world.add_workload("shy", cpu="3", replicas=5)
    await autoscaler.start()
    probe = await autoscaler.until(ScaleUpDecided)
    await world.until_nodes("workers", 1)
    [helped], [node] = probe.pods, await world.node_names("workers")
    await world.patch(PODS, helped.key.partition("/")[2], spec={"nodeName": node})

    rest = await autoscaler.until(ScaleUpDecided, 2, within=minutes(8))
    assert len(rest.nodes) == 4

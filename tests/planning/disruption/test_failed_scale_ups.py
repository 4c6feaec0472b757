"""Taking back what never came, and not undoing what did, through the real controller."""

import pytest

from controller.kube.resources import PODS
from controller.model.event import Gone
from controller.model.events.promises import MachineAwaited, PromiseBroken
from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.model.events.scale_down import TakeBackDeferred
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.groups import Unreadable
from controller.model.facts.machines import Machine
from controller.simulation import kinds
from tests.planning.disruption.sketch import Sketch
from tests.planning.disruption.stories import BRISK, until_machines, victims
from tests.world import minutes, name_of, sizes

pytestmark = pytest.mark.virtual_time


def bought(autoscaler):
    return [name_of(decision.group) for decision in autoscaler.events(ScaleUpDecided)]


@pytest.mark.parametrize("enabled", [True, False])
async def test_a_group_that_cannot_provision_is_taken_back_to_zero(world, autoscaler, enabled):
    await world.add_group("a", fault="no-instance")
    await world.add_group("b", node_cpu="8")
    await world.add_workload("web", cpu="3")
    await autoscaler.start(scale_down_enabled=enabled, scale_down_utilization_threshold=0.3)
    await world.until_running("web", 1, within=1200)
    await until_machines(world, "a", [])
    assert await sizes(world) == {"a": 0, "b": 1}
    assert bought(autoscaler) == ["a", "b"]


async def test_exactly_the_machines_that_failed_are_removed(world, autoscaler):
    [good] = await world.add_group("a", replicas=1, minimum=1)
    await world.add_workload("web", on=[good], cpu="3")
    await autoscaler.start()
    for count, fault in enumerate(("no-instance", "no-node"), 1):
        await world.break_group("a", fault, "out of capacity")
        await world.add_pod(f"job-{count}", cpu="3")
        await autoscaler.until(MachineAwaited, count)
        await autoscaler.run_for(minutes(0.2))
    failed = set(await world.machine_names("a")) - {good}
    for count in (1, 2):
        await world.delete(PODS, f"job-{count}")

    await until_machines(world, "a", [good])
    assert (set(victims(autoscaler)), await world.replicas("a")) == (failed, 1)
    assert "out of capacity" in autoscaler.events(RemovalDecided)[0].describe()


async def test_a_slot_that_never_got_a_machine_is_taken_back(world, autoscaler):
    [good] = await world.add_group("a", replicas=1)
    await world.add_workload("web", on=[good], cpu="3")
    world.cluster_api_connection.refuse(500, verb="create", kind="Machine")
    await world.add_pod("job", cpu="3")
    await autoscaler.start(max_node_provision_time="2m")
    await autoscaler.until(PromiseBroken)
    await world.delete(PODS, "job")
    await autoscaler.settle()
    [intent] = autoscaler.events(RemovalDecided)
    assert (intent.victims, intent.vacancies) == ((), 1)
    assert (await world.replicas("a"), await world.machine_names("a")) == (1, [good])


async def test_a_failed_machine_stays_if_the_minimum_needs_it(world, autoscaler):
    await world.add_group("other", replicas=1, minimum=1)
    await world.add_group("a", replicas=3, minimum=2, fault="no-node")
    await autoscaler.start(max_node_provision_time="2m")
    await autoscaler.until(MachineRemoved)
    await autoscaler.settle()
    assert await world.replicas("a") == 2
    assert [e.reason.code for e in autoscaler.events(TakeBackDeferred)] == ["WouldUndercutMinimum"]


async def test_a_dry_run_takes_back_once(world, autoscaler):
    await world.add_group("other", replicas=1, minimum=1)
    await world.add_group("a", replicas=1, fault="no-node")
    await autoscaler.start(max_node_provision_time="2m", dry_run=True)
    await autoscaler.run_for(minutes(70))
    assert len(autoscaler.events(RemovalDecided)) == 1
    assert await world.replicas("a") == 1


@pytest.mark.parametrize(
    ("machine", "more", "taken"),
    [
        ({}, [], True),
        ({"node": "unseen"}, [], False),
        ({"updating": True}, [], False),
        ({"paused": True}, [], False),
        ({}, [Unreadable("Node/odd", "malformed")], False),
    ],
)
async def test_a_machine_is_taken_back_only_if_it_surely_never_registered(machine, more, taken):
    sketch = Sketch()
    sketch.add_group("other", 1, minimum=1)
    sketch.add_group("a", 1)
    sketch.log(Gone("Node", "a0"), *more)
    sketch.change(Machine, "ns/a0", **{"node": "", "created": sketch.now, **machine})
    sketch.watch(16)
    assert sketch.decided(PromiseBroken)
    assert bool(sketch.decided(RemovalDecided)) == taken


async def test_a_node_too_small_for_its_pod_is_given_back_and_never_bought_again(world, autoscaler):
    await world.add_group("small", declares="annotations", allocatable={"memory": "14848Mi"})
    await world.add_group("big", node_memory="32Gi")
    await world.add_workload("web", memory="15Gi")
    await autoscaler.start(**BRISK)
    await autoscaler.until(MachineRemoved)
    await autoscaler.restart()
    await world.scale_workload("web", 3)
    await world.until_running("web", 3)
    await autoscaler.settle()
    assert bought(autoscaler) == ["small", "big", "big"]
    assert await sizes(world) == {"small": 0, "big": 2}


async def test_a_taint_on_the_last_node_goes_with_it(world, autoscaler):
    [node] = await world.add_group("a", replicas=1)
    await autoscaler.start(**BRISK)
    await world.taint(node, "repair=now:NoSchedule")
    await autoscaler.until(MachineRemoved)
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)
    assert bought(autoscaler) == ["a"]


@pytest.mark.parametrize("gpu", ["nvidia.com/gpu", "amd.com/gpu"])
async def test_a_node_that_waits_for_its_gpu_is_not_idle(world, autoscaler, gpu):
    await world.add_group("g", gpus=1, gpu_type=gpu, gpu_delay_seconds=300, declares="annotations")
    await world.add_workload("train", resources={gpu: "1"})
    await autoscaler.start(**BRISK, scale_down_unready_time="1m")
    await world.until_running("train", 1)
    await autoscaler.settle()
    assert (bought(autoscaler), victims(autoscaler)) == (["g"], [])


async def test_a_node_whose_gpu_never_comes_is_taken_back(world, autoscaler):
    await world.add_group("g", gpus=1, gpu_delay_seconds=86400)
    await world.add_pod("train", resources={"nvidia.com/gpu": "1"})
    await autoscaler.start(scale_down_enabled=False)
    removed = await autoscaler.until(MachineRemoved)
    assert "does not offer nvidia.com/gpu" in removed.motive.explain()
    assert await world.replicas("g") == 0


async def test_a_pool_keeps_slots_that_cluster_api_has_not_looked_at(world, autoscaler):
    busy = await world.add_group("a", kind="MachinePool", replicas=1)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    world.cluster_api_connection.disconnect()
    await world.scale_workload("web", 2)
    await autoscaler.until(PromiseBroken)
    await autoscaler.run_for(minutes(5))

    assert await world.replicas("a") == 2
    world.cluster_api_connection.reconnect()
    await autoscaler.settle()

    assert len(await world.running_pods("web")) == 2
    assert set(busy) < set(await world.machine_names("a"))


@pytest.mark.parametrize("cause", ["decrement", "repair"])
async def test_growing_past_a_slow_deletion_buys_no_second_node(world, autoscaler, cause):
    [old] = await world.add_group("a", replicas=1, shutdown_seconds=300)
    await autoscaler.start()
    await (world.scale_group("a", 0) if cause == "decrement" else world.delete(kinds.MACHINES, old))
    await autoscaler.run_for(minutes(0.2))
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1, within=minutes(3.5))
    await autoscaler.run_for(minutes(5))
    assert len(await world.machines("a")) == await world.replicas("a") == 1
    assert not victims(autoscaler)


async def test_a_group_above_its_maximum_loses_its_idle_nodes_and_no_others(world, autoscaler):
    *busy, _, _ = await world.add_group("a", replicas=5, maximum=2)
    await world.add_workload("web", cpu="3", on=busy)
    await autoscaler.start()
    await autoscaler.run_for(minutes(30))
    assert sorted(await world.node_names("a")) == busy

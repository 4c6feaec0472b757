"""--drain-by=autoscaler, and what either kind of drain means for the log and for scale-up."""

import asyncio

import pytest

from controller.kube.resources import BUDGETS, NODES, PRIORITY_CLASSES
from controller.model.events.promises import CapacityAdopted
from controller.model.events.removal import (
    DeletionProgressed,
    DeletionStuck,
    MachineRemoved,
    RemovalAbandoned,
    RemovalDecided,
    RemovalLapsed,
)
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.names import FENCE_TAINT
from controller.model.reasons.removal import EvictionFailed, WaitingForDrain, WaitingForHooks
from controller.simulation.documents import dig
from tests.acting.removal.rig import (
    NO_CHOOSING,
    order_removal,
    our_writes,
    resizes,
    traces,
)
from tests.simulation.removal_situations import GROUP
from tests.world import minutes

pytestmark = pytest.mark.virtual_time

OWN_DRAIN = NO_CHOOSING | {"drain_by": "autoscaler"}
GRACE = {"terminationGracePeriodSeconds": 600}
EVICT_DAEMON = "cluster-autoscaler.kubernetes.io/enable-ds-eviction"


@pytest.fixture
async def victim(world):
    return (await world.add_group(GROUP, replicas=2))[-1]


def evictions(world):
    """Each of ours, as the workload and the grace period that it was given."""
    pods = [write.after or write.before for write in our_writes(world, "Pod")]
    return [
        (pod["metadata"]["labels"]["app"], pod["metadata"].get("deletionGracePeriodSeconds"))
        for pod in pods
    ]


async def slow_workload(world, name, node, grace=30, **options):
    spec = {"terminationGracePeriodSeconds": grace}
    await world.add_workload(name, on=[node], stop_seconds=20, spec=spec, **options)
    await world.until_running(name, 1)


async def test_by_default_we_neither_cordon_nor_evict(world, autoscaler, victim):
    await slow_workload(world, "web", victim)
    await autoscaler.start(**NO_CHOOSING)
    await order_removal(autoscaler, victim)

    assert (await autoscaler.until(MachineRemoved)).moved_pods == 1
    assert evictions(world) == []
    assert not any(dig(write.after, "spec.unschedulable") for write in our_writes(world, "Node"))


@pytest.mark.parametrize("cordons", [True, False])
async def test_our_own_drain_ends_before_the_deletion(world, autoscaler, victim, cordons):
    await slow_workload(world, "patient", victim, grace=900)
    await slow_workload(world, "quick", victim, grace=25)
    await autoscaler.start(**OWN_DRAIN, cordon_node_before_terminating=cordons)
    await order_removal(autoscaler, victim)
    await autoscaler.until(MachineRemoved)

    assert evictions(world) == [("patient", 600), ("quick", 25)]
    assert bool(dig(our_writes(world, "Node")[0].after, "spec.unschedulable")) == cordons
    evicted, hooked = our_writes(world, "Pod")[-1], our_writes(world, "Machine")[0]
    assert (hooked.at - evicted.at).total_seconds() >= 20


async def test_priorities_set_the_order_and_the_grace(world, autoscaler, victim):
    await world.create(PRIORITY_CLASSES, "high", value=2000)
    await slow_workload(world, "a-high", victim, grace=900, priority_class="high")
    await slow_workload(world, "b-low", victim, grace=900)
    await autoscaler.start(**OWN_DRAIN, drain_priority_config="1000:50,10:40")
    await order_removal(autoscaler, victim)
    await autoscaler.until(MachineRemoved)

    assert evictions(world) == [("b-low", 40), ("a-high", 50)]
    low, high = our_writes(world, "Pod")
    assert (high.at - low.at).total_seconds() >= 20


@pytest.mark.parametrize(
    ("occupied", "flags", "annotations", "evicted"),
    [
        (True, {}, {}, True),
        (True, {"daemonset_eviction_for_occupied_nodes": False}, {}, False),
        (True, {}, {EVICT_DAEMON: "false"}, False),
        (False, {}, {}, False),
        (False, {"daemonset_eviction_for_empty_nodes": True}, {}, True),
        (False, {}, {EVICT_DAEMON: "true"}, True),
    ],
)
async def test_daemon_pods_follow_flags_and_annotation(
    world, autoscaler, victim, occupied, flags, annotations, evicted
):
    await world.add_daemon_set("agent", annotations=annotations)
    await world.until_running("agent", 2)
    if occupied:
        await slow_workload(world, "web", victim)
    await autoscaler.start(**OWN_DRAIN, **flags)
    await order_removal(autoscaler, victim)
    await autoscaler.until(MachineRemoved)

    assert ("agent" in dict(evictions(world))) == evicted


async def two_pods_of_which_one_may_go(world, node):
    """The replacement of the first never becomes ready, so the second can never be evicted."""
    await world.add_workload("web", replicas=2, on=[node, node])
    await world.until_running("web", 2)
    await world.add_budget("web", max_unavailable=1)
    world.scheduler.refuse("web")
    await asyncio.sleep(5)


@pytest.mark.parametrize("cordoned_before", [False, True])
async def test_a_failed_drain_undoes_all_that_is_ours(world, autoscaler, victim, cordoned_before):
    await two_pods_of_which_one_may_go(world, victim)
    await world.cordon(victim, cordoned=cordoned_before)
    await autoscaler.start(**OWN_DRAIN, max_nodes_total=2)
    await order_removal(autoscaler, victim)

    assert isinstance((await autoscaler.until(RemovalAbandoned)).reason, EvictionFailed)
    assert await traces(world) == []
    assert bool(dig(await world.get(NODES, victim), "spec.unschedulable")) == cordoned_before
    assert our_writes(world, "Machine") == []


async def test_a_refused_eviction_is_retried_for_as_long_as_the_flag_says(
    world, autoscaler, victim
):
    await two_pods_of_which_one_may_go(world, victim)
    await autoscaler.start(**OWN_DRAIN, max_nodes_total=2, max_pod_eviction_time="20s")
    await order_removal(autoscaler, victim)
    await asyncio.sleep(20)

    assert not autoscaler.events(RemovalAbandoned)
    await autoscaler.until(RemovalAbandoned, within=minutes(0.25))


async def test_a_scale_up_does_not_wait_for_our_own_drain(world, autoscaler, victim):
    await world.add_workload("slow", on=[victim], stop_seconds=300, spec=GRACE)
    await world.until_running("slow", 1)
    await autoscaler.start(**OWN_DRAIN)
    await order_removal(autoscaler, victim)
    await asyncio.sleep(20)
    await world.add_workload("big", replicas=2, cpu="3")
    await autoscaler.until(ScaleUpDecided, within=minutes(0.2))
    await autoscaler.until(MachineRemoved)
    await world.until_running("big", 2)

    assert resizes(world) == [(2, 3), (3, 2)]
    assert not autoscaler.events(CapacityAdopted)


async def test_nor_for_cluster_api_s_and_the_victim_s_slot_buys_nothing(world, autoscaler, victim):
    await world.hook(victim, "pre-drain")
    await autoscaler.start(**NO_CHOOSING)
    await order_removal(autoscaler, victim)
    await asyncio.sleep(20)
    await world.add_workload("big", replicas=2, cpu="3")
    await autoscaler.until(ScaleUpDecided, within=minutes(0.2))
    await world.until_running("big", 2)

    assert victim in await world.machine_names(GROUP)
    assert FENCE_TAINT in await world.taint_keys(victim)


async def test_the_log_names_the_hook_and_warns_once(world, autoscaler, victim):
    await world.hook(victim, "pre-drain")
    await autoscaler.start(**NO_CHOOSING)
    await order_removal(autoscaler, victim)
    await autoscaler.run_for(minutes(9))
    assert not autoscaler.events(DeletionStuck)
    await autoscaler.restart()
    await autoscaler.run_for(minutes(30))

    (progress,), (stuck,) = autoscaler.events(DeletionProgressed), autoscaler.events(DeletionStuck)
    assert isinstance(stuck.waiting_for, WaitingForHooks)
    assert stuck.waiting_for == progress.waiting_for
    assert not any("capstan" in hook for hook in stuck.waiting_for.hooks)
    assert FENCE_TAINT in await world.taint_keys(victim)

    await world.hook(victim, "pre-drain", held=False)
    assert (await autoscaler.until(MachineRemoved)).node == victim


async def test_the_log_names_the_pod_and_the_budget(world, autoscaler, victim):
    await two_pods_of_which_one_may_go(world, victim)
    await autoscaler.start(**NO_CHOOSING, max_nodes_total=1)
    await order_removal(autoscaler, victim)
    waiting_for = (await autoscaler.until(DeletionStuck)).waiting_for

    assert isinstance(waiting_for, WaitingForDrain)
    assert (len(waiting_for.pods), waiting_for.budgets) == (1, ("default/web",))
    await world.delete(BUDGETS, "web")
    await autoscaler.until(MachineRemoved)


async def test_a_dry_run_decides_a_removal_once_and_writes_nothing(world, autoscaler):
    await world.add_group(GROUP, replicas=2, minimum=1)
    await autoscaler.start(dry_run=True)
    await autoscaler.until(RemovalDecided)
    await autoscaler.run_for(minutes(29))
    assert len(autoscaler.events(RemovalDecided)) == 1

    await autoscaler.until(RemovalLapsed, within=minutes(2))
    assert our_writes(world) == []
    assert not autoscaler.events(CapacityAdopted)

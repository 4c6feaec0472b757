"""Consolidation in a simulated cluster, from the first search until it rests."""

import pytest

from controller.kube.resources import NODES
from controller.model.events.promises import NodeArrived, PromiseBroken
from controller.model.events.removal import MachineRemoved, RemovalDecided
from controller.model.events.replacement import ReplacementDecided, ReplacementUndone
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided
from controller.model.names import DO_NOT_DISRUPT, HOSTNAME_LABEL, SOFT_TAINT
from controller.simulation.kinds import MACHINES
from controller.simulation.provider import BootFault
from tests.planning.disruption.consolidation.fleets import EAGER, priced
from tests.planning.scale_up.test_choice import set_priorities
from tests.seeded.checker.consent import CONSOLIDATE
from tests.world import minutes, name_of, sizes

pytestmark = pytest.mark.virtual_time


@pytest.fixture
async def old(world):
    nodes = await world.add_group("old", replicas=3, **priced(1))
    await world.add_group("new", node_cpu="12", **priced(1.5))
    await world.add_workload("web", on=nodes, cpu="3")
    return nodes


def times(autoscaler, kind):
    return [entry.time for entry in autoscaler.entries if isinstance(entry.event, kind)]


async def test_nothing_is_evicted_by_default(world, autoscaler, old):
    await autoscaler.start()
    await autoscaler.run_for(minutes(60))
    assert await sizes(world) == {"old": 3, "new": 0}
    [estimate] = autoscaler.state.ledger.consolidation.estimates.values()
    assert (estimate.cost, estimate.saving) == (3, 1.5)


async def test_nodes_are_drained_in_turn_and_no_pod_moves_twice(world, autoscaler, old):
    await autoscaler.start(consolidate=True)
    first = await autoscaler.until(RemovalDecided)
    for node in set(old) - {first.victims[0].node}:
        assert SOFT_TAINT in await world.taint_keys(node)
    await autoscaler.run_for(minutes(180))
    assert await sizes(world) == {"old": 0, "new": 1}
    assert [each.moved_pods for each in autoscaler.events(MachineRemoved)] == [1, 1, 1]
    assert len(autoscaler.events(ReplacementDecided)) == 1


@pytest.mark.parametrize("nth", [1, 2, 3])
async def test_a_crash_between_the_drains_buys_nothing_twice(world, autoscaler, old, nth):
    await autoscaler.start(**EAGER)
    await autoscaler.until(RemovalDecided, nth)
    await autoscaler.controller.journal.checkpoint()
    await autoscaler.restart()
    await autoscaler.run_for(minutes(30))
    assert await sizes(world) == {"old": 0, "new": 1}
    assert len(autoscaler.events(ScaleUpDecided)) == 1


async def test_a_log_that_is_lost_during_the_launch_buys_nothing_twice(world, autoscaler, old):
    await autoscaler.start(**EAGER)
    await autoscaler.until(ScaleUpDecided)
    await autoscaler.run_for(minutes(0.1))
    await autoscaler.restart(lose_log=True)
    await autoscaler.run_for(minutes(45))
    assert await sizes(world) == {"old": 0, "new": 1}
    assert len(autoscaler.events(ScaleUpDecided)) == 1


async def test_no_drain_begins_after_the_window_has_closed(world, autoscaler, old):
    await world.change_group("new", boot_seconds=14.5 * 60)
    now = world.clock.now()
    await autoscaler.start(**EAGER, consolidation_window=[f"{now.minute} {now.hour} * * * 15m"])
    undone = await autoscaler.until(ReplacementUndone)
    assert undone.reason.code == "OutsideWindows"
    await autoscaler.run_for(minutes(30))
    assert await sizes(world) == {"old": 3, "new": 0}


async def test_evictions_are_spread_over_the_hours(world, autoscaler):
    nodes = await world.add_group("old", replicas=3, **priced(1))
    await world.add_group("new", **priced(0.5))
    await world.add_workload("web", on=nodes, cpu="3")
    await autoscaler.start(**EAGER, max_evictions_per_hour=2)
    await autoscaler.until(RemovalDecided, 3, within=minutes(70))
    first, _, third = times(autoscaler, RemovalDecided)
    assert third - first >= minutes(60)


async def test_a_node_with_more_pods_than_an_hour_allows_takes_those_of_others(world, autoscaler):
    many, few = await world.add_group("a", replicas=2)
    await world.add_workload("small", on=[many] * 3, cpu="100m")
    await world.add_workload("large", on=[few], cpu="1")
    await autoscaler.start(max_evictions_per_hour=2)
    await autoscaler.run_for(minutes(30))
    assert await world.node_names("a") == [many]
    assert await world.taint_keys(many) == []


async def test_a_node_that_is_protected_at_the_last_moment_stays(world, autoscaler, old):
    await autoscaler.start(**EAGER)
    node = (await autoscaler.until(RemovalDecided)).victims[0].node
    await world.annotate(NODES, node, DO_NOT_DISRUPT, "true")
    await autoscaler.run_for(minutes(30))
    assert node in await world.node_names("old")


async def test_it_gives_up_when_replacements_keep_going_wrong(world, autoscaler):
    """The nodes turn out smaller than declared, and with this flag nothing is learned from that."""
    [node] = await world.add_group("old", replicas=1, **priced(1))
    await world.add_group("new", allocatable={"cpu": "2"}, **priced(0.5))
    await world.add_workload("web", on=[node], cpu="3")
    await autoscaler.start(**EAGER, template_source="declared")
    await autoscaler.run_for(minutes(240))
    assert len(autoscaler.events(ScaleUpDecided)) == 2
    assert await sizes(world) == {"old": 1, "new": 0}


@pytest.mark.parametrize("by_priority", [False, True])
async def test_pods_return_to_spot_once_it_is_in_stock(world, autoscaler, by_priority):
    spot, on_demand = ({}, {}) if by_priority else (priced(0.3), priced(2))
    await world.add_group("spot", provider="aws", fault=BootFault.OUT_OF_STOCK, **spot)
    await world.add_group("on-demand", node_cpu="8", **on_demand)
    await set_priorities(world, "{10: [spot], 1: [.*]}")
    await world.add_workload("web", replicas=2, cpu="3")
    await autoscaler.start(consolidate=True, **({"expander": "priority"} if by_priority else {}))
    await autoscaler.until(ReplacementDecided, within=minutes(60))
    earlier = len(autoscaler.events(ScaleUpDecided)) - 1
    await autoscaler.run_for(minutes(150))

    probes = autoscaler.events(ScaleUpDecided)[earlier:]
    assert {(name_of(each.group), len(each.nodes)) for each in probes} == {("spot", 1)}
    failures = times(autoscaler, PromiseBroken)
    assert failures[-1] - failures[-2] >= minutes(30)
    assert await world.replicas("on-demand") == 1

    await world.repair_group("spot")
    await autoscaler.run_for(minutes(90))
    assert await sizes(world) == {"spot": 2, "on-demand": 0}
    assert len(await world.running_pods("web")) == 2


async def test_a_group_that_backs_off_holds_up_no_other_saving(world, autoscaler):
    nodes = await world.add_group("old", replicas=2, **priced(1))
    await world.add_group("spot", provider="aws", fault=BootFault.OUT_OF_STOCK, **priced(0.2))
    await world.add_workload("web", on=nodes, cpu="1")
    await autoscaler.start(**EAGER)
    undone = await autoscaler.until(ReplacementUndone)
    assert sorted(undone.nodes) == nodes
    await autoscaler.run_for(minutes(4))
    assert await sizes(world) == {"old": 1, "spot": 0}


@pytest.mark.parametrize("by_flag", [False, True])
async def test_no_drain_begins_once_consolidation_is_turned_off(world, autoscaler, old, by_flag):
    await autoscaler.start(**EAGER)
    await autoscaler.until(ReplicasWritten)
    if by_flag:
        await autoscaler.restart(consolidate=False)
    else:
        notes = {**priced(1)["annotations"], CONSOLIDATE: "false"}
        await world.change_group("old", annotations=notes)
    await autoscaler.run_for(minutes(40))
    assert [each.reason.code for each in autoscaler.events(ReplacementUndone)] == [
        "ConsolidationOff"
    ]
    assert await sizes(world) == {"old": 3, "new": 0}


async def test_the_nodes_of_an_undone_replacement_are_not_bought_again(world, autoscaler, old):
    await world.change_group("new", boot_seconds=600)
    await autoscaler.start(**EAGER)
    await autoscaler.until(ReplicasWritten)
    await world.delete(MACHINES, old[0])
    await autoscaler.until(ReplacementUndone)
    await autoscaler.run_for(minutes(40))
    assert len(autoscaler.events(ScaleUpDecided)) == 1
    assert await sizes(world) == {"old": 0, "new": 1}


@pytest.fixture
async def two_for_one(world):
    """The old node can go only if two new ones come."""
    [node] = await world.add_group("old", replicas=1, node_cpu="8", **priced(2))
    await world.add_workload("web", on=[node, node], cpu="3")


async def test_one_probe_at_a_time(world, autoscaler, two_for_one):
    await world.add_group("new", fault=BootFault.NEVER_BOOTS, **priced(0.3))
    await autoscaler.start(**EAGER, max_drain_parallelism=3)
    await autoscaler.until(ScaleUpDecided, 2, within=minutes(60))
    await autoscaler.run_for(minutes(10))
    assert await world.replicas("new") == 1


async def test_it_gives_up_on_a_quota_that_has_room_only_for_the_probe(
    world, autoscaler, two_for_one
):
    await world.add_group("new", provider="aws", fault=BootFault.OUT_OF_STOCK, **priced(0.3))
    await autoscaler.start(**EAGER, max_node_group_backoff_duration="5m")
    await autoscaler.until(ReplacementUndone, within=minutes(30))
    for _ in range(3 * 180):
        fault = BootFault.OUT_OF_STOCK if await world.machines("new") else None
        await world.change_group("new", fault=fault)
        await autoscaler.run_for(minutes(1 / 3))
    assert len(autoscaler.events(NodeArrived)) == 2
    assert await sizes(world) == {"old": 1, "new": 0}


async def test_a_group_that_refuses_the_write_is_probed_alone(world, autoscaler, two_for_one):
    await world.add_group("barred", maximum=1, **priced(0.7))
    await world.add_group("new", maximum=1, **priced(0.7))
    autoscaler.management.refuse(403, verb="patch", name="barred")
    await autoscaler.start(**EAGER)
    await autoscaler.run_for(minutes(120))
    assert len(autoscaler.events(NodeArrived)) == 1
    assert await sizes(world) == {"old": 1, "barred": 0, "new": 0}


async def test_no_pod_moves_to_a_node_that_only_waits_for_its_cooldown(world, autoscaler):
    """Or the cheap node would go first, and be bought again to replace the dear one."""
    dear = await world.add_group("dear", replicas=1, **priced(1))
    cheap = await world.add_group("cheap", replicas=1, **priced(0.5))
    await world.add_workload("batch", on=dear, cpu="3", node_selector={HOSTNAME_LABEL: dear[0]})
    await world.add_workload("web", on=cheap, cpu="3")
    await autoscaler.start(consolidate=True)
    await autoscaler.run_for(minutes(15))
    await world.scale_workload("batch", 0)
    await autoscaler.run_for(minutes(40))
    assert await world.node_names() == cheap


async def test_two_replacements_do_not_count_on_the_one_node_above_a_minimum(world, autoscaler):
    nodes = await world.add_group("old", replicas=2, minimum=1, **priced(1))
    await world.add_group("new", boot_seconds=300, **priced(0.5))
    await world.add_workload("web", on=nodes, cpu="3")
    await autoscaler.start(**EAGER, max_drain_parallelism=3)
    await autoscaler.run_for(minutes(10))
    assert len(autoscaler.events(ScaleUpDecided)) == 1
    assert await sizes(world) == {"old": 1, "new": 1}


async def test_it_tries_ever_more_seldom_though_other_workloads_keep_changing(world, autoscaler):
    [node] = await world.add_group("old", replicas=1, **priced(1))
    await world.add_group("new", allocatable={"cpu": "2"}, **priced(0.5))
    await world.add_workload("web", on=[node], cpu="3")
    await world.add_workload("ticker", node_selector={"no": "node"})
    await autoscaler.start(**EAGER, template_source="declared")
    for replicas in range(2, 26):
        await world.scale_workload("ticker", replicas % 2)
        await autoscaler.run_for(minutes(10))
    *_, before, last = times(autoscaler, ScaleUpDecided)
    assert last - before > minutes(120)

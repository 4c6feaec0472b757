"""Providers that have no instances, and clouds that take them back, at default flags."""

import pytest

from controller.kube.resources import NODES, PODS
from controller.model.events.promises import MachineAwaited, PromiseBroken
from controller.model.events.removal import RemovalDecided, VictimSpared
from controller.model.events.scale_up import ReplicasWritten, ScaleUpDecided
from controller.model.facts.groups import Unwatched
from controller.model.facts.machines import Refusal
from controller.simulation.provider import BootFault
from tests.planning.disruption.stories import until_machines, victims
from tests.simulator.dialects import DIALECTS
from tests.world import minutes, name_of, sizes

pytestmark = pytest.mark.virtual_time


def bought(autoscaler):
    return [(name_of(each.group), len(each.nodes)) for each in autoscaler.events(ScaleUpDecided)]


async def until_size(world, group, replicas, within):
    await world.until(lambda: world.replicas(group), equals=replicas, within=within)


async def order_from_an_empty_shelf(world, autoscaler, provider="aws", fallback=True):
    await world.add_group("spot", provider=provider, fault=BootFault.OUT_OF_STOCK)
    if fallback:
        await world.add_group("on-demand", node_cpu="5")
    await autoscaler.start()
    await world.add_workload("web", cpu="3")


@pytest.mark.parametrize("provider", sorted(DIALECTS))
async def test_a_stock_out_falls_back_within_30_seconds_and_buys_once(world, autoscaler, provider):
    await order_from_an_empty_shelf(world, autoscaler, provider)
    await until_size(world, "on-demand", 1, within=30)
    await world.repair_group("spot")
    await autoscaler.run_for(minutes(3))

    assert await world.running_pods("web")
    assert await sizes(world) == {"spot": 0, "on-demand": 1}
    assert bought(autoscaler) == [("spot", 1), ("on-demand", 1)]


async def test_gcp_gets_the_provision_time_if_events_may_not_be_read(world, autoscaler):
    autoscaler.management.refuse(403, verb="list", kind="Event")
    await order_from_an_empty_shelf(world, autoscaler, "gcp")
    await autoscaler.run_for(minutes(14.9))
    [unwatched] = autoscaler.events(Unwatched)
    assert "resources: [events]" in unwatched.error
    assert await world.replicas("on-demand") == 0
    await until_size(world, "on-demand", 1, within=30)


async def test_events_are_not_read_for_other_providers(world, autoscaler):
    autoscaler.management.refuse(403, verb="list", kind="Event")
    await order_from_an_empty_shelf(world, autoscaler, "aws")
    await until_size(world, "on-demand", 1, within=30)
    assert not autoscaler.events(Unwatched)


async def test_an_event_says_nothing_of_a_machine_that_has_its_instance(world, autoscaler):
    await world.add_group("a", replicas=1, provider="gcp", fault=BootFault.OUT_OF_STOCK)
    await autoscaler.run_for(minutes(0.1))
    await world.break_machine(*await world.machine_names("a"), BootFault.NO_NODE)
    await autoscaler.run_for(minutes(2))
    await autoscaler.start()
    await autoscaler.run_for(minutes(2))
    assert autoscaler.events(Refusal)
    assert not autoscaler.events(PromiseBroken)


@pytest.mark.parametrize("provider", sorted(DIALECTS))
async def test_what_a_provider_says_in_a_slow_boot_is_no_refusal(world, autoscaler, provider):
    await world.add_group("a", provider=provider, boot_seconds=600)
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1, within=minutes(11))
    assert not autoscaler.events(PromiseBroken)


async def test_an_error_that_passes_at_once_changes_nothing(world, autoscaler):
    await order_from_an_empty_shelf(world, autoscaler, "simulated")
    await autoscaler.run_for(minutes(0.15))
    await world.repair_group("spot")
    await world.until_running("web", 1)
    assert bought(autoscaler) == [("spot", 1)]


@pytest.mark.parametrize("provider", ["aws", "gcp"])
async def test_without_a_fallback_the_provider_keeps_trying_for_one_machine(
    world, autoscaler, provider
):
    await order_from_an_empty_shelf(world, autoscaler, provider, fallback=False)
    await autoscaler.run_for(minutes(11))
    await autoscaler.restart()
    await world.repair_group("spot")
    await world.until_running("web", 1, within=minutes(2.5))
    assert (bought(autoscaler), victims(autoscaler)) == ([("spot", 1)], [])

    await world.scale_workload("web", 2)
    await until_size(world, "spot", 2, within=5)


async def test_a_refused_machine_goes_when_its_pod_does(world, autoscaler):
    await order_from_an_empty_shelf(world, autoscaler, fallback=False)
    await autoscaler.until(PromiseBroken)
    await world.scale_workload("web", 0)
    await until_size(world, "spot", 0, within=30)


async def test_a_machine_that_someone_else_asked_for_gets_all_of_its_time(world, autoscaler):
    await world.add_group("a", replicas=1, provider="aws", fault=BootFault.OUT_OF_STOCK)
    await autoscaler.start()
    await autoscaler.run_for(minutes(14))
    assert await world.replicas("a") == 1
    await until_size(world, "a", 0, within=minutes(2))


@pytest.mark.parametrize("fault", [BootFault.OUT_OF_STOCK, BootFault.FAILS])
async def test_only_the_part_of_an_order_that_fails_goes_elsewhere(world, autoscaler, fault):
    await world.add_group("spot", provider="aws", boot_seconds=300)
    await world.add_group("on-demand", node_cpu="5")
    await world.add_workload("web", cpu="3", replicas=3)
    await autoscaler.start()
    await autoscaler.until(MachineAwaited, 3)
    unlucky, *lucky = sorted(await world.machine_names("spot"))
    await world.break_machine(unlucky, fault)
    await until_size(world, "on-demand", 1, within=30)
    await world.until_running("web", 3)

    await until_machines(world, "spot", lucky)
    assert bought(autoscaler) == [("spot", 3), ("on-demand", 1)]


async def test_a_machine_that_failed_for_good_at_the_minimum_is_replaced(world, autoscaler):
    bounds = {"replicas": 1, "minimum": 1, "maximum": 1}
    await world.add_group("a", provider="hetzner", fault=BootFault.OUT_OF_STOCK, **bounds)
    await autoscaler.start()
    await autoscaler.run_for(minutes(20))
    assert len(victims(autoscaler)) == 2, "after a backoff of 5 minutes, and one of 10"

    await world.repair_group("a")
    await world.until_nodes("a", 1, within=minutes(20))
    assert not autoscaler.events(ReplicasWritten)


async def test_a_machine_that_failed_for_good_and_stalls_a_rollout_is_replaced(world, autoscaler):
    [old] = await world.add_group("a", replicas=1, provider="hetzner")
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.start_rollout("a", fault=BootFault.OUT_OF_STOCK)
    await autoscaler.run_for(minutes(20))
    assert len(victims(autoscaler)) == 2, "after a backoff of 5 minutes, and one of 10"
    assert old in await world.machine_names("a")

    await world.repair_group("a")
    await autoscaler.run_for(minutes(25))
    [new] = await world.machine_names("a")
    assert new != old
    assert len(await world.running_pods("web")) == 1
    assert not autoscaler.events(ReplicasWritten)


async def full_group(world, autoscaler, replicas, age, **options):
    nodes = await world.add_group("a", replicas=replicas, provider="aws", **options)
    await world.add_workload("web", cpu="3", on=nodes)
    await autoscaler.run_for(minutes(age))
    await autoscaler.start()
    await autoscaler.run_for(minutes(0.5))
    return nodes


@pytest.mark.parametrize(("reclaimed", "age"), [(1, 20), (5, 20), (6, 20), (5, 1)])
async def test_the_pods_of_reclaimed_nodes_get_capacity_at_once(world, autoscaler, reclaimed, age):
    nodes = await full_group(world, autoscaler, 6, age, maximum=20)
    for node in nodes[:reclaimed]:
        await world.set_node_ready(node, None)
    await autoscaler.run_for(minutes(0.2))
    for node in nodes[:reclaimed]:
        await world.reclaim(node)
    # Kubernetes takes 40 s to give up the pods of a Node that is gone.
    await until_size(world, "a", 6 + reclaimed, within=45)
    await autoscaler.run_for(minutes(14))
    assert not victims(autoscaler)

    await autoscaler.restart()
    await until_size(world, "a", 6, within=minutes(1.5))
    await autoscaler.settle()
    assert sorted(victims(autoscaler)) == nodes[:reclaimed]
    assert len(await world.running_pods("web")) == len(await world.machines("a")) == 6


async def fall_silent(world, nodes, evicted=True):
    """No cloud controller deletes these Nodes. Kubernetes evicts their pods after 5 minutes."""
    for node in nodes:
        await world.set_node_ready(node, None)
    for pod in await world.find(PODS) if evicted else ():
        if pod["spec"].get("nodeName") in nodes:
            await world.delete(PODS, pod["metadata"]["name"])


@pytest.mark.parametrize(("maximum", "wait"), [(20, 3), (6, 25)])
async def test_unreachable_nodes_that_stay_do_not_stall_their_pods(
    world, autoscaler, maximum, wait
):
    _, *silent = await full_group(world, autoscaler, 6, 20, maximum=maximum)
    await fall_silent(world, silent)
    await autoscaler.run_for(minutes(wait))
    pods = await world.running_pods("web")
    assert len([pod for pod in pods if pod["spec"]["nodeName"] not in silent]) == 6

    await autoscaler.run_for(minutes(25 - wait))
    assert sorted(victims(autoscaler)) == silent
    assert await world.replicas("a") == 6


async def test_a_group_that_is_cut_off_keeps_the_nodes_that_have_pods(world, autoscaler):
    _, *silent = await full_group(world, autoscaler, 6, 20)
    await world.add_group("roomy", replicas=1, minimum=1, node_cpu="64")
    await fall_silent(world, silent, evicted=False)
    await autoscaler.restart(scale_down_utilization_threshold=0.9)
    await autoscaler.run_for(minutes(25))
    assert (bought(autoscaler), victims(autoscaler)) == ([], [])


@pytest.mark.parametrize("minimum", [0, 2])
async def test_a_lost_machine_makes_way_at_the_maximum(world, autoscaler, minimum):
    lost, _ = await full_group(world, autoscaler, 2, 20, minimum=minimum, maximum=2)
    await world.reclaim(lost)
    await autoscaler.run_for(minutes(3))
    assert len(await world.running_pods("web")) == 2
    assert victims(autoscaler) == [lost]


async def test_a_lost_machine_makes_way_only_once_its_pods_have_left_it(world, autoscaler):
    lost, _ = await full_group(world, autoscaler, 2, 20, maximum=2)
    await world.scale_workload("web", 3)
    await world.reclaim(lost)
    await autoscaler.run_for(minutes(3))
    assert len(await world.running_pods("web")) == 2
    assert not autoscaler.events(VictimSpared)


async def test_a_health_check_that_replaces_a_lost_machine_is_left_to_it(world, autoscaler):
    lost, _ = await full_group(world, autoscaler, 2, 20)
    await world.add_health_check("a")
    await world.reclaim(lost)
    await autoscaler.run_for(minutes(20))
    assert len(await world.running_pods("web")) == 2
    assert (bought(autoscaler), victims(autoscaler)) == ([], [])


async def test_a_pool_that_keeps_a_lost_machine_gets_another_at_its_minimum(world, autoscaler):
    [lost] = await world.add_group("a", kind="MachinePool", replicas=1, minimum=1)
    await autoscaler.start()
    await world.reclaim(lost)
    await autoscaler.run_for(minutes(25))

    assert victims(autoscaler) == [lost]
    assert len(await world.node_names("a")) == 1
    assert not autoscaler.events(ReplicasWritten)


async def test_a_lost_machine_that_stalls_a_rollout_is_replaced(world, autoscaler):
    """It has no replica of its own to give back, since it is the surge."""
    [old] = await world.add_group("a", replicas=1)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.start_rollout("a", not_ready_seconds=60)
    await autoscaler.run_for(minutes(1.5))
    [lost] = set(await world.machine_names("a")) - {old}
    await world.reclaim(lost)
    await autoscaler.run_for(minutes(30))

    assert victims(autoscaler) == [lost]
    assert {old, lost}.isdisjoint(await world.machine_names("a"))
    assert len(await world.running_pods("web")) == 1


async def test_a_lost_machine_is_replaced_at_the_minimum(world, autoscaler):
    lost, kept = await world.add_group("a", replicas=2, minimum=2)
    await autoscaler.start()
    await world.reclaim(lost)
    await autoscaler.run_for(minutes(17))

    assert kept in (nodes := await world.node_names("a"))
    assert len(nodes) == 2
    assert [each.replace for each in autoscaler.events(RemovalDecided)] == [True]
    assert not autoscaler.events(ReplicasWritten)


@pytest.mark.parametrize("suffix", ["", "-renamed"])
async def test_a_node_that_registers_again_at_the_last_moment_is_spared(world, autoscaler, suffix):
    node, _ = await world.add_group("a", replicas=2, minimum=2)
    document = await world.get(NODES, node)
    await autoscaler.start()
    await world.delete(NODES, node)
    await autoscaler.until(RemovalDecided, within=minutes(16))
    await world.create(NODES, node + suffix, spec=document["spec"], status=document["status"])
    await autoscaler.until(VictimSpared)
    await autoscaler.run_for(minutes(20))
    assert node in await world.machine_names("a")


async def test_nodes_that_vanish_as_they_start_are_not_bought_without_end(world, autoscaler):
    await world.add_group("a", not_ready_seconds=600)
    await world.add_pod("job", cpu="3")
    await autoscaler.start()
    await world.until(lambda: world.node_names("a"))
    await autoscaler.run_for(minutes(0.1))
    await world.reclaim(*await world.node_names("a"))
    await autoscaler.run_for(minutes(4))
    assert bought(autoscaler) == [("a", 1)]

    await world.delete(PODS, "job")
    await until_size(world, "a", 0, within=minutes(12))

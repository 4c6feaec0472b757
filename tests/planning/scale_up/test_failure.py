"""When a node does not come, or someone else has a say in the group."""

import asyncio
from itertools import pairwise

import pytest

from controller.model.events.promises import MachineAwaited, NodeArrived, PromiseBroken, PromiseHeld
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import (
    DuplicateSuppressed,
    ScaleUpAbandoned,
    ScaleUpDecided,
    ScaleUpDeclined,
)
from controller.model.names import ZONE_LABEL
from controller.model.reasons.limits import GroupUnhealthy, Paused, ReplicasContested
from controller.model.reasons.promises import HeldByPreflight, SlotBlocked, Superseded
from controller.model.reasons.scale_up import AwaitsRetry
from controller.simulation import kinds, names
from controller.simulation.provider import BootFault
from tests.planning.scale_up.outcomes import assessment, blockers_by_group
from tests.world import minutes, name_of, sizes

pytestmark = pytest.mark.virtual_time


def times(autoscaler, kind):
    return [entry.time for entry in autoscaler.entries if isinstance(entry.event, kind)]


def grown(autoscaler):
    return [name_of(decided.group) for decided in autoscaler.events(ScaleUpDecided)]


@pytest.fixture
async def preferred_and_fallback(world):
    await world.add_group("a")
    await world.add_group("b", node_cpu="5")


@pytest.mark.parametrize("health_check", [False, True])
async def test_a_timeout_backs_off_and_the_next_group_grows_at_once(
    world, autoscaler, preferred_and_fallback, health_check
):
    await world.break_group("a", BootFault.NEVER_BOOTS, "Waiting for an address")
    if health_check:
        # It replaces the Machine after ten minutes, which must not start the clock again.
        await world.add_health_check("a")
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    broken = await autoscaler.until(PromiseBroken)
    await world.until_running("web", 1)

    first, second = times(autoscaler, ScaleUpDecided)
    assert grown(autoscaler) == ["a", "b"]
    assert minutes(15) <= second - first < minutes(15.5)
    assert "Waiting for an address" in broken.cause.explain()


async def test_later_scale_ups_do_not_extend_a_deadline(world, autoscaler, preferred_and_fallback):
    await world.break_group("a", BootFault.NEVER_BOOTS)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.run_for(minutes(10))
    await world.scale_workload("web", 2)
    await autoscaler.until(PromiseBroken, 2)

    made, broken = times(autoscaler, ScaleUpDecided), times(autoscaler, PromiseBroken)
    waited = [end - start for start, end in zip(made, broken, strict=False)]
    assert all(minutes(15) <= wait < minutes(15.1) for wait in waited)
    await world.until_running("web", 2)


async def test_a_terminal_failure_is_not_waited_out(world, autoscaler, preferred_and_fallback):
    await world.break_group("a", BootFault.FAILS, "the image does not exist")
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1, within=minutes(4))
    assert "the image does not exist" in autoscaler.events(PromiseBroken)[0].cause.explain()


async def test_a_node_that_never_becomes_ready_breaks_its_promise(
    world, autoscaler, preferred_and_fallback
):
    await world.change_group("a", not_ready_seconds=10**6)
    await world.add_workload("web", cpu="3")
    await autoscaler.start(max_node_provision_time="2m", max_node_startup_time="10m")
    await world.until_running("web", 1, within=minutes(13))
    assert times(autoscaler, PromiseBroken)[0] - times(autoscaler, ScaleUpDecided)[0] > minutes(10)


async def test_backoff_doubles_up_to_its_limit_and_survives_restarts(world, autoscaler):
    await world.add_group("a")
    autoscaler.management.refuse(422, verb="patch", kind="MachineDeployment")
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    for failures in range(1, 7):
        await autoscaler.until(ScaleUpAbandoned, failures, within=minutes(40))
        await autoscaler.restart()

    tries = times(autoscaler, ScaleUpDecided)
    gaps = [round((b - a) / minutes(1)) for a, b in pairwise(tries)]
    assert gaps == [5, 10, 20, 30, 30]


@pytest.mark.parametrize("status", [403, 500])
async def test_a_group_that_rejects_writes_and_unready_nodes_of_no_group_stop_no_other(
    world, autoscaler, preferred_and_fallback, status
):
    for number in range(10):
        await world.add_node(f"ungrouped-{number}")
        await world.set_node_ready(f"ungrouped-{number}", False)
    autoscaler.management.refuse(status, verb="patch", name="a")
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until(lambda: world.replicas("b"), equals=1, within=1 if status == 403 else 35)
    assert await world.replicas("a") == 0


async def test_an_unhealthy_group_does_not_grow_but_others_do(world, autoscaler):
    nodes = await world.add_group("a", replicas=4)
    await world.add_group("b", node_cpu="5")
    await autoscaler.run_for(minutes(20))
    await autoscaler.start()
    for node in nodes:
        await world.set_node_ready(node, False)
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1)

    assert await sizes(world) == {"a": 4, "b": 1}
    assert assessment(autoscaler, "a").blocker == GroupUnhealthy(4, 4)


async def test_a_preflight_hold_is_not_a_stock_out(world, autoscaler, preferred_and_fallback):
    await world.upgrade_control_plane()
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.run_for(minutes(40))
    assert isinstance(autoscaler.events(DuplicateSuppressed)[-1].held, HeldByPreflight)

    await world.upgrade_control_plane(finished=True)
    await world.until_running("web", 1)
    assert await sizes(world) == {"a": 1, "b": 0}
    assert not autoscaler.events(PromiseBroken)


async def stall_a_deletion(world, maximum):
    """Takes group `a` from three full nodes to two, and leaves the third draining for ever."""
    nodes = await world.add_group("a", replicas=3, maximum=maximum)
    await world.add_workload("filler", cpu="3", on=nodes)
    await world.until_running("filler", 3)
    await world.add_budget("filler", max_unavailable=0)
    await world.scale_group("a", 2)


async def test_a_slot_behind_a_drain_is_not_bought_while_another_group_fits(world, autoscaler):
    await stall_a_deletion(world, maximum=5)
    await world.add_group("b", node_cpu="5")
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1, within=minutes(2))
    assert await sizes(world) == {"a": 2, "b": 1}


async def test_as_a_last_resort_replicas_outnumber_the_draining_machine(world, autoscaler):
    await stall_a_deletion(world, maximum=5)
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await world.until_running("web", 1, within=minutes(2))
    await autoscaler.run_for(minutes(60))

    assert await world.replicas("a") == 4
    assert not autoscaler.events(PromiseBroken)
    assert isinstance(autoscaler.events(PromiseHeld)[-1].reason, SlotBlocked)


async def test_the_wait_for_a_drain_is_explained(world, autoscaler):
    await stall_a_deletion(world, maximum=3)
    await autoscaler.start()
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(5))
    assert await world.replicas("a") == 2
    assert isinstance(blockers_by_group(autoscaler, "web")["a"], SlotBlocked)


async def test_a_repair_is_waited_for(world, autoscaler):
    [node] = await world.add_group("a", replicas=1)
    await world.add_group("b", node_cpu="5")
    await world.add_workload("web", cpu="3", on=[node])
    await autoscaler.start()
    await world.delete(kinds.MACHINES, node)
    await autoscaler.settle()

    assert await world.running_pods("web")
    assert await sizes(world) == {"a": 1, "b": 0}


async def test_a_value_that_we_have_not_seen_is_never_overwritten(world, autoscaler):
    nodes = await world.add_group("a", replicas=3)
    await world.add_workload("web", cpu="3", on=nodes)
    await autoscaler.start()
    autoscaler.management.before_write(lambda _: world.scale_group("a", 8))
    await world.scale_workload("web", 4)
    await autoscaler.settle()

    assert await world.replicas("a") == 8
    assert [found.reason for found in autoscaler.events(ScaleUpAbandoned)] == [
        Superseded(8, "kubectl")
    ]


async def test_a_conflict_over_status_is_retried_without_backoff(
    world, autoscaler, preferred_and_fallback
):
    def touch_status(_):
        return world.patch(kinds.MACHINE_DEPLOYMENTS, "a", status={"phase": "Unknown"})

    autoscaler.management.before_write(touch_status)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1)

    assert autoscaler.management.requests["patch", "MachineDeployment"] == 2
    assert grown(autoscaler) == ["a"]


async def test_a_stale_view_is_not_acted_on(world, autoscaler):
    await world.add_group("a")
    await autoscaler.start()
    fault = autoscaler.workload.refuse(401, kind="Node")
    autoscaler.workload.cut_watches()
    await autoscaler.run_for(minutes(1))
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(10))
    assert await world.replicas("a") == 0

    fault.lift()
    await world.until_running("web", 1)


async def test_an_intent_that_outlived_its_pods_is_dropped(world, autoscaler):
    await world.add_group("a")
    await world.add_workload("web", cpu="3")
    autoscaler.management.before_write(lambda _: asyncio.Event().wait())
    await autoscaler.start()
    await autoscaler.until(ScaleUpDecided)
    await autoscaler.run_for(minutes(0.1))
    await autoscaler.kill()
    await world.scale_workload("web", 0)
    await autoscaler.run_for(minutes(10))

    await autoscaler.start()
    await autoscaler.settle()
    assert await world.replicas("a") == 0


@pytest.mark.parametrize("how", ["annotation", "cluster"])
async def test_a_paused_group_does_not_grow_and_its_clock_stops(world, autoscaler, how):
    await world.add_group("a", boot_seconds=25 * 60)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.run_for(minutes(1))
    await world.pause("a", how)
    await world.scale_workload("web", 2)
    await autoscaler.run_for(minutes(20))
    assert await world.replicas("a") == 1
    assert blockers_by_group(autoscaler) == {"a": Paused(how)}

    await world.scale_workload("web", 1)
    await world.pause("a", how, paused=False)
    await world.until_running("web", 1)
    assert not autoscaler.events(PromiseBroken)


async def test_replicas_in_a_topology_are_named_before_the_first_write(world, autoscaler):
    await world.add_group("a", replicas=1)
    await world.pin_in_topology("a", 1)
    await world.add_workload("web", replicas=2, cpu="3")
    await autoscaler.start()
    await autoscaler.settle()
    assert blockers_by_group(autoscaler)["a"].code == "TopologyOwnsReplicas"
    assert not autoscaler.events(ScaleUpDecided)

    await world.pin_in_topology("a", None)
    await world.until_running("web", 2)


async def reset_replicas(world, autoscaler, times, every, to=0):
    gitops = world.management_server.client("argocd-controller")
    for _ in range(times):
        await autoscaler.run_for(minutes(every / 60))
        await gitops.patch(world.group_ref("a"), {"spec": {"replicas": to}})


@pytest.mark.parametrize(("resets", "every"), [(3, 3), (200, 3), (10, 60)])
async def test_a_group_grows_within_a_minute_of_the_last_reset(world, autoscaler, resets, every):
    await world.add_group("a", shutdown_seconds=1)
    await world.add_workload("web", replicas=3, cpu="3")
    await autoscaler.start()
    await reset_replicas(world, autoscaler, resets, every)
    await autoscaler.restart()
    await world.until(lambda: world.replicas("a"), equals=1, within=60)
    await world.until(lambda: world.replicas("a"), equals=3, within=60)


async def test_a_writer_that_keeps_reverting_is_named_and_costs_a_machine_a_try(world, autoscaler):
    await world.add_group("a", shutdown_seconds=1)
    await world.add_workload("web", replicas=5, cpu="3")
    await autoscaler.start()
    await reset_replicas(world, autoscaler, 200, every=3)

    raised_to = [each.replicas_after for each in autoscaler.events(ScaleUpDecided)]
    assert raised_to[3:] == [1] * 12
    found = assessment(autoscaler, "a")
    assert isinstance(found.blocker, ReplicasContested)
    assert [each.manager for each in (found.blocker, *found.warnings)] == ["argocd-controller"] * 2

    await autoscaler.run_for(minutes(31))
    assert (assessment(autoscaler, "a").blocker, assessment(autoscaler, "a").warnings) == (None, ())


@pytest.mark.parametrize("kind", ["MachineDeployment", "MachinePool"])
async def test_resets_that_cost_nodes_hold_growth_for_longer_each_time(world, autoscaler, kind):
    await world.add_group("a", kind=kind, shutdown_seconds=1)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await reset_replicas(world, autoscaler, 4, every=420)
    await autoscaler.restart()
    await reset_replicas(world, autoscaler, 13, every=420)

    gaps = [later - earlier for earlier, later in pairwise(times(autoscaler, ScaleUpDecided))]
    assert [round(gap / minutes(1)) for gap in gaps] == [7, 7, 7 + 30, 5 + 60]
    assert isinstance(assessment(autoscaler, "a").blocker, ReplicasContested)


@pytest.mark.parametrize("sign", ["bounds", "owner"])
async def test_a_long_hold_ends_when_the_group_shows_a_change(world, autoscaler, sign):
    await world.add_group("a", shutdown_seconds=1)
    await world.add_workload("web", replicas=3, cpu="3")
    await autoscaler.start()
    await reset_replicas(world, autoscaler, 3, every=300)
    await autoscaler.run_for(minutes(5))
    assert await world.replicas("a") == 0

    change = {"metadata": {"annotations": {names.MAX_SIZE: "7"}}}
    person = world.management_server.client("kubectl")
    await person.patch(
        world.group_ref("a"), change if sign == "bounds" else {"spec": {"replicas": 1}}
    )
    await world.until(lambda: world.replicas("a"), equals=3, within=60)


async def test_a_long_hold_on_growth_keeps_no_idle_node(world, autoscaler):
    nodes = await world.add_group("a", replicas=1, shutdown_seconds=1)
    await world.add_workload("web", on=nodes, replicas=2, cpu="3")
    await autoscaler.start(scale_down_enabled=True)
    await reset_replicas(world, autoscaler, 3, every=300, to=1)
    await world.scale_workload("web", 0)
    await world.until(lambda: world.replicas("a"), equals=0, within=minutes(15))
    assert isinstance(assessment(autoscaler, "a").blocker, ReplicasContested)


async def test_pods_go_to_a_group_that_nobody_resets(world, autoscaler, preferred_and_fallback):
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await reset_replicas(world, autoscaler, 100, every=3)
    assert await sizes(world) == {"a": 0, "b": 1}
    assert grown(autoscaler).count("a") <= 3


async def test_the_slot_of_an_unreadable_machine_is_no_node_on_its_way(world, autoscaler):
    _, node = nodes = await world.add_group("a", replicas=2)
    await world.add_workload("web", on=nodes, cpu="3")
    await world.patch(kinds.MACHINES, node, spec={"failureDomain": 7})
    await autoscaler.start()
    await world.scale_workload("web", 3)
    await world.until_running("web", 3, within=minutes(3))
    await autoscaler.run_for(minutes(20))

    assert await world.replicas("a") == 3
    assert not autoscaler.events(PromiseBroken)


@pytest.mark.parametrize(
    ("settings", "grows"),
    [
        ({}, False),
        ({"ok_total_unready_count": 4}, True),
        ({"max_total_unready_percentage": 80}, True),
    ],
)
async def test_either_flag_makes_unready_nodes_tolerable(world, autoscaler, settings, grows):
    healthy, *sick = await world.add_group("a", replicas=5)
    for node in sick:
        await world.set_node_ready(node, False)
    await world.add_workload("web", on=[healthy], replicas=2, cpu="3")
    await autoscaler.start(max_node_startup_time="0s", **settings)
    await autoscaler.run_for(minutes(1))
    assert await world.replicas("a") == 5 + grows


async def test_the_replacement_of_a_young_node_that_broke_gets_all_of_its_time(world, autoscaler):
    [node] = await world.add_group("a", replicas=1, boot_seconds=200)
    await autoscaler.start(max_node_provision_time="6m", scale_down_enabled=False)
    await world.set_node_ready(node, False)
    await autoscaler.run_for(minutes(4.5))

    await world.delete(kinds.MACHINES, node)
    await autoscaler.run_for(minutes(10))

    assert len(autoscaler.events(NodeArrived)) == 1
    assert not autoscaler.events(PromiseBroken)


async def test_a_machine_that_comes_during_a_take_back_is_not_written_off_with_it(
    world, autoscaler
):
    await world.add_group("a", fault=BootFault.NEVER_BOOTS, boot_seconds=400)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    autoscaler.management.latency_seconds = 2
    await autoscaler.until(PromiseBroken)
    await world.until(lambda: world.replicas("a"), equals=0)
    await world.change_group("a", fault=None)
    await world.scale_group("a", 2)
    await world.until_running("web", 1, within=minutes(10))

    assert grown(autoscaler) == ["a"]
    assert len(autoscaler.events(RemovalDecided)) == 1


@pytest.mark.parametrize("fault", [BootFault.OUT_OF_STOCK, BootFault.NEVER_BOOTS])
async def test_retries_in_one_zone_buy_no_empty_nodes_in_another(world, autoscaler, fault):
    await world.add_group("east", zone="east", fault=fault)
    await world.add_group("west", zone="west")
    await world.add_node("full-east", node_cpu="1", zone="east")
    await world.add_workload("web", replicas=6, cpu="3", spread_over=ZONE_LABEL)
    await autoscaler.start(scale_down_enabled=True)
    await autoscaler.run_for(minutes(180))

    assert grown(autoscaler).count("east") > 3
    assert grown(autoscaler).count("west") == 1
    assert (await world.replicas("west"), len(await world.running_pods())) == (1, 1)
    assert AwaitsRetry("MachineDeployment/default/east") in [
        declined.reason for declined in autoscaler.events(ScaleUpDeclined)
    ]

    await world.repair_group("east")
    await world.until_running("web", 6, within=minutes(50))
    assert await sizes(world) == {"east": 3, "west": 3}


async def test_a_machine_gets_its_trial_if_the_deadline_passed_before_a_hold_was_seen(
    world, autoscaler
):
    await world.add_group("a", maximum=1, shutdown_seconds=60)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    awaited = await autoscaler.until(MachineAwaited)
    await autoscaler.kill()
    await asyncio.sleep(minutes(20).total_seconds())
    await world.delete(kinds.MACHINES, name_of(awaited.machine))
    await autoscaler.start()
    await autoscaler.until(NodeArrived)

    assert isinstance(autoscaler.events(PromiseHeld)[0].reason, SlotBlocked)
    assert not autoscaler.events(PromiseBroken)

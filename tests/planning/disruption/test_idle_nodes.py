"""Idle nodes, through the real controller."""

import asyncio

import pytest

from controller.kube.resources import NODES
from controller.model.events.lifecycle import PassPlanned, StillWatching, ViewLost
from controller.model.events.promises import NodeArrived
from controller.model.events.removal import MachineRemoved, RemovalAbandoned, RemovalDecided
from controller.model.events.scale_down import NodeUnneeded, RemovalDeferred
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.names import FENCE_TAINT, HOSTNAME_LABEL, SOFT_TAINT, ZONE_LABEL
from controller.planning.disruption import scan
from controller.simulation.documents import dig
from controller.simulation.kinds import MACHINES
from controller.simulation.provider import BootFault
from tests.planning.disruption.stories import (
    BRISK,
    minutes_until,
    until_machines,
    victims,
    why_kept,
)
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time


@pytest.fixture
async def pair(world):
    """A busy node and an idle one."""
    busy, idle = await world.add_group("a", replicas=2, minimum=1)
    await world.add_workload("web", on=[busy], cpu="3")
    return busy, idle


async def test_an_idle_node_is_tainted_and_goes_and_then_nothing_is_logged(world, autoscaler, pair):
    busy, idle = pair
    await autoscaler.start()
    await autoscaler.run_for(minutes(9))
    assert [await world.taint_keys(node) for node in pair] == [[], [SOFT_TAINT]]

    await until_machines(world, "a", [busy])
    await autoscaler.settle()
    assert minutes_until(autoscaler, RemovalDecided) == pytest.approx(10, abs=0.1)
    assert (victims(autoscaler), await world.replicas("a")) == ([idle], 1)
    assert 17 <= len(autoscaler.events(StillWatching)) <= 20

    logged = len(autoscaler.entries)
    await autoscaler.run_for(minutes(20))
    assert len(autoscaler.entries) == logged


async def test_a_node_that_is_needed_again_loses_its_soft_taint(world, autoscaler, pair):
    await autoscaler.start()
    await autoscaler.run_for(minutes(2))
    await world.scale_workload("web", 2)
    await autoscaler.run_for(minutes(10))
    assert await world.taint_keys(pair[1]) == []
    assert not victims(autoscaler)


async def test_a_crash_loop_does_not_reset_the_timer(world, autoscaler, pair):
    await autoscaler.start()
    for _ in range(2):
        await autoscaler.run_for(minutes(4.9))
        await autoscaler.restart()
    await autoscaler.until(RemovalDecided)
    assert 10 < minutes_until(autoscaler, RemovalDecided) <= 11


async def test_a_long_outage_is_no_evidence_of_idleness(world, autoscaler, pair):
    await autoscaler.start()
    await autoscaler.run_for(minutes(9))
    await autoscaler.kill()
    await asyncio.sleep(30 * 60)
    await autoscaler.start()
    await autoscaler.until(RemovalDecided)
    assert minutes_until(autoscaler, RemovalDecided) == pytest.approx(49, abs=0.2)


async def test_time_without_a_view_is_added_to_the_timer(world, autoscaler, pair):
    await autoscaler.start()
    await autoscaler.run_for(minutes(8))
    autoscaler.workload.disconnect()
    await autoscaler.until(ViewLost)
    await autoscaler.run_for(minutes(3))
    autoscaler.workload.reconnect()
    await autoscaler.until(RemovalDecided)
    assert 13 <= minutes_until(autoscaler, RemovalDecided) < 15


async def test_a_takeover_clears_an_old_fence_and_never_a_persons_cordon(world, autoscaler):
    fenced, cordoned = nodes = await world.add_group("a", replicas=2)
    await world.add_workload("web", on=nodes, cpu="3")
    await world.taint(fenced, f"{FENCE_TAINT}=1:NoSchedule")
    await world.cordon(cordoned)
    await autoscaler.start(**BRISK)
    await autoscaler.settle()
    assert await world.taint_keys(fenced) == []
    assert dig(await world.get(NODES, cordoned), "spec.unschedulable")


async def test_a_young_node_is_kept_untainted_until_its_own_age_is_reached(world, autoscaler):
    [node] = await world.add_group("a", replicas=1)
    await asyncio.sleep(5 * 60)
    await autoscaler.start(**BRISK, scale_down_min_node_age="30m")
    await autoscaler.run_for(minutes(24))
    assert why_kept(autoscaler, node).code == "NodeTooYoung"
    assert await world.taint_keys(node) == []
    await autoscaler.until(RemovalDecided)
    assert minutes_until(autoscaler, RemovalDecided) == pytest.approx(26, abs=0.2)


@pytest.mark.parametrize("how", ["annotation", "cluster"])
async def test_a_paused_group_is_not_touched_and_its_nodes_still_count(
    world, autoscaler, pair, how
):
    [other] = await world.add_group("b", replicas=1)
    await world.pause("a", how)
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(5))
    assert why_kept(autoscaler, pair[1]).code == "Paused"
    assert await world.taint_keys(pair[1]) == []
    assert victims(autoscaler) == ([] if how == "cluster" else [other])

    await world.scale_workload("web", 2)
    await world.until_running("web", 2)
    assert not autoscaler.events(ScaleUpDecided)


async def test_a_machine_that_is_slow_to_go_is_not_chosen_twice(world, autoscaler, pair):
    busy, idle = pair
    await world.change_group("a", minimum=0)
    await world.hook(idle, "pre-terminate")
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(10))
    await autoscaler.restart(lose_log=True)
    await autoscaler.run_for(minutes(5))
    await world.hook(idle, "pre-terminate", held=False)
    await until_machines(world, "a", [busy])
    assert (victims(autoscaler), await world.replicas("a")) == ([idle], 1)


async def test_a_machine_that_someone_else_deletes_is_replaced_and_ours_goes_too(world, autoscaler):
    failing, idle, busy = await world.add_group("a", replicas=3, minimum=2)
    await world.add_workload("web", on=[busy], cpu="3")
    await world.hook(failing, "pre-terminate")
    await world.delete(MACHINES, failing)
    await autoscaler.start(**BRISK)
    await autoscaler.until(MachineRemoved)
    await world.hook(failing, "pre-terminate", held=False)
    await autoscaler.settle()
    machines = await world.machine_names("a")
    assert victims(autoscaler) == [idle]
    assert len(machines) == 2
    assert set(machines) & {failing, idle, busy} == {busy}


async def test_demand_during_our_own_slow_drain_goes_to_another_group(world, autoscaler, pair):
    await world.change_group("a", maximum=2)
    await world.add_group("b")
    await world.hook(pair[1], "pre-drain")
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(2))
    await world.scale_workload("web", 2)
    await world.until_running("web", 2)
    assert await sizes(world) == {"a": 1, "b": 1}


async def test_a_pod_under_two_budgets_keeps_its_node_and_both_are_named(world, autoscaler, pair):
    await world.add_workload("api", on=[pair[1]])
    for name in ("first", "second"):
        await world.add_budget("api", name=name, max_unavailable=1)
    await autoscaler.start(**BRISK)
    await autoscaler.settle()
    assert why_kept(autoscaler, pair[1]).budgets == ("default/first", "default/second")
    assert not victims(autoscaler)


async def test_nodes_that_share_a_budget_go_one_at_a_time(world, autoscaler):
    busy, *idle = await world.add_group("a", replicas=3)
    await world.add_workload("web", on=[busy], cpu="3")
    await world.add_workload("api", on=idle, start_seconds=20)
    await world.add_budget("api", max_unavailable=1)
    await world.until_running("api", 2)
    await world.hook(idle[0], "pre-drain")
    await autoscaler.start(**BRISK, max_drain_parallelism=5)
    await autoscaler.run_for(minutes(4))
    assert victims(autoscaler) == idle[:1]
    assert autoscaler.events(RemovalDeferred)[0].reason.code == "BudgetInUse"

    await world.hook(idle[0], "pre-drain", held=False)
    await until_machines(world, "a", [busy])
    assert not autoscaler.events(ScaleUpDecided)


async def test_a_pool_without_machines_grows_but_does_not_shrink(world, autoscaler):
    busy, idle = await world.add_group(
        "p", replicas=2, kind="MachinePool", pool_has_machines=False, declares="annotations"
    )
    await world.add_workload("web", on=[busy], cpu="3")
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(3))
    assert why_kept(autoscaler, idle).code == "PoolWithoutMachines"
    await world.scale_workload("web", 3)
    await world.until_running("web", 3)
    assert (await world.replicas("p"), victims(autoscaler)) == (3, [])


async def test_a_pool_that_another_autoscaler_sizes_is_left_alone(world, autoscaler):
    theirs = {"cluster.x-k8s.io/replicas-managed-by": "external-autoscaler"}
    [node] = await world.add_group("p", replicas=1, kind="MachinePool", annotations=theirs)
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(3))
    assert why_kept(autoscaler, node).code == "ExternallyScaled"


async def test_a_group_that_rejects_writes_does_not_stop_the_others(world, autoscaler):
    [stuck], [idle] = [await world.add_group(name, replicas=1) for name in "ab"]
    for index in range(10):
        await world.add_node(f"unmanaged-{index}")
        await world.set_node_ready(f"unmanaged-{index}", False)
    await world.add_pod("job", on=idle, run_seconds=90)
    autoscaler.management.refuse(403, verb="patch", name=stuck)
    await autoscaler.start(**BRISK)
    await until_machines(world, "b", [])
    assert autoscaler.events(RemovalAbandoned)
    assert await sizes(world) == {"a": 1, "b": 0}


async def test_a_pod_stays_in_the_zone_of_its_volume(world, autoscaler):
    [other] = await world.add_group("za", replicas=1, minimum=1, zone="a")
    [home] = await world.add_group("zb", replicas=1, zone="b")
    await world.add_volume("data", topology={ZONE_LABEL: "b"})
    await world.add_workload("db", on=[home], claims=["data"])
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(3))
    reason = why_kept(autoscaler, home)
    assert (reason.code, reason.example) == ("NoPlaceForPod", other)
    assert ZONE_LABEL in reason.explain()


async def test_a_node_that_goes_is_no_spread_domain_and_its_drain_buys_nothing(world, autoscaler):
    nodes = await world.add_group("a", replicas=5, minimum=4, shutdown_seconds=480)
    await world.add_workload("web", on=nodes, spread_over=HOSTNAME_LABEL)
    await autoscaler.start(**BRISK)
    await autoscaler.until(MachineRemoved)
    await world.until_running("web", 5)
    assert await world.replicas("a") == 4
    assert not autoscaler.events(ScaleUpDecided)


async def test_a_node_whose_provider_id_is_shared_is_never_removed(world, autoscaler, pair):
    await world.add_node("twin")
    provider_id = dig(await world.get(NODES, pair[1]), "spec.providerID")
    await world.patch(NODES, "twin", spec={"providerID": provider_id.upper()})
    await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(3))
    assert why_kept(autoscaler, pair[1]).code == "IdentityInDoubt"
    assert not victims(autoscaler)


async def test_provider_ids_that_only_end_alike_are_told_apart(world, autoscaler, pair):
    await world.add_node("namesake")
    provider_id = dig(await world.get(NODES, pair[1]), "spec.providerID")
    alike = f"other://pool-b/{provider_id.rpartition('/')[2]}"
    await world.patch(NODES, "namesake", spec={"providerID": alike})
    await autoscaler.start(**BRISK)
    await until_machines(world, "a", pair[:1])
    assert why_kept(autoscaler, "namesake").code == "InNoGroup"


async def test_a_scan_that_takes_many_passes_finds_the_last_node_and_replays(
    monkeypatch, world, autoscaler
):
    # It is the first fixture, so it still holds when `autoscaler` replays the log at teardown.
    monkeypatch.setattr(scan, "NODES_PER_SLICE", 2)
    *pinned, movable = await world.add_group("a", replicas=7)
    for node in pinned:
        await world.add_pod(f"bare-{node}", on=node)
    await world.add_workload("web", on=[movable], cpu="1")
    await autoscaler.start(**BRISK)
    await until_machines(world, "a", pinned)
    await autoscaler.settle()
    assert [marker.cursor for marker in autoscaler.events(PassPlanned) if marker.cursor] == [
        2,
        4,
        6,
    ]


async def test_a_dry_run_decides_once_and_comes_to_rest(world, autoscaler, pair):
    await autoscaler.start(**BRISK, dry_run=True)
    await autoscaler.run_for(minutes(35))
    logged = len(autoscaler.entries)
    await autoscaler.run_for(minutes(45))
    assert len(autoscaler.entries) == logged
    assert victims(autoscaler) == [pair[1]]
    assert len(autoscaler.events(NodeUnneeded)) == 1
    assert (await world.replicas("a"), await world.taint_keys(pair[1])) == (2, [])

    await autoscaler.restart(dry_run=False)
    await until_machines(world, "a", pair[:1])


async def undo_decrements(world, autoscaler, times):
    """Returns how many minutes each decrement took to come."""
    gitops, waits = world.management_server.client("argocd-controller"), []
    for _ in range(times):
        waits.append(0)
        while await world.replicas("a") == 3:
            await autoscaler.run_for(minutes(2))
            waits[-1] += 2
        await autoscaler.run_for(minutes(3))
        await gitops.patch(world.group_ref("a"), {"spec": {"replicas": 3}})
    return waits


async def test_undone_decrements_cost_one_node_at_doubling_intervals(world, autoscaler):
    await world.add_group("a", replicas=3)
    await autoscaler.start()
    waits = await undo_decrements(world, autoscaler, 5)
    assert [len(each.victims) for each in autoscaler.events(RemovalDecided)] == [3, 3, 3, 1, 1]
    assert waits[3:] == pytest.approx([30, 60], abs=2)

    await autoscaler.restart()
    await autoscaler.run_for(minutes(119))
    assert await world.replicas("a") == 3
    await world.until(lambda: world.replicas("a"), equals=2, within=minutes(2))
    await world.until(lambda: world.replicas("a"), equals=0, within=minutes(31))


async def test_undone_decrements_hold_up_neither_growth_nor_a_take_back(world, autoscaler):
    await world.add_group("a", replicas=3, boot_seconds=120)
    await autoscaler.start()
    await undo_decrements(world, autoscaler, 3)
    await world.until_nodes("a", 3)
    await world.add_workload("web", replicas=4, cpu="3")
    await world.until(lambda: world.replicas("a"), equals=4, within=20)
    await autoscaler.run_for(minutes(0.1))
    [new] = set(await world.machine_names("a")) - set(await world.node_names("a"))
    await world.break_machine(new, BootFault.FAILS)
    await world.until(lambda: world.replicas("a"), equals=3, within=60)


async def test_a_node_that_only_a_probe_showed_to_be_needed_stays(world, autoscaler):
    [first] = await world.add_group("a", replicas=1)
    await world.add_workload("base", on=[first], cpu="3")
    world.scheduler.refuse("web")
    await world.add_workload("web")
    await autoscaler.start(**BRISK)
    probe = (await autoscaler.until(NodeArrived)).node
    await world.cordon(first)
    world.scheduler.refuse("web", None)
    await world.until_running("web", 1)
    await world.cordon(first, cordoned=False)
    await autoscaler.run_for(minutes(10))

    assert victims(autoscaler) == []
    assert why_kept(autoscaler, probe).code == "RefusedElsewhere"
    await world.scale_workload("web", 0)
    await until_machines(world, "a", [first])


async def test_a_fence_that_is_being_cleared_delays_no_removal(world, autoscaler):
    fenced, idle = await world.add_group("a", replicas=2)
    await world.add_workload("base", on=[fenced], cpu="3")
    await world.add_workload("web", on=[idle])
    await world.taint(fenced, f"{FENCE_TAINT}=1:NoSchedule")
    autoscaler.workload.lag("Node", 3)
    await autoscaler.start(**BRISK)
    await autoscaler.until(RemovalDecided, within=minutes(2))


async def test_a_fence_that_is_being_cleared_buys_no_node(world, autoscaler):
    [fenced] = await world.add_group("a", replicas=1)
    await world.taint(fenced, f"{FENCE_TAINT}=1:NoSchedule")
    await world.add_workload("web", cpu="3")
    await asyncio.sleep(5)
    autoscaler.workload.lag("", 3)
    await autoscaler.start()
    await autoscaler.run_for(minutes(1))
    assert not autoscaler.events(ScaleUpDecided)


async def test_a_fence_that_cannot_be_cleared_strands_no_pod(world, autoscaler):
    [fenced] = await world.add_group("a", replicas=1)
    await world.taint(fenced, f"{FENCE_TAINT}=1:NoSchedule")
    await world.add_workload("web", cpu="3")
    autoscaler.workload.refuse(403, verb="patch", kind="Node")
    await autoscaler.start()
    await world.until_running("web", 1, within=minutes(3))

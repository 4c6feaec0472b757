"""No drain is started that cannot end. Each is first shown not to end, where that is the fault."""

import asyncio

import pytest

from controller.kube.resources import BUDGETS, PODS
from controller.model.events.removal import MachineRemoved
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.names import FENCE_TAINT, HOSTNAME_LABEL
from controller.simulation.documents import dig, name_of
from controller.simulation.kinds import MACHINES
from tests.planning.disruption.stories import BRISK, until_machines, victims, why_kept
from tests.world import minutes

pytestmark = pytest.mark.virtual_time


@pytest.fixture
async def pair(world):
    """A busy node with some room, and an idle one."""
    busy, idle = await world.add_group("a", replicas=2, minimum=1)
    await world.add_workload("load", on=[busy], cpu="2100m")
    return busy, idle


async def kept_for(autoscaler, node):
    if not autoscaler.is_running:
        await autoscaler.start(**BRISK)
    await autoscaler.run_for(minutes(3))
    assert not victims(autoscaler)
    return why_kept(autoscaler, node)


async def drain_ends(world, node):
    """If it is started by hand."""
    await world.taint(node, f"{FENCE_TAINT}=0:NoSchedule")
    await world.hook(node, "pre-drain")
    await world.delete(MACHINES, node)
    await world.hook(node, "pre-drain", held=False)
    await asyncio.sleep(300)
    return node not in await world.machine_names("a")


async def test_a_pod_that_tolerates_every_taint_keeps_its_node(world, autoscaler, pair):
    await world.add_workload("web", on=[pair[1]], cpu="400m", tolerates=[""], stop_seconds=5)
    assert (await kept_for(autoscaler, pair[1])).code == "ComesBack"
    await autoscaler.kill()
    assert not await drain_ends(world, pair[1])


async def test_such_a_pod_moves_once_if_the_drain_skips_it(world, autoscaler, pair):
    await world.add_workload("web", on=[pair[1]], cpu="400m", tolerates=[""])
    await world.add_drain_rule("web", "Skip")
    await autoscaler.start(**BRISK)
    await until_machines(world, "a", pair[:1])


async def test_a_pending_pod_that_would_follow_the_drain_in_keeps_the_node(world, autoscaler, pair):
    await world.change_group("a", maximum=2)
    await world.add_workload("web", on=[pair[1]], cpu="1")
    await world.add_workload("slow", on=[pair[1]], stop_seconds=10)
    await world.add_workload("large", cpu="3500m", tolerates=[""], stop_seconds=5)
    assert (await kept_for(autoscaler, pair[1])).code == "ComesBack"
    await autoscaler.kill()
    assert not await drain_ends(world, pair[1])


async def spread_under_a_budget(world, unavailable, **rule):
    nodes = await world.add_group("a", replicas=3, minimum=2)
    hard = {"topologyKey": HOSTNAME_LABEL, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    constraint = {**hard, "labelSelector": {"matchLabels": {"app": "web"}}, **rule}
    spec = {"topologySpreadConstraints": [constraint]}
    await world.add_workload("web", on=nodes * 2, cpu="400m", spec=spec)
    await world.add_budget("web", max_unavailable=unavailable)
    return nodes


async def test_a_budget_must_not_wait_for_a_pod_that_waits_for_the_node_to_go(world, autoscaler):
    nodes = await spread_under_a_budget(world, 1)
    assert (await kept_for(autoscaler, nodes[0])).code == "DrainWouldStall"
    await autoscaler.kill()
    assert not await drain_ends(world, nodes[0])


@pytest.mark.parametrize(
    ("unavailable", "rule"), [(2, {}), (1, {"nodeTaintsPolicy": "Honor"}), (1, {"maxSkew": 2})]
)
async def test_a_spread_under_a_budget_is_drained_if_it_can_be(
    world, autoscaler, unavailable, rule
):
    await spread_under_a_budget(world, unavailable, **rule)
    await autoscaler.start(**BRISK)
    await autoscaler.until(MachineRemoved)
    await world.until_running("web", 6)
    assert not autoscaler.events(ScaleUpDecided)


@pytest.mark.parametrize("cache_goes_last", [True, False])
async def test_the_order_of_drain_rules_counts(world, autoscaler, pair, cache_goes_last):
    term = {"topologyKey": HOSTNAME_LABEL, "labelSelector": {"matchLabels": {"app": "cache"}}}
    near = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    await world.add_workload("cache", on=[pair[1]])
    await world.add_workload("web", on=[pair[1]] * 2, spec={"affinity": near})
    await world.add_budget("web", max_unavailable=1)
    await world.add_drain_rule("cache", "Drain", 1 if cache_goes_last else -1)
    if cache_goes_last:
        assert (await kept_for(autoscaler, pair[1])).code == "DrainWouldStall"
        await autoscaler.kill()
        assert not await drain_ends(world, pair[1])
    else:
        await autoscaler.start(**BRISK)
        await until_machines(world, "a", pair[:1])


async def test_the_budget_of_a_skipped_pod_keeps_its_node(world, autoscaler, pair):
    await world.add_workload("web", on=[pair[1]])
    await world.add_budget("web", min_available=1)
    await world.add_drain_rule("web", "Skip")
    assert (await kept_for(autoscaler, pair[1])).code == "BudgetExhausted"


async def test_an_operators_stateful_set_is_a_custom_controller(world, autoscaler, pair):
    owner = {"apiVersion": "apps.kruise.io/v1beta1", "kind": "StatefulSet", "name": "db"}
    await world.add_pod("db-0", on=pair[1])
    owners = [owner | {"uid": "1", "controller": True}]
    await world.patch(PODS, "db-0", metadata={"ownerReferences": owners})
    reason = await kept_for(autoscaler, pair[1])
    assert reason.code == "CustomController"
    assert reason.controller == "StatefulSet.apps.kruise.io/default/db"

    await world.annotate(PODS, "db-0", "cluster-autoscaler.kubernetes.io/safe-to-evict", "true")
    await until_machines(world, "a", pair[:1])


@pytest.mark.parametrize("sick", ["pod", "node"])
async def test_an_unready_pod_goes_once_its_budget_always_allows_that(
    world, autoscaler, pair, sick
):
    await world.add_workload("web", on=[pair[1]], start_seconds=86400 if sick == "pod" else 0)
    await world.add_budget("web", min_available=1)
    await world.until_running("web", 1)
    await autoscaler.start(**BRISK, max_node_startup_time="1s", scale_down_unready_time="1m")
    await world.set_node_ready(pair[1], sick == "pod")
    assert (await kept_for(autoscaler, pair[1])).code == "BudgetExhausted"

    await world.patch(BUDGETS, "web", spec={"unhealthyPodEvictionPolicy": "AlwaysAllow"})
    await until_machines(world, "a", pair[:1])


@pytest.mark.parametrize("ready", [False, None])
async def test_a_pod_stuck_terminating_keeps_its_node_unless_that_is_unreachable(
    world, autoscaler, pair, ready
):
    await world.add_pod("stuck", on=pair[1])
    await world.patch(PODS, "stuck", metadata={"finalizers": ["example.com/hold"]})
    await autoscaler.start(**BRISK, max_node_startup_time="1s", scale_down_unready_time="2m")
    await world.set_node_ready(pair[1], ready)
    await world.delete(PODS, "stuck")
    if ready is None:
        await until_machines(world, "a", pair[:1])
    else:
        assert (await kept_for(autoscaler, pair[1])).code == "StuckTerminating"
        await autoscaler.kill()
        assert not await drain_ends(world, pair[1])


async def test_a_finished_pod_that_a_finalizer_holds_keeps_its_node(world, autoscaler, pair):
    await world.add_pod("done", on=pair[1], cpu="4", run_seconds=1)
    await world.patch(PODS, "done", metadata={"finalizers": ["example.com/hold"]})
    await asyncio.sleep(5)
    await world.delete(PODS, "done")
    assert (await kept_for(autoscaler, pair[1])).code == "StuckTerminating"
    assert not any(autoscaler.state.view.requested(pair[1]).values())
    await autoscaler.kill()
    assert not await drain_ends(world, pair[1])


async def test_a_node_stays_if_a_small_pod_could_take_the_only_room_of_a_large_one(
    world, autoscaler
):
    roomy, tight, idle = await world.add_group("a", replicas=3, maximum=3)
    await world.add_workload("load", on=[roomy], cpu="2500m")
    await world.add_workload("more", on=[tight], cpu="3500m")
    await world.add_workload("a-small", on=[idle], cpu="400m")
    await world.add_workload("b-large", on=[idle], cpu="1500m", stop_seconds=5)
    assert (await kept_for(autoscaler, idle)).code == "MayBeStranded"

    (small,) = await world.pods("a-small")
    await autoscaler.kill()
    await world.cordon(idle)
    await world.delete(PODS, name_of(small))
    await world.until_running("a-small", 1)
    assert [dig(pod, "spec.nodeName") for pod in await world.pods("a-small")] == [roomy]

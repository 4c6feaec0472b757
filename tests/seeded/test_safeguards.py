"""The checker can fail: each story passes as it is, and is caught once its safeguard is off."""

import asyncio
from unittest.mock import patch

import pytest

from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import ReplicasWritten
from controller.model.settings import Settings
from controller.observing import resumption
from controller.runtime.leadership import lease_for
from controller.simulation import names
from controller.simulation.kinds import MACHINE_DEPLOYMENTS
from controller.simulation.provider import BootFault
from tests.planning.disruption.consolidation import fleets
from tests.seeded.checker.checker import Checker
from tests.seeded.safeguards import without
from tests.seeded.serving import ServingAutoscaler
from tests.simulator import capacity
from tests.world import minutes

pytestmark = pytest.mark.virtual_time

EAGER = {"scale_down_unneeded_time": "1m"}


async def one_pending_pod(world, autoscaler):
    await world.add_group("a")
    await world.add_workload("web", cpu="3")
    await autoscaler.start(**EAGER)


async def one_idle_node(world, **options):
    """It is the last by name, so it is not the one that its set would pick."""
    nodes = await world.add_group("a", replicas=3, **options)
    await world.add_workload("web", on=nodes[:2], cpu="3")


async def cluster_api_hears_late_of_the_deletion(world, autoscaler):
    await one_idle_node(world)
    world.cluster_api_connection.lag("Machine", 30)
    await autoscaler.start(**EAGER)


async def a_surge_machine_never_boots(world, autoscaler):
    nodes = await world.add_group("a", replicas=3)
    await world.add_workload("web", on=nodes, cpu="3")
    await world.start_rollout("a", fault=BootFault.NEVER_BOOTS)
    await autoscaler.start(max_node_provision_time="6m")


async def the_reply_to_the_decrement_is_lost(world, autoscaler):
    await one_idle_node(world, boot_seconds=10, deletion_order="Oldest")
    world.cluster_api_connection.lag("MachineDeployment", 40)
    autoscaler.management.lose_reply(kind="MachineDeployment")
    await autoscaler.start(**EAGER)


async def the_lease_is_taken_and_the_leader_carries_on(world, autoscaler):
    await world.add_group("a")
    await autoscaler.start(leader_elect=True)
    [keeper] = (t for t in asyncio.all_tasks() if t.get_coro().__qualname__ == "Lease.keep")
    lease = keeper.get_coro().cr_frame.f_locals["self"]
    lease._attempt = lambda patience_seconds: asyncio.Future()
    await asyncio.sleep(20)
    await world.workload.patch(lease._ref, {"spec": {"holderIdentity": "rival"}})
    await world.add_workload("web", cpu="3")


async def an_ordinary_removal(world, autoscaler):
    await one_idle_node(world)
    await autoscaler.start(**EAGER)
    await autoscaler.until(RemovalDecided)
    await autoscaler.run_for(minutes(15))


async def two_dear_nodes(world, autoscaler, flags=(), **cheap):
    nodes = await world.add_group("a", replicas=2, **fleets.priced(1))
    await world.add_group("b", **fleets.priced(0.5), **cheap)
    await world.add_workload("web", on=nodes, cpu="3")
    await autoscaler.start(**fleets.EAGER, **dict(flags))


async def the_log_is_lost_during_a_launch(world, autoscaler):
    await two_dear_nodes(world, autoscaler, boot_seconds=300)
    await autoscaler.until(ReplicasWritten)
    await autoscaler.restart(lose_log=True)


async def the_cheap_group_is_out_of_stock(world, autoscaler):
    await two_dear_nodes(world, autoscaler, provider="aws", fault=BootFault.OUT_OF_STOCK)
    await autoscaler.run_for(minutes(20))


async def the_window_is_closed(world, autoscaler):
    await two_dear_nodes(world, autoscaler, {"consolidation_window": ["0 12 * * * 1h"]})


async def one_eviction_is_allowed(world, autoscaler):
    await two_dear_nodes(world, autoscaler, {"max_evictions_per_hour": 1})


async def a_quota_allows_one_node(world, autoscaler):
    await capacity.add_quota(world, "one", {"nodes": 1}, pool="a")
    await world.add_group("a", labels={"pool": "a"})
    await world.add_workload("web", replicas=2, cpu="3")
    await autoscaler.start(capacity_quotas_enabled=True)


async def one_machine_may_start_at_once(world, autoscaler):
    await world.add_group("a", annotations={f"{capacity.OURS}max-booting-machines": "1"})
    await world.add_workload("web", replicas=2, cpu="3")
    await autoscaler.start()


async def a_request_needs_a_node(world, autoscaler):
    await world.add_group("a")
    await capacity.add_request(world, "job", (1, {"cpu": "3"}))
    await autoscaler.start(**capacity.REQUESTS_ON)


async def a_pod_goes_between_two_runs(world, autoscaler):
    """Its group could not grow before."""
    await world.add_group("a", maximum=0)
    await world.add_workload("web", cpu="3")
    await asyncio.sleep(10)
    with patch.object(resumption, "WORTH_RESUMING", 1):
        await autoscaler.start(leader_elect=False)
        await autoscaler.run_for(minutes(1))
        await autoscaler.kill()
        await world.scale_workload("web", 0)
        await world.annotate(MACHINE_DEPLOYMENTS, "a", names.MAX_SIZE, "1")
        await asyncio.sleep(10)
        autoscaler.workload.lag("Pod", 2)
        await autoscaler.start(leader_elect=False)


async def the_last_leader_buys_unseen(world, autoscaler):
    await world.add_group("a")
    await world.add_group("b", node_cpu="8")
    lease = lease_for(world.workload, world.clock, Settings(), "the last leader")
    await lease.acquire()
    autoscaler.launch(leader_elect=True)
    await asyncio.sleep(5)
    for kind in ("MachineDeployment", "MachineSet", "Machine"):
        autoscaler.management.lag(kind, 30)
    await world.add_workload("web", cpu="3")
    await world.patch(MACHINE_DEPLOYMENTS, "b", spec={"replicas": 1})
    await asyncio.sleep(1)
    await lease.release()


async def a_watch_dies_at_rest(world, autoscaler):
    await world.add_group("a", replicas=1, minimum=1)
    await autoscaler.start(fleet=True)
    await autoscaler.run_for(minutes(2))
    autoscaler.workload.silence("Node")
    await world.add_group("b", replicas=1, minimum=None, maximum=None)
    await asyncio.sleep(150)
    await world.add_workload("web", replicas=4, cpu="3")


STORIES = {
    "dedup": (one_pending_pod, 2, "had room on"),
    "acknowledgement": (cluster_api_hears_late_of_the_deletion, 3, "nobody had chosen it"),
    "floor": (a_surge_machine_never_boots, 3, "healthy Machines that stay"),
    "receipt": (the_reply_to_the_decrement_is_lost, 3, "nobody had chosen it"),
    "lease": (the_lease_is_taken_and_the_leader_carries_on, 5, "rival holds the Lease"),
    "release": (an_ordinary_removal, 6, "has been on"),
    "coming": (the_log_is_lost_during_a_launch, 10, "bought again"),
    "probe": (the_cheap_group_is_out_of_stock, 10, "more than one node"),
    "window": (the_window_is_closed, 10, "outside the windows"),
    "evictions": (one_eviction_is_allowed, 10, "evicted 2 pods in an hour"),
    "quota": (a_quota_allows_one_node, 4, "beyond the 1 of CapacityQuota"),
    "waves": (one_machine_may_start_at_once, 4, "where 1 may"),
    "catch-up": (a_pod_goes_between_two_runs, 2, "long stopped pending"),
    "takeover": (the_last_leader_buys_unseen, 2, "had room on"),
    "waking": (a_watch_dies_at_rest, 5, "has long lacked Node"),
    "booking": (a_request_needs_a_node, 11, "before there were nodes"),
}


async def violations_in(story, world, folder):
    autoscaler = ServingAutoscaler(world, folder / "capstan.db", "capstan", is_scraped=False)
    checker = Checker(world)
    checker.follow(autoscaler)
    await story(world, autoscaler)
    await autoscaler.run_for(minutes(10))
    await autoscaler.kill()
    checker.report(6, checker.traces.overdue())
    return checker.violations


@pytest.mark.parametrize("safeguard", STORIES)
async def test_the_story_passes_with_its_safeguard(world, tmp_path, safeguard):
    story, _, _ = STORIES[safeguard]

    assert await violations_in(story, world, tmp_path) == []


@pytest.mark.parametrize("safeguard", STORIES)
async def test_the_story_is_caught_without_its_safeguard(world, tmp_path, safeguard):
    story, invariant, finding = STORIES[safeguard]

    with without(safeguard):
        violations = await violations_in(story, world, tmp_path)

    assert violations[0].invariant == invariant
    assert finding in violations[0].finding

"""Headroom, schedules, waves and pauses. Virtual time starts on a Monday at 00:00 UTC."""

import asyncio
from datetime import datetime

import pytest

from controller.model.events.groups import SuspensionChanged
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.groups import Group
from controller.model.names import PAUSE, RESUMED
from controller.observing.annotations import values
from controller.simulation import kinds
from controller.simulation.provider import BootFault
from controller.simulation.rerun.designs import annotations_of
from controller.simulation.virtual_time import EPOCH
from tests.planning.disruption.consolidation import fleets
from tests.planning.scale_up.outcomes import assessment, blockers_by_group, why_declined
from tests.simulator.capacity import BUFFERS_ON, OURS, REQUESTS_ON, add_buffer, add_request
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time


def noted(**annotations):
    return {"annotations": {OURS + k.replace("_", "-"): v for k, v in annotations.items()}}


async def run_until(world, minute):
    await asyncio.sleep((EPOCH + minutes(minute) - world.clock.now()).total_seconds())


async def test_spare_nodes_are_refilled_by_the_load_and_not_by_the_pod(world, autoscaler, why):
    await world.add_group("a", **noted(headroom="2"))
    await world.add_group("other", node_cpu="2")
    await autoscaler.start()
    await autoscaler.run_for(minutes(25))
    assert await sizes(world) == {"a": 2, "other": 0}

    await world.add_workload("web", replicas=0, cpu="450m")
    for replicas in range(1, 7):
        await world.scale_workload("web", replicas)
        await world.until_running("web", replicas, within=5)
        await autoscaler.run_for(minutes(2))
    assert await sizes(world) == {"a": 3, "other": 0}

    await world.scale_workload("web", 0)
    await autoscaler.run_for(minutes(25))
    assert await sizes(world) == {"a": 2, "other": 0}
    assert "wants 2 nodes of headroom, and has it" in await why("group/a")


async def test_a_percentage_follows_the_load_and_holds_against_consolidation(world, autoscaler):
    await world.add_daemon_set("agent", cpu="200m")
    await world.add_group("a", **noted(headroom="50%"))
    await autoscaler.start(**fleets.EAGER)
    await autoscaler.settle()
    assert await world.replicas("a") == 0

    await world.add_workload("web", replicas=8, cpu="1800m")
    await autoscaler.run_for(minutes(40))
    assert (await world.replicas("a"), autoscaler.events(RemovalDecided)) == (6, [])


async def test_expendable_pods_that_fill_the_headroom_buy_no_more(world, autoscaler):
    await world.add_group("a", replicas=1, **noted(headroom="150%"))
    await world.add_workload("filler", replicas=5, cpu="3", spec={"priority": -100})
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))
    assert await world.replicas("a") == 1


async def test_a_node_that_takes_no_more_pods_is_no_headroom(world, autoscaler):
    await world.add_group("a", replicas=1, allocatable={"pods": "8"}, **noted(headroom="1"))
    await world.add_workload("tiny", replicas=8, cpu="1m", memory="1Mi")
    await autoscaler.start()
    await autoscaler.run_for(minutes(3))
    assert await world.replicas("a") == 2


async def test_a_gpu_group_keeps_spare_gpus(world, autoscaler):
    await world.add_group("a", gpus=2, **noted(headroom="1"))
    await world.add_workload("train", replicas=3, resources={"nvidia.com/gpu": "1"})
    await autoscaler.start()
    await autoscaler.run_for(minutes(30))
    assert await world.replicas("a") == 3


async def test_a_schedule_starts_early_by_the_measured_boot_time(world, autoscaler, why):
    schedule = "0 2 * * 1-5 30m Europe/Berlin min=3"
    await world.add_group("a", boot_seconds=600, **noted(schedule=schedule))
    await world.add_workload("early", cpu="3")
    await autoscaler.start()
    await run_until(world, 49)
    assert await world.replicas("a") == 1

    await autoscaler.restart()
    await run_until(world, 60)
    assert len(await world.nodes("a")) == 3
    await autoscaler.restart(lose_log=True)
    await run_until(world, 89)
    assert await world.replicas("a") == 3
    assert "wants 3 nodes from 2026-01-05 01:00" in await why("group/a")

    await autoscaler.restart()
    await run_until(world, 105)
    assert await world.replicas("a") == 1


async def test_a_scheduled_maximum_holds_pods_back_until_it_ends(world, autoscaler):
    await world.add_group("a", **noted(schedule="0 0 * * * 20m max=1"))
    await world.add_workload("web", replicas=3, cpu="3")
    await autoscaler.start()
    await run_until(world, 19)
    assert await world.replicas("a") == 1
    assert blockers_by_group(autoscaler)["a"].code == "ScheduledMaximum"
    await run_until(world, 20.1)
    assert await world.replicas("a") == 3


async def test_a_schedule_beyond_the_bounds_is_reported_and_kept_within(world, autoscaler):
    await world.add_group("a", maximum=2, **noted(schedule="0 0 * * * 1h min=5"))
    await autoscaler.start()
    await autoscaler.settle()
    assert await world.replicas("a") == 2
    assert "0 to 2" in assessment(autoscaler, "a").warnings[0].remedy()


@pytest.mark.parametrize(
    ("entry", "at", "start", "end"),
    [
        # The clocks go forward on 29 March, and back on 25 October.
        ("0 22 * * * 10h", "03-29T01:00", "03-28T21:00", "03-29T06:00"),
        ("0 22 * * * 10h", "10-25T06:30", "10-24T20:00", "10-25T07:00"),
        ("0 8 * * * 1h", "03-28T12:00", "03-29T06:00", "03-29T07:00"),
        ("30 2 * * * 2h", "03-29T00:00", "03-29T01:00", "03-29T03:00"),
        ("30 2 * * * 20m", "10-25T01:00", "10-26T01:30", "10-26T01:50"),
    ],
)
async def test_a_period_goes_by_the_wall_clock_across_daylight_saving(entry, at, start, end):
    [size] = values.schedule(f"{entry} Europe/Berlin min=1")
    at, start, end = (datetime.fromisoformat(f"2026-{each}Z") for each in (at, start, end))
    assert size.period(at) == (start, end)


@pytest.mark.parametrize(
    ("parse", "text", "remedy"),
    [
        (values.schedule, "0 8 * * * 1h", "End it with min=N"),
        (values.schedule, "0 8 * * * 1h min=3 max=2", "min exceeds"),
        (values.schedule, "0 8 * * 1h min=3", "five cron fields"),
        (values.schedule, "0 8 * * * 1h Europe/Bonn min=3", "is no time zone"),
        (values.schedule, "0 8 * * * 1h min=1;" * 51, "at most 50"),
        (values.headroom, "0.2", "or a percentage"),
        (values.suspension, "all until tomorrow", "with its zone"),
    ],
)
async def test_a_mistake_names_its_remedy(parse, text, remedy):
    with pytest.raises(values.Unusable, match=remedy):
        parse(text)


async def test_machines_start_in_waves_and_no_pod_goes_to_a_dearer_group(world, autoscaler):
    await world.add_group("a", **noted(max_booting_machines="2"))
    await world.add_group("dearer", node_cpu="5")
    await world.add_workload("web", replicas=5, cpu="3")
    await autoscaler.start()
    await autoscaler.run_for(minutes(0.5))
    assert why_declined(autoscaler).code == "TooManyBooting"

    while len(await world.running_pods()) < 5:
        assert await world.replicas("a") - len(await world.nodes("a")) <= 2
        await asyncio.sleep(2)
    assert await sizes(world) == {"a": 5, "dearer": 0}


async def test_a_request_keeps_its_first_waves_until_the_last_has_come(world, autoscaler):
    await world.add_group("a", boot_seconds=200, **noted(max_booting_machines="1"))
    await add_request(world, "job", (3, {"cpu": "3"}))
    await autoscaler.start(
        **REQUESTS_ON, scale_down_unneeded_time="0s", scale_down_delay_after_add="0s"
    )
    await world.until_nodes("a", 3, within=minutes(12))
    assert [len(each.nodes) for each in autoscaler.events(ScaleUpDecided)] == [1, 1, 1]


async def test_a_simulation_keeps_the_annotations_of_a_recorded_group(world, autoscaler):
    schedule = "0 8 * * 1-5 10h Europe/Berlin min=5; 0 22 * * * 8h UTC max=2"
    options = noted(headroom="20%", schedule=schedule, max_booting_machines="3")
    await world.add_group("a", **options)
    await autoscaler.start()
    await autoscaler.settle()
    assert annotations_of(autoscaler.events(Group)[-1]).items() >= options["annotations"].items()


async def test_a_pause_of_the_cluster_stops_scale_down_until_it_expires(world, autoscaler):
    await world.add_group("a", replicas=1, node_cpu="2")
    await world.add_group("b")
    await world.annotate(kinds.CLUSTERS, "demo", PAUSE, "scale-down until 2026-01-05T00:40:00Z")
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await run_until(world, 39)
    assert await sizes(world) == {"a": 1, "b": 1}

    await run_until(world, 55)
    assert await sizes(world) == {"a": 0, "b": 1}
    logged = [bool(each.suspension) for each in autoscaler.events(SuspensionChanged)]
    assert logged == [True, True, False, False]


async def test_a_pause_of_everything_stops_growth_and_resuming_lifts_a_backoff(world, autoscaler):
    await world.add_group("a", fault=BootFault.FAILS)
    await world.annotate(kinds.MACHINE_DEPLOYMENTS, "a", PAUSE, "all")
    await world.add_workload("web", cpu="3")
    await autoscaler.start(initial_node_group_backoff_duration="30m")
    await autoscaler.settle()
    assert blockers_by_group(autoscaler)["a"].code == "Suspended"

    await world.annotate(kinds.MACHINE_DEPLOYMENTS, "a", PAUSE, None)
    await autoscaler.run_for(minutes(3))
    assert blockers_by_group(autoscaler)["a"].code == "BackingOff"
    await world.repair_group("a")
    await world.annotate(kinds.MACHINE_DEPLOYMENTS, "a", RESUMED, "2026-01-05T00:10:00Z")
    await world.until_running("web", 1, within=minutes(2))


async def test_a_removal_down_to_the_minimum_moves_no_buffer_onto_the_headroom(world, autoscaler):
    busy = await world.add_group("a", replicas=1, node_cpu="8")
    await world.add_workload("web", on=busy, cpu="5")
    await world.add_group("b", replicas=2, minimum=1, **noted(headroom="1"))
    await add_buffer(world, "spare", 1, cpu="1")
    await autoscaler.start(**BUFFERS_ON)
    await autoscaler.run_for(minutes(45))

    assert await sizes(world) == {"a": 1, "b": 1}
    assert not autoscaler.events(ScaleUpDecided)


async def test_nor_onto_the_room_of_another_buffer(world, autoscaler):
    busy = await world.add_group("a", replicas=1, node_cpu="8")
    await world.add_workload("web", on=busy, cpu="5")
    await world.add_group("b", replicas=2, minimum=1, labels={"pool": "b"})
    await add_buffer(world, "anywhere", 1, cpu="3")
    await add_buffer(world, "in-b", 1, cpu="2", node_selector={"pool": "b"})
    await autoscaler.start(**BUFFERS_ON)
    await autoscaler.run_for(minutes(45))

    assert not autoscaler.events(ScaleUpDecided)

"""Proactive scale-up. No controller here creates pods: the tests do, as slowly as they like."""

import json

import pytest

from controller.kube.resources import JOBS, PODS
from controller.model.events.scale_up import ScaleUpDecided
from controller.observing.workload.pod_controllers import decode_in_full
from controller.simulation.documents import merge, owned_by
from tests.simulator.pods import DetailedPodDesign
from tests.world import minutes

pytestmark = pytest.mark.virtual_time

TEMPLATE = DetailedPodDesign(name="job", cpu="2").template()


async def start_job(world, parallelism):
    job = await world.create(JOBS, "job", spec={"parallelism": parallelism, "template": TEMPLATE})
    pod = merge(TEMPLATE, {"metadata": {"ownerReferences": owned_by(JOBS, job)}})
    return lambda number: world.create(PODS, f"job-{number}", **pod)


@pytest.mark.parametrize("seconds_between_pods", [0, 15])
async def test_nodes_come_for_all_replicas_at_once_and_only_once(
    world, autoscaler, seconds_between_pods
):
    await world.add_group("a")
    await autoscaler.start(enable_proactive_scaleup=True)
    create = await start_job(world, 10)
    await create(0)
    await world.until(lambda: world.replicas("a"), equals=5, within=2)

    for number in range(1, 10):
        await create(number)
        await autoscaler.run_for(minutes(seconds_between_pods / 60))
    await world.until_running("job", 10)
    assert sum(len(each.nodes) for each in autoscaler.events(ScaleUpDecided)) == 5


@pytest.mark.parametrize(
    ("flags", "nodes"), [({}, 1), ({"enable_proactive_scaleup": True, "pod_injection_limit": 4}, 2)]
)
async def test_it_is_off_by_default_and_has_a_limit(world, autoscaler, flags, nodes):
    await world.add_group("a")
    await autoscaler.start(**flags)
    await (await start_job(world, 10))(0)
    await autoscaler.run_for(minutes(0.5))
    assert await world.replicas("a") == nodes


async def test_room_for_pods_that_never_come_is_given_up(world, autoscaler):
    await world.add_group("a")
    await autoscaler.start(enable_proactive_scaleup=True)
    await (await start_job(world, 6))(0)
    await autoscaler.run_for(minutes(30))
    assert await world.replicas("a") == 1
    assert sum(len(each.nodes) for each in autoscaler.events(ScaleUpDecided)) == 3


@pytest.mark.parametrize(
    ("kind", "spec", "status", "imminent"),
    [
        ("ReplicaSet", {"replicas": 5}, {}, 5),
        (
            "ReplicaSet",
            {"replicas": 5},
            {"conditions": [{"type": "ReplicaFailure", "status": "True"}]},
            0,
        ),
        ("StatefulSet", {"replicas": 5}, {}, 0),
        ("StatefulSet", {"replicas": 5, "podManagementPolicy": "Parallel"}, {}, 5),
        ("Job", {"parallelism": 5, "completions": 9}, {"succeeded": 6}, 3),
        ("Job", {"parallelism": 5}, {"succeeded": 1}, 0),
        ("Job", {"parallelism": 5, "suspend": True}, {}, 0),
        ("Job", {"parallelism": 5}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0),
    ],
)
async def test_how_many_pods_a_controller_is_about_to_have(kind, spec, status, imminent):
    found = {"metadata": {"name": "a"}, "spec": spec | {"template": TEMPLATE}, "status": status}
    options = {"proactive": True, "buffers": False, "scheduler": None}
    assert decode_in_full(kind, json.dumps(found).encode(), **options).imminent == imminent

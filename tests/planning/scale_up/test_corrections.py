"""What was learned of a group's nodes is corrected, and devices count wherever they are listed."""

import pytest

from controller.kube.resources import RESOURCE_SLICES
from controller.model.events.promises import NodeDidNotHelp, PromiseBroken
from controller.model.events.scale_up import ScaleUpDecided
from controller.simulation import kinds, names
from tests.world import minutes, sizes

pytestmark = pytest.mark.virtual_time

DRIVER, GPU = "gpu.nvidia.com", {"nvidia.com/gpu": "1"}
WARMING = {"boot_taints": ["acme.example/warming"]}


def motives(autoscaler):
    return [each.motive.code for each in autoscaler.events(ScaleUpDecided)]


async def pool_that_has_taught(world, autoscaler, replicas, **options):
    await world.add_group("a", kind="MachinePool", replicas=1, **options)
    await autoscaler.start()
    await autoscaler.run_for(minutes(1))
    await world.scale_group("a", replicas)
    await autoscaler.run_for(minutes(5))


@pytest.mark.parametrize("replicas", [0, 1])
@pytest.mark.parametrize(
    ("declares", "motive"), [("annotations", "NoRoomForPods"), ("nothing", "PoolWasEdited")]
)
async def test_a_pool_that_is_edited_in_place_offers_its_new_nodes(
    world, autoscaler, replicas, declares, motive
):
    await pool_that_has_taught(world, autoscaler, replicas, declares=declares)
    await world.change_group("a", node_cpu="16")
    await world.add_workload("web", cpu="12")
    await world.until_running("web", 1, within=minutes(2))
    await world.scale_workload("web", 2)
    await world.until_running("web", 2, within=minutes(2))
    assert motives(autoscaler) == [motive, "NoRoomForPods"]


async def test_an_edit_that_helps_no_pod_costs_one_node_and_growth_is_no_edit(world, autoscaler):
    await pool_that_has_taught(world, autoscaler, 2, declares="nothing")
    await world.add_workload("web", cpu="12")
    await autoscaler.run_for(minutes(5))
    assert not motives(autoscaler)

    await world.change_group("a", shutdown_seconds=7)
    await autoscaler.run_for(minutes(60))
    assert motives(autoscaler) == ["PoolWasEdited"]


async def test_a_pool_that_has_lost_its_gpus_is_not_held_to_them(world, autoscaler):
    await pool_that_has_taught(world, autoscaler, 0, declares="nothing", gpus=1)
    await world.change_group("a", gpus=0)
    await world.add_workload("web", cpu="3")
    await autoscaler.run_for(minutes(20))
    await world.add_workload("train", resources=GPU)
    await autoscaler.run_for(minutes(1))
    assert await world.replicas("a") == 1
    assert not autoscaler.events(PromiseBroken)


async def test_an_unknown_boot_taint_sends_no_pod_to_another_group(world, autoscaler):
    await world.add_group("a", **WARMING, boot_taint_seconds=240)
    await world.add_group("b", node_cpu="5")
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1)
    assert await sizes(world) == {"a": 1, "b": 0}


async def test_a_slow_boot_taint_misleads_only_once(world, autoscaler):
    await world.add_group("a", **WARMING, boot_taint_seconds=480)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await world.until_running("web", 1)
    await world.add_group("b", node_cpu="5")
    await world.scale_workload("web", 2)
    await world.until_running("web", 2)
    assert await sizes(world) == {"a": 2, "b": 0}


async def test_a_boot_taint_does_not_outlive_a_node_that_went_early(world, autoscaler):
    await world.add_group("a", **WARMING, boot_taint_seconds=480)
    await world.add_workload("web", cpu="3")
    await autoscaler.start()
    await autoscaler.until(NodeDidNotHelp)
    await world.reclaim(*await world.node_names("a"))
    await world.until_running("web", 1, within=minutes(10))


@pytest.mark.parametrize("by_driver", [False, True])
@pytest.mark.parametrize("delay", [0, 300])
async def test_gpus_behind_dra_take_one_node_for_each_pair(world, autoscaler, by_driver, delay):
    await world.add_device_class(DRIVER)
    gpus = {"gpus": 2, "gpu_driver": DRIVER, "gpu_delay_seconds": delay}
    labels = {"cluster-api/accelerator": "a100"}
    await world.add_group("g", **gpus, labels=labels, declares="annotations")
    if by_driver:
        prefix = names.CAPACITY_PREFIX
        notes = {f"{prefix}gpu-type": None, f"{prefix}dra-driver": DRIVER}
        await world.patch(kinds.MACHINE_DEPLOYMENTS, "g", metadata={"annotations": notes})
    await autoscaler.start()
    await world.add_workload("train", resources=GPU)
    for pods, nodes in ((1, 1), (2, 1), (3, 2)):
        await world.scale_workload("train", pods)
        await autoscaler.run_for(minutes(20))
        await autoscaler.restart()
        assert (len(await world.running_pods("train")), await world.replicas("g")) == (pods, nodes)
    assert not autoscaler.events(PromiseBroken)


async def test_a_rollout_does_not_end_the_wait_for_a_new_nodes_gpu(world, autoscaler):
    await world.add_group(
        "g", gpus=1, gpu_delay_seconds=120, not_ready_seconds=30, strategy="OnDelete"
    )
    await world.add_workload("train", resources=GPU)
    await autoscaler.start()
    await world.until_nodes("g", 1)
    await world.start_rollout("g")
    await world.until_running("train", 1)
    assert await world.replicas("g") == 1


async def test_nor_does_an_update_in_place_that_begins_as_the_node_comes(world, autoscaler):
    await world.add_group(
        "g", gpus=1, gpu_delay_seconds=45, in_place_seconds=240, max_unavailable=1
    )
    await world.add_workload("train", resources=GPU)
    await autoscaler.start()
    await autoscaler.run_for(minutes(0.4))
    await world.start_rollout("g")
    await world.until_running("train", 1)
    assert len(autoscaler.events(ScaleUpDecided)) == 1


async def test_a_promise_counts_while_nothing_describes_the_groups_new_template(world, autoscaler):
    [node] = await world.add_group("a", replicas=1, strategy="OnDelete", declares="nothing")
    await world.add_group("b")
    await world.add_workload("old", on=[node], cpu="3")
    await world.start_rollout("a")
    await world.scale_group("a", 2)
    await world.add_workload("new", cpu="3")
    await autoscaler.start()
    await world.until_running("new", 1)
    assert await sizes(world) == {"a": 2, "b": 0}


async def test_an_overtaken_node_that_we_first_see_ready_is_given_time_for_its_gpu(
    world, autoscaler
):
    await world.add_group("g", gpus=1, gpu_delay_seconds=120, strategy="OnDelete")
    await world.scale_group("g", 1)
    await world.until_nodes("g", 1)
    await world.start_rollout("g")
    await world.add_workload("train", resources=GPU)
    await autoscaler.start()
    await world.until_running("train", 1)
    assert await world.replicas("g") == 1


async def test_a_young_node_from_before_the_gpus_is_not_waited_for_long(world, autoscaler):
    await world.add_group("g", replicas=1, strategy="OnDelete", declares="annotations")
    await world.change_group("g", gpus=1)
    await world.start_rollout("g")
    await world.add_workload("train", resources=GPU)
    await autoscaler.start()
    await autoscaler.run_for(minutes(6))
    assert await world.replicas("g") == 2
    assert not autoscaler.events(PromiseBroken)


async def test_only_the_current_devices_of_the_class_count(world, autoscaler):
    await world.add_device_class(DRIVER)
    await world.add_node("n")
    await autoscaler.start()
    for name, driver, generation, types in (
        ("old", DRIVER, 1, ["gpu"] * 8),
        ("new", DRIVER, 2, ["gpu", "gpu", "mig"]),
        ("other", "nic.example", 3, ["gpu"]),
    ):
        devices = [{"attributes": {"type": {"string": each}}} for each in types]
        pool = {"name": "n", "generation": generation}
        spec = {"driver": driver, "nodeName": "n", "pool": pool, "devices": devices}
        await world.create(RESOURCE_SLICES, name, spec=spec)
    await autoscaler.run_for(minutes(0.1))
    assert autoscaler.state.view.nodes["n"].allocatable["nvidia.com/gpu"] == 2

    for name in ("old", "new"):
        await world.delete(RESOURCE_SLICES, name)
    await autoscaler.run_for(minutes(0.1))
    assert "nvidia.com/gpu" not in autoscaler.state.view.nodes["n"].allocatable

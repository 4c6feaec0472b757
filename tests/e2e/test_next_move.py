"""Preemption, affinity between pending pods and slow volumes, with the real kube-scheduler."""

from controller.kube.resources import PODS
from controller.simulation.documents import dig
from tests.e2e.test_scale_up import assert_replays, decisions, until_running
from tests.planning.scale_up.next_moves import (
    await_volume,
    beside,
    preempt,
    small_and_big,
    until_field,
)
from tests.world import sizes


async def test_room_that_is_being_freed_counts_and_room_that_is_held_does_not(
    control_plane, real_cluster, capstan
):
    [node] = await real_cluster.add_group("workers", replicas=1)
    process = capstan.run(f"--kubeconfig={control_plane.kubeconfig}")
    await process.until_output("is current")
    await preempt(real_cluster, node, stop_seconds=3)
    await real_cluster.add_pod("later", cpu="100m")
    await until_running(process, real_cluster, "later")
    assert await sizes(real_cluster) == {"workers": 1}
    await process.until_output("once the pods that are terminating have stopped")

    await real_cluster.delete(PODS, "urgent")
    await await_volume(real_cluster, 3600)
    await real_cluster.add_pod("other", cpu="3")
    await until_running(process, real_cluster, "other")
    [decided] = await decisions(capstan, "ScaleUpDecided")
    assert "pod/default/other" in decided["subjects"]
    await assert_replays(capstan)


async def test_a_pod_and_its_follower_get_one_node_for_both(control_plane, real_cluster, capstan):
    await small_and_big(real_cluster)
    await real_cluster.add_pod("first", cpu="3")
    await real_cluster.add_pod("second", cpu="2", spec=beside("first"))
    await until_field(real_cluster, PODS, "second", lambda pod: dig(pod, "status.conditions"))
    process = capstan.run(f"--kubeconfig={control_plane.kubeconfig}")
    await until_running(process, real_cluster, "first")
    assert await sizes(real_cluster) == {"small": 0, "big": 1}
    await until_running(process, real_cluster, "second")

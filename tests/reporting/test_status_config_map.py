"""The status ConfigMap."""

import asyncio
import re
from pathlib import Path

import pytest

from controller.kube.resources import CONFIG_MAPS
from controller.model.events.scale_up import ScaleUpAbandoned
from tests.golden import check_golden
from tests.service import STATUS, status_of

pytestmark = pytest.mark.virtual_time


def writes(world):
    return [write.at for write in world.workload_server.history if write.ref == STATUS]


async def test_it_has_the_usual_shape(world, replica):
    await world.add_group("idle", replicas=2, minimum=1, maximum=2, taints=["idle:NoSchedule"])
    await world.add_group("growing", maximum=5, node_cpu="8")
    await world.add_group("rejecting", maximum=5)
    await world.add_node("control-plane", taints=["control-plane:NoSchedule"])
    replica.api.refuse(422, verb="patch", name="rejecting", message="denied by policy")
    await replica.start(scale_down_delay_after_add="0s")
    await world.add_pod("web", cpu="3")
    await replica.until_logged(ScaleUpAbandoned)
    await asyncio.sleep(30)

    written = await world.workload.get(STATUS)
    time = written["metadata"]["annotations"]["cluster-autoscaler.kubernetes.io/last-updated"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(\.\d*[1-9])? \+0000 UTC", time)
    text = written["data"]["status"].replace(time, "TIME")
    check_golden(
        Path(__file__).with_name("status.yaml"), re.sub(r"\d{4}-[\d:T -]+(Z|UTC)", "TIME", text)
    )


async def test_its_times_move_on_while_nothing_changes_and_its_rate_is_steady(world, replica):
    [node] = await world.add_group("a", replicas=1, minimum=1, maximum=5)
    await replica.start(max_node_startup_time="1s")
    await asyncio.sleep(30)
    first = await status_of(world.workload)
    await asyncio.sleep(10)
    before, later = len(writes(world)), await status_of(world.workload)
    assert later["time"] > first["time"]
    first, later = first["clusterWide"], later["clusterWide"]
    assert later["scaleUp"]["lastProbeTime"] > first["scaleUp"]["lastProbeTime"]

    for second in range(31):
        await world.set_node_ready(node, second % 2 == 1)
        await asyncio.sleep(1)
    await asyncio.sleep(10)
    assert before < len(writes(world)) <= before + 5
    health = (await status_of(world.workload))["clusterWide"]["health"]
    assert health["nodeCounts"]["registered"]["unready"]["total"] == 1
    assert health["lastTransitionTime"] == first["health"]["lastTransitionTime"]
    assert health["lastProbeTime"] > first["health"]["lastProbeTime"]


async def test_it_takes_over_an_old_one_and_says_when_it_cannot_see(world, replica):
    metadata = {"namespace": STATUS.namespace, "name": STATUS.name}
    await world.workload.create(CONFIG_MAPS, {"metadata": metadata, "data": {"status": "old"}})
    replica.spare_api.refuse(500, times=1)
    replica.api.disconnect()
    replica.launch(leader_elect=False)
    await asyncio.sleep(15)
    assert (await status_of(world.workload))["autoscalerStatus"] == "Initializing"

    replica.api.reconnect()
    await asyncio.sleep(60)
    assert "message" not in await status_of(world.workload)
    replica.api.disconnect()
    await asyncio.sleep(20)
    blind = await status_of(world.workload)
    assert "stale" in blind["message"]
    await asyncio.sleep(20)
    assert (await status_of(world.workload))["clusterWide"] == blind["clusterWide"]


async def test_it_can_be_turned_off(world, replica):
    await replica.start(write_status_configmap=False)
    await asyncio.sleep(30)
    await replica.stop()
    assert not writes(world)

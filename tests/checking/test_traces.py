import asyncio

import pytest

from controller.model.settings import Settings
from controller.runtime.leadership import lease_for
from tests.acting.removal.rig import kill_after
from tests.checking.test_cluster import Check

pytestmark = pytest.mark.virtual_time


@pytest.mark.parametrize("successor", [None, "cluster-autoscaler-7d9c-x2x"])
async def test_traces_are_findings_once_their_controller_has_gone(world, autoscaler, successor):
    [node] = await world.add_group("workers", replicas=1)
    await autoscaler.start(leader_elect=True, scale_down_unneeded_time="1m")
    await kill_after(autoscaler, "delete", "Machine")

    async def left():
        findings = (await Check(world)())["findings"]
        return {f["subject"]: f["summary"] for f in findings if f["code"] == "TracesLeft"}

    assert await left() == {}
    if successor:
        await lease_for(world.workload, world.clock, Settings(), successor).acquire()
    else:
        await asyncio.sleep(61)
    found = await left()
    assert list(found) == [f"Machine/default/{node}", f"Node/{node}"]
    assert "pre-drain.delete.hook" in found[f"Machine/default/{node}"]

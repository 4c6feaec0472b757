"""An API server that is away for longer than the Lease lasts."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from controller.kube.api import Ref
from controller.kube.connections import Connections
from controller.kube.resources import LEASES
from controller.model.settings import Settings
from controller.runtime.journal import Journal
from controller.runtime.leadership import LeaseLost
from controller.runtime.service import Service
from controller.runtime.supervisor import Supervisor
from controller.telemetry.meters import Meters
from store.drivers import InlineDriver
from store.writer import LogWriter

pytestmark = pytest.mark.virtual_time


@pytest.fixture
async def process(world, tmp_path):
    api, meters, stop = world.workload_server.client("capstan"), Meters(), asyncio.Event()

    @asynccontextmanager
    async def service():
        async with LogWriter(tmp_path / "log.db", driver=InlineDriver()) as log:
            yield Service(
                Connections(api, api, "", "", api, api),
                await Journal.restore(log, world.clock),
                settings=Settings(),
                clock=world.clock,
                identity="capstan",
                metrics=meters.scope(),
                send_span=None,
            )

    await world.add_group("a", maximum=5)
    task = asyncio.create_task(Supervisor(service).run(stop))
    await asyncio.sleep(30)
    yield api, task, stop
    task.cancel()
    await asyncio.wait([task])


async def test_it_scales_within_seconds_of_the_end_of_each_outage(world, process):
    api, task, stop = process
    for count, seconds in enumerate((11, 60, 600), 1):
        api.disconnect()
        await world.add_workload(f"web-{count}", cpu="3")
        await asyncio.sleep(seconds)
        assert await world.replicas("a") == count - 1
        api.reconnect()
        await world.until(lambda: world.replicas("a"), equals=count, within=4)
        await world.until_running(f"web-{count}", 1)
    stop.set()
    await task


async def test_a_stop_in_an_outage_is_orderly(process):
    api, task, stop = process
    api.disconnect()
    await asyncio.sleep(60)
    stop.set()
    await asyncio.wait_for(task, 6)


async def test_a_lease_that_a_rival_takes_ends_the_process(world, process):
    _, task, _ = process
    lease = Ref(LEASES, "kube-system", "cluster-autoscaler")
    await world.workload.patch(lease, {"spec": {"holderIdentity": "rival"}})
    with pytest.RaisesGroup(LeaseLost, flatten_subgroups=True):
        await asyncio.wait_for(task, 3)

"""The controller's memory over simulated days in which workloads and nodes come and go."""

import asyncio
import gc
import logging
import sys
from datetime import timedelta
from types import FunctionType, ModuleType

from controller.kube.resources import BUFFERS, CLAIM_TEMPLATES, DEPLOYMENTS, POD_TEMPLATES, REQUESTS
from controller.model.events.promises import NodeArrived
from controller.model.events.removal import MachineRemoved
from controller.simulation.virtual_time import run_in_virtual_time
from tests.benchmarks.measuring import heading, row
from tests.planning.disruption.consolidation.fleets import priced
from tests.service import Replica
from tests.simulator import capacity
from tests.simulator.capacity import BUFFERS_ON, REQUESTS_ON
from tests.simulator.embedded import embedded_cluster

DRIVER = "gpu.nvidia.com"
HALF_AN_HOUR = timedelta(minutes=30).total_seconds()


def reachable_bytes(root) -> int:
    """All that hangs on the controller's task, up to the simulated cluster and the event loop."""
    seen, todo, total = set(), [root], 0
    while todo:
        found = todo.pop()
        foreign = isinstance(found, type | ModuleType | asyncio.AbstractEventLoop)
        if id(found) in seen or foreign or "simulat" in type(found).__module__:
            continue
        seen.add(id(found))
        total += sys.getsizeof(found)
        is_function = isinstance(found, FunctionType)
        todo += (found.__closure__ or ()) if is_function else gc.get_referents(found)
    return total


async def _hour(world, number):
    """No name and no shape is used twice, so whatever is remembered by either would pile up."""
    name = f"batch-{number}"
    await world.add_workload(name, replicas=12, cpu=f"{900 + number}m")
    await world.add_workload(f"{name}-too-large", cpu="64")
    await capacity.add_claim(world, name, DRIVER, selector=f"device.driver != '{name}'")
    await world.add_workload(f"{name}-gpu", cpu="1", **capacity.claiming(name))
    await capacity.add_request(world, name, (2, {"cpu": f"{2000 + number}m"}))
    await capacity.add_buffer(world, f"{name}-spare", 1, cpu="2")
    await asyncio.sleep(HALF_AN_HOUR)
    for kind, each in (
        (REQUESTS, name),
        (POD_TEMPLATES, f"{name}-0"),
        (BUFFERS, f"{name}-spare"),
        (POD_TEMPLATES, f"{name}-spare"),
        (DEPLOYMENTS, f"{name}-gpu"),
        (CLAIM_TEMPLATES, name),
    ):
        await world.delete(kind, each)
    for each in (name, f"{name}-too-large"):
        await world.delete(DEPLOYMENTS, each)
    await asyncio.sleep(HALF_AN_HOUR)


async def _live(folder, days, hours):
    async with embedded_cluster() as world:
        await world.add_group("steady", replicas=3, minimum=3, maximum=3, **priced(1))
        await world.add_group("elastic", **priced(1))
        await world.add_group("large", node_cpu="16", **priced(3))
        await world.add_group("gpu", gpus=1, gpu_driver=DRIVER, declares="driver", **priced(9))
        await world.add_device_class(DRIVER)
        await world.add_daemon_set("agent")
        await world.add_workload("shop", replicas=30, cpu="300m")
        replica = Replica(world, folder)
        await replica.start(leader_elect=False, consolidate=True, **REQUESTS_ON, **BUFFERS_ON)
        for day in range(days):
            for hour in range(hours):
                await _hour(world, day * hours + hour)
            counts = [len(replica.logged(kind)) for kind in (NodeArrived, MachineRemoved)]
            events = len(replica.entries)
            replica.entries.clear()
            replica.spans.clear()
            kib = reachable_bytes(replica.task) / 1024
            row(f"Day {day + 1}", f"{events:,}", *counts, f"{kib:,.0f}")
        await replica.stop()


def run(folder, days=30, hours=24):
    heading("Memory over simulated days of churn")
    row("", "events", "nodes added", "nodes removed", "KiB held")
    (folder / "month").mkdir()
    # Each hour has a pod that fits nowhere, and a warning about it.
    logging.disable(logging.WARNING)
    run_in_virtual_time(_live(folder / "month", days, hours))
    logging.disable(logging.NOTSET)

"""Logs in which consolidation does each thing that it can do, or is off. Each is played once."""

import asyncio

import pytest

from controller.kube.resources import CONFIG_MAPS
from controller.model.names import INSTANCE_TYPE_LABEL
from controller.simulation import kinds
from controller.simulation.names import MIN_SIZE
from controller.simulation.provider import BootFault
from controller.simulation.virtual_time import run_in_virtual_time
from tests.demo import Played
from tests.simulator.autoscaler import Autoscaler
from tests.simulator.embedded import embedded_cluster
from tests.world import minutes

PRICES = {"old": 1.2345, "new": 0.4321}
PRICED = {"price_config_map": "secret-prices"}


def record(path, story, **settings):
    """Plays a story, which starts the controller by awaiting its second argument."""

    async def play():
        async with embedded_cluster(cluster="prod", namespace="fleet") as world:
            autoscaler = Autoscaler(world, path)
            await story(world, lambda: autoscaler.start(**settings))
            # This start is the last event, so the log covers the whole story.
            await autoscaler.restart()
            await autoscaler.kill()

    run_in_virtual_time(play())
    return path


async def wait(count):
    await asyncio.sleep(minutes(count).total_seconds())


async def overpriced(world):
    """Three old nodes with a pod each, which two new ones could hold. Returns the old ones."""
    rows = [
        "instance-type,capacity-type,zone,price",
        f"secret-old,on-demand,,{PRICES['old']}",
        f"secret-new,spot,,{PRICES['new']}",
        "secret-new,on-demand,,9.8765",
        "secret-odd,spot,,$7.6543",
    ]
    data = {"prices.csv": "\n".join(rows)}
    name = {"name": "secret-prices", "namespace": "kube-system"}
    await world.workload.create(CONFIG_MAPS, {"metadata": name, "data": data})
    nodes = await world.add_group("old", replicas=3, labels={INSTANCE_TYPE_LABEL: "secret-old"})
    await world.add_group("new", node_cpu="7")
    spot = {"instanceType": "secret-new", "spotMarketOptions": {"maxPrice": "1"}}
    await world.patch(kinds.INFRA_TEMPLATES, "new-1", spec={"template": {"spec": spot}})
    await world.add_workload("web", on=nodes, cpu="3")
    return nodes


async def _consolidated(world, start):
    """A replacement is undone, a probe succeeds, three nodes are replaced, and one is emptied."""
    await overpriced(world)
    await world.break_group("new", BootFault.OUT_OF_STOCK)
    await start()
    await wait(3)
    await world.repair_group("new")
    await wait(30)
    # With no cooldown, these nodes would be removed or filled before they have their own pods.
    kept = {"minimum": 2, "taints": ["reserved:NoSchedule"]}
    labels = {INSTANCE_TYPE_LABEL: "secret-old"}
    small = await world.add_group("small", replicas=2, labels=labels, **kept)
    await world.add_workload("api", on=small, cpu="1")
    await world.annotate(kinds.MACHINE_DEPLOYMENTS, "small", MIN_SIZE, "0")
    await wait(15)


@pytest.fixture(scope="session")
def consolidated(tmp_path_factory):
    flags = {
        "consolidate": True,
        "consolidation_cooldown": "0s",
        "consolidation_window": ["0 0 * * * 23h UTC"],
        "scale_down_utilization_threshold": 0.1,
    }
    path = tmp_path_factory.mktemp("consolidated") / "log.db"
    return Played(record(path, _consolidated, **PRICED, **flags), "")


@pytest.fixture(scope="session")
def wasteful(tmp_path_factory):
    """The same three nodes for an hour, with consolidation off."""

    async def story(world, start):
        await overpriced(world)
        await world.add_group("unknown")
        await start()
        await wait(60)

    return Played(record(tmp_path_factory.mktemp("wasteful") / "log.db", story, **PRICED), "")

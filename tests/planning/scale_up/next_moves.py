"""Situations that turn on what the scheduler does next, for the simulated one and the real one.

Each sets the scene while Capstan runs, and returns when the scheduler has had its say.
"""

from controller.kube.resources import CLAIMS, PODS, PRIORITY_CLASSES
from controller.model.names import HOSTNAME_LABEL
from controller.simulation.documents import dig
from tests.simulator.provisioner import SELECTED_NODE, add_slow_claim


def beside(app, key=HOSTNAME_LABEL):
    terms = [{"topologyKey": key, "labelSelector": {"matchLabels": {"app": app}}}]
    return {"affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}}


async def until_field(world, resource, name, has):
    async def holds():
        return has(await world.get(resource, name))

    await world.until(holds)


async def preempt(world, node, *, stop_seconds, grace_seconds=30, finalizers=()):
    """A 1 CPU pod preempts the 4 CPU pod that fills the node."""
    await world.create(PRIORITY_CLASSES, "high", value=100)
    grace = {"terminationGracePeriodSeconds": grace_seconds}
    await world.add_pod("victim", cpu="4", on=node, stop_seconds=stop_seconds, spec=grace)
    await world.patch(PODS, "victim", metadata={"finalizers": [*finalizers]})
    await world.until_running("victim", 1)
    await world.add_pod("urgent", cpu="1", priority_class="high")
    await until_field(world, PODS, "urgent", lambda pod: dig(pod, "status.nominatedNodeName"))
    await until_field(world, PODS, "victim", lambda pod: dig(pod, "metadata.deletionTimestamp"))


async def await_volume(world, seconds):
    """The scheduler holds a node's room for a 3 CPU pod."""
    await add_slow_claim(world, "data", seconds)
    await world.add_pod("database", cpu="3", claims=["data"])
    await until_field(
        world, CLAIMS, "data", lambda claim: SELECTED_NODE in claim["metadata"]["annotations"]
    )


async def small_and_big(world):
    await world.add_group("small", node_cpu="4")
    await world.add_group("big", node_cpu="8")

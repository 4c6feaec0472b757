"""What a burst costs in the end, when kube-scheduler places its pods otherwise than planned."""

import asyncio
import json
from collections import Counter

from controller.kube.api import Query
from controller.kube.resources import PODS
from controller.simulation.documents import condition_of
from tests.benchmarks.bill.bound import bound
from tests.benchmarks.bill.catalog import GENERAL
from tests.benchmarks.bill.traces import Size
from tests.benchmarks.blueprint import burst_size
from tests.benchmarks.measuring import heading, row
from tests.planning.disruption.consolidation.fleets import priced
from tests.testbed.capstan import Capstan
from tests.testbed.cluster import running_cluster
from tests.testbed.control_plane import ControlPlane
from tests.testbed.definitions import definitions

WORKLOADS = 25
TYPES = tuple(each for each in GENERAL if each.cores >= 16)
BOOT_SECONDS = 20
PATIENCE_SECONDS = 1800


def run(pods, folder):
    heading(f"{pods:,} pending pods of {WORKLOADS} workloads, with the real scheduler")
    asyncio.run(_run(pods // WORKLOADS, folder))


async def _run(replicas, folder):
    demand = Counter[Size]()
    async with (
        ControlPlane(folder / "plane", definitions=definitions()) as plane,
        running_cluster(plane, plane) as cluster,
    ):
        for each in TYPES:
            size = {"node_cpu": str(each.cores), "node_memory": f"{each.gib}Gi"}
            options = {"maximum": 5000, "boot_seconds": BOOT_SECONDS, **priced(each.price)}
            await cluster.add_group(_group_of(each), **size, **options)
        for number in range(WORKLOADS):
            cpu, memory = burst_size(number)
            demand[Size(cpu, memory)] += replicas
            requests = {"cpu": f"{cpu}m", "memory": f"{memory}Mi"}
            await cluster.add_workload(f"burst-{number}", replicas=replicas, **requests)
        await _until(_all_refused, cluster, demand.total())
        process = Capstan(folder).run(f"--kubeconfig={plane.kubeconfig}")
        try:
            row("", "nodes", "cost / bound")
            await _until(_any_pod, cluster, "spec.nodeName!=")
            row("When the first pod has a node", *await _bought(cluster, demand))
            await _until(_any_pod, cluster, "spec.nodeName=", answer=False)
            row("Once every pod has a node", *await _bought(cluster, demand))
        finally:
            process.kill()


def _group_of(instance_type):
    return instance_type.name.replace(".", "-")


async def _until(question, *arguments, answer=True):
    async with asyncio.timeout(PATIENCE_SECONDS):
        while await question(*arguments) != answer:  # noqa: ASYNC110
            await asyncio.sleep(3)


async def _all_refused(cluster, count):
    return sum(bool(condition_of(pod, "PodScheduled")) for pod in await cluster.pods()) == count


async def _any_pod(cluster, selector):
    """The models keep this process too busy to read every pod."""
    page = await cluster.api_for(PODS).list(Query(PODS, field_selector=selector), limit=1)
    return bool(json.loads(page)["items"])


async def _bought(cluster, demand):
    counts = {each: await cluster.replicas(_group_of(each)) for each in TYPES}
    cost = sum(each.price * count for each, count in counts.items())
    return sum(counts.values()), f"{cost / bound(demand, TYPES):.3f}"

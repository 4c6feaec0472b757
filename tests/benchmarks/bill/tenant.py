"""What the cluster's owner creates: priced groups, a DaemonSet, and Deployments for the demand."""

from collections import Counter

from tests.benchmarks.bill.catalog import TYPE_LABEL

DEPLOYMENTS_PER_SIZE = 4
RESERVED_MILLIS, RESERVED_MIB = 100, 10
"""What Karpenter's KWOK provider reserves, which cannot be changed."""


async def add_groups(cluster, types):
    reserved = f"cpu={RESERVED_MILLIS}m,memory={RESERVED_MIB}Mi"
    for each in types:
        await cluster.add_group(
            each.name.replace(".", "-"),
            maximum=500,
            node_cpu=str(each.cores),
            node_memory=f"{each.gib}Gi",
            gpus=each.gpus,
            allocatable={
                "cpu": f"{each.cores * 1000 - RESERVED_MILLIS}m",
                "memory": f"{each.gib * 1024 - RESERVED_MIB}Mi",
            },
            labels={TYPE_LABEL: each.name},
            machine_labels={TYPE_LABEL: each.name},
            annotations={
                "capstan.cluster.x-k8s.io/price": str(each.price),
                "capstan.cluster.x-k8s.io/reserved": reserved,
            },
        )


async def add_agent(cluster):
    await cluster.add_daemon_set("agent", cpu="200m", memory="256Mi")


class Deployments:
    def __init__(self, cluster, meter):
        self._cluster = cluster
        self._meter = meter
        self._replicas = Counter()

    async def scale_to(self, demand):
        wanted = Counter(
            (size, pod % DEPLOYMENTS_PER_SIZE) for size in demand for pod in range(demand[size])
        )
        # Shrinking goes first, so that no node is bought for room that is about to be free.
        for key in (*sorted(self._replicas - wanted), *sorted(wanted - self._replicas)):
            await self._scale(key, wanted[key])

    async def _scale(self, key, replicas):
        size, number = key
        name = f"c{size.cpu_millis}-m{size.memory_mib}-g{size.gpus}-{number}"
        self._meter.expect(name, replicas - self._replicas[key])
        if key in self._replicas:
            await self._cluster.scale_workload(name, replicas)
        else:
            await self._cluster.add_workload(
                name,
                replicas=replicas,
                cpu=f"{size.cpu_millis}m",
                memory=f"{size.memory_mib}Mi",
                resources={"nvidia.com/gpu": str(size.gpus)} if size.gpus else {},
            )
        self._replicas[key] = replicas

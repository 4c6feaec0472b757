"""The MachinePool controller. It only mirrors what the provider does with the pool."""

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext
from controller.simulation.cluster_api.node_sync import cluster_annotations
from controller.simulation.documents import (
    Key,
    beside,
    controller_of,
    dig,
    is_deleting,
    key_of,
    label_keys,
    labels_of,
    merge,
    name_of,
    owned_by,
    owner_keys,
)
from controller.simulation.kinds import INFRA_MACHINES, MACHINE_POOLS


class MachinePoolController:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        self._machines = context.machines.index(lambda found: owner_keys(found, "MachinePool"))
        self._instances = context.infra_machines.index(_pool_keys)
        queue = context.controller(context.pools, self._reconcile)
        queue.follow(context.machines, lambda machine: owner_keys(machine, "MachinePool"))
        queue.follow(context.infra_machines, _pool_keys)
        for cache in (context.infra_pools, context.nodes):
            queue.follow(cache, lambda _: context.pools.objects)

    async def _reconcile(self, key: Key) -> None:
        context = self._context
        pool = context.pools.objects[key]
        infra_name = dig(pool, "spec.template.spec.infrastructureRef.name")
        infra = context.infra_pools.get(beside(pool, infra_name))
        if infra is None:
            return
        owner = {"metadata": {"ownerReferences": owned_by(MACHINE_POOLS, pool)}}
        await context.infra_pools.patch(infra, owner)
        ids = dig(infra, "spec.providerIDList", [])
        # The Nodes of instances that left the pool are deleted without a drain.
        for gone in (i for i in dig(pool, "spec.providerIDList", []) if i not in ids):
            for node in context.nodes_with_id(gone):
                await context.nodes.delete(node)
        await context.pools.patch(pool, {"spec": {"providerIDList": ids or None}})
        nodes = [node for provider_id in ids for node in context.nodes_with_id(provider_id)]
        count = dig(infra, "status.replicas", 0)
        if dig(infra, "status.infrastructureMachineKind"):
            await self._create_machines(pool)
            status = context.counters(self._machines(key))
        else:
            for node in nodes:
                await self._initialize(pool, node)
            status = {"readyReplicas": count, "availableReplicas": count}
        status |= {
            "replicas": count,
            "phase": _phase(count, pool["spec"]["replicas"]),
            "initialization": {"infrastructureProvisioned": True},
            "nodeRefs": [{"kind": "Node", "name": name_of(node)} for node in nodes] or None,
        }
        await context.report(context.pools, pool, status)

    async def _create_machines(self, pool: Json) -> None:
        template = pool["spec"]["template"]
        for instance in self._instances(key_of(pool)):
            if controller_of(instance) or is_deleting(instance):
                continue
            if self._context.machines.get(key_of(instance)):
                continue
            metadata = {
                "name": name_of(instance),
                "namespace": key_of(pool)[0],
                "labels": labels_of(template) | labels_of(instance),
                "finalizers": [names.MACHINE_FINALIZER],
                "ownerReferences": owned_by(MACHINE_POOLS, pool),
            }
            own = {"infrastructureRef": {"kind": INFRA_MACHINES.kind, "name": name_of(instance)}}
            spec = merge(template["spec"], own)
            await self._context.machines.create({"metadata": metadata, "spec": spec})

    async def _initialize(self, pool: Json, node: Json) -> None:
        annotations = cluster_annotations(pool, owned_by(MACHINE_POOLS, pool)[0])
        taints = [t for t in dig(node, "spec.taints", []) if t["key"] != names.UNINITIALIZED_TAINT]
        patch = {"metadata": {"annotations": annotations}, "spec": {"taints": taints or None}}
        await self._context.nodes.patch(node, patch, if_unchanged=True)


def _pool_keys(instance: Json) -> list[Key]:
    return label_keys(instance, names.POOL_NAME)


def _phase(present: int, wanted: int) -> str:
    if present == wanted:
        return "Running"
    return "ScalingUp" if present < wanted else "ScalingDown"

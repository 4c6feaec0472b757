"""The Cluster controller, and the part of ClusterClass that overrules an autoscaler."""

from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext, flag
from controller.simulation.documents import Key, annotations_of, dig, labels_of


class ClusterController:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        context.model.queue(self._report).follow(context.clusters)
        topology = context.model.queue(self._apply_topology)
        topology.follow(context.deployments, part=lambda deployment: deployment["spec"]["replicas"])
        topology.follow(context.clusters, lambda _: context.deployments.objects)

    async def _report(self, key: Key) -> None:
        if cluster := self._context.clusters.get(key):
            paused = bool(dig(cluster, "spec.paused")) or names.PAUSED in annotations_of(cluster)
            ready = {"infrastructureProvisioned": True, "controlPlaneInitialized": True}
            conditions = self._context.conditions(cluster, flag("Paused", paused))
            status = {"phase": "Provisioned", "initialization": ready, "conditions": conditions}
            await self._context.clusters.patch(cluster, {"status": status})

    async def _apply_topology(self, key: Key) -> None:
        deployment = self._context.deployments.get(key)
        if deployment is None:
            return
        cluster = self._context.cluster_of(deployment)
        for entry in dig(cluster, "spec.topology.workers.machineDeployments", ()):
            is_ours = entry["name"] == labels_of(deployment).get(names.TOPOLOGY_NAME)
            if is_ours and "replicas" in entry and not dig(cluster, "spec.paused"):
                patch = {"spec": {"replicas": entry["replicas"]}}
                await self._context.deployments.patch(deployment, patch)

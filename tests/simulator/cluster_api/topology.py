"""The part of ClusterClass that overrules an autoscaler."""

from controller.simulation.documents import Key, dig, labels_of
from tests.simulator.cluster_api.names import TOPOLOGY_NAME


class TopologyController:
    def __init__(self, context):
        self._context = context
        topology = context.model.queue(self._apply_topology)
        topology.follow(context.deployments, part=lambda deployment: deployment["spec"]["replicas"])
        topology.follow(context.clusters, lambda _: context.deployments.objects)

    async def _apply_topology(self, key: Key) -> None:
        deployment = self._context.deployments.get(key)
        if deployment is None:
            return
        cluster = self._context.cluster_of(deployment)
        for entry in dig(cluster, "spec.topology.workers.machineDeployments", ()):
            is_ours = entry["name"] == labels_of(deployment).get(TOPOLOGY_NAME)
            if is_ours and "replicas" in entry and not dig(cluster, "spec.paused"):
                patch = {"spec": {"replicas": entry["replicas"]}}
                await self._context.deployments.patch(deployment, patch)

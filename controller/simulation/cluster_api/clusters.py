"""The Cluster controller."""

from controller.simulation import names
from controller.simulation.cluster_api.context import ControllerContext, flag
from controller.simulation.documents import Key, annotations_of, dig


class ClusterController:
    def __init__(self, context: ControllerContext) -> None:
        self._context = context
        context.model.queue(self._report).follow(context.clusters)

    async def _report(self, key: Key) -> None:
        if cluster := self._context.clusters.get(key):
            paused = bool(dig(cluster, "spec.paused")) or names.PAUSED in annotations_of(cluster)
            ready = {"infrastructureProvisioned": True, "controlPlaneInitialized": True}
            conditions = self._context.conditions(cluster, flag("Paused", paused))
            status = {"phase": "Provisioned", "initialization": ready, "conditions": conditions}
            await self._context.clusters.patch(cluster, {"status": status})

"""One Cluster's connections."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec

from controller.fleet.clusters import FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.scoped_api import ScopedApi
from controller.fleet.secret import KubeconfigSecret
from controller.kube.access import ConnectionConfigError
from controller.kube.api import Api, Query, Unreachable
from controller.kube.connections import Connections
from controller.kube.lease import Lease
from controller.kube.resources import NODES
from controller.kube.responses import decode
from controller.observing.malformed import Malformed
from controller.observing.messages import truncate
from controller.observing.workload.nodes import decode_node
from controller.runtime.leadership import while_leading

CONTACT_SECONDS = 15
_NODES_SAMPLED = 10


class _Nodes(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class ClusterAccess:
    """If it is given the Cluster's Lease in the fleet, writes pass only while that is held."""

    def __init__(self, context: FleetContext, cluster: FleetCluster, lease: Lease | None) -> None:
        settings = context.settings
        self._context = context
        self._key = cluster.key
        self._lease = lease
        self._clients = clients = context.management_clients()
        self.management = self._scoped(clients.api)
        self.secret = KubeconfigSecret(clients.api, cluster, settings.capi_group, context.environ)
        self.identity = (
            f"capstan-fleet_{settings.fleet_lease_namespace}_{settings.fleet_name}_{cluster.uid}"
        )
        """For the Lease in the workload cluster, which keeps other autoscalers out.

        All replicas use the same, since the fleet's Lease already lets only one of them write.
        So one that takes over need not wait for a second Lease to expire.
        """

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[Connections]:
        """Raises `ConnectionConfigError` if the Secret is of no use, or else `ApiError`."""
        async with self._context.workload_clients(self.secret) as workload:
            await self._require_own_nodes(workload.api)
            yield Connections(
                while_leading(workload.api, self._lease),
                self.management,
                workload.description,
                self._clients.description,
                while_leading(workload.spare, self._lease),
                self._scoped(self._clients.spare),
            )

    def _scoped(self, api: Api) -> Api:
        scoped = ScopedApi(api, self._context.watches, self._key, self._context.settings)
        return while_leading(scoped, self._lease)

    async def _require_own_nodes(self, workload: Api) -> None:
        """With another Cluster's kubeconfig, we would take its Lease and log its pods."""
        try:
            async with asyncio.timeout(CONTACT_SECONDS):
                nodes = decode(await workload.list(Query(NODES), limit=_NODES_SAMPLED), _Nodes)
        except TimeoutError:
            raise Unreachable(f"the workload cluster is silent for {CONTACT_SECONDS} s") from None
        named = set()
        for node in nodes.items or ():
            with suppress(Malformed):
                named.add(decode_node(node, self._context.settings.capi_group).cluster)
        if (others := named - {""}) and self._key not in others:
            raise ConnectionConfigError(
                f"{self.secret} leads to the Nodes of Cluster {truncate(min(others), 130)}. "
                "Put this Cluster's own kubeconfig there."
            )

"""One Cluster's connections."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec

from controller.fleet.clusters import FleetCluster
from controller.fleet.context import FleetContext
from controller.fleet.scoped_api import ScopedApi
from controller.fleet.secret import KubeconfigSecret
from controller.fleet.watches import decoded
from controller.kube.access import ConnectionConfigError
from controller.kube.api import Api, Query, Unreachable
from controller.kube.connections import Connections
from controller.kube.lease import Lease
from controller.kube.resources import NODES
from controller.observing.malformed import Malformed
from controller.observing.messages import truncate
from controller.observing.workload.nodes import decode_node
from controller.runtime.leadership import while_leading

CONTACT_SECONDS = 15
_NODES_ASKED = 10


class _Nodes(msgspec.Struct):
    items: list[msgspec.Raw] | None = None


class ClusterAccess:
    """Nothing can be written through it without the Cluster's Lease in the fleet, if given."""

    def __init__(self, context: FleetContext, key: str, lease: Lease | None) -> None:
        self._context = context
        self._key = key
        self._lease = lease
        self._line = context.management_clients()
        self.management = self._share(self._line.api)

    def secret(self, member: FleetCluster) -> KubeconfigSecret:
        context = self._context
        return KubeconfigSecret(
            self._line.api, member, context.settings.capi_group, context.environ
        )

    def identity(self, member: FleetCluster) -> str:
        """For the Lease in the workload cluster, which keeps other autoscalers out.

        All replicas use the same, since the fleet's Lease already lets only one of them write.
        So one that takes over need not wait for a second Lease to expire.
        """
        settings = self._context.settings
        return f"capstan-fleet_{settings.fleet_lease_namespace}_{settings.fleet_name}_{member.uid}"

    @asynccontextmanager
    async def connected(self, secret: KubeconfigSecret) -> AsyncIterator[Connections]:
        """Raises `ConnectionConfigError` if the Secret is of no use, or else `ApiError`."""
        async with self._context.workload_clients(secret) as workload:
            await self._require_own_nodes(workload.api, secret)
            yield Connections(
                while_leading(workload.api, self._lease),
                self.management,
                workload.description,
                self._line.description,
                while_leading(workload.spare, self._lease),
                self._share(self._line.spare),
            )

    def _share(self, api: Api) -> Api:
        share = ScopedApi(api, self._context.watches, self._key, self._context.settings)
        return while_leading(share, self._lease)

    async def _require_own_nodes(self, workload: Api, secret: KubeconfigSecret) -> None:
        """Before its Lease is taken from the rightful controller, or its pods are logged."""
        try:
            async with asyncio.timeout(CONTACT_SECONDS):
                nodes = decoded(await workload.list(Query(NODES), limit=_NODES_ASKED), _Nodes)
        except TimeoutError:
            raise Unreachable(f"the workload cluster is silent for {CONTACT_SECONDS} s") from None
        named = set()
        for node in nodes.items or ():
            with suppress(Malformed):
                named.add(decode_node(node, self._context.settings.capi_group).cluster)
        if (others := named - {""}) and self._key not in others:
            raise ConnectionConfigError(
                f"{secret} leads to the Nodes of Cluster {truncate(min(others), 130)}. "
                "Put this Cluster's own kubeconfig there."
            )

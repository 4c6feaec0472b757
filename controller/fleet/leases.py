"""The fleet's Leases in the management cluster: one for each Cluster and one for each replica."""

import logging
from contextlib import suppress
from hashlib import blake2b

from controller.fleet.context import FleetContext
from controller.kube.api import ApiError, Conflict, Json, NotFound, Query, Ref
from controller.kube.lease import Lease
from controller.kube.resources import LEASES
from controller.runtime.leadership import lease_timing

logger = logging.getLogger(__name__)

FLEET_LABEL = "capstan.cluster.x-k8s.io/fleet"


class FleetLeases:
    """They are called `FLEET.NAMESPACE.CLUSTER` and `FLEET.DIGEST`.

    Neither a fleet's name nor a namespace has a dot, so no two Clusters can share a name.
    """

    def __init__(self, context: FleetContext, identity: str) -> None:
        self._context = context
        self._identity = identity
        self._fleet = context.settings.fleet_name
        self._namespace = context.settings.fleet_lease_namespace
        self.query = Query(LEASES, self._namespace, f"{FLEET_LABEL}={self._fleet}")
        self.own_name = f"{self._fleet}.{blake2b(identity.encode(), digest_size=8).hexdigest()}"

    def name_for(self, cluster: str) -> str:
        return f"{self._fleet}.{cluster.replace('/', '.')}"

    def cluster_of(self, name: str) -> str | None:
        """None for a replica's."""
        namespace, dot, cluster = name.removeprefix(f"{self._fleet}.").partition(".")
        return f"{namespace}/{cluster}" if dot else None

    def lease(self, name: str) -> Lease:
        return Lease(
            self._context.management.api,
            self._context.clock,
            namespace=self._namespace,
            name=name,
            identity=self._identity,
            timing=lease_timing(self._context.settings),
            labels={FLEET_LABEL: self._fleet},
        )

    async def delete(self, name: str, *, unless_changed_since: Json | None = None) -> None:
        seen = unless_changed_since
        version = seen["metadata"]["resourceVersion"] if seen else ""
        ref = Ref(LEASES, self._namespace, name)
        try:
            with suppress(NotFound, Conflict):
                await self._context.management.api.delete(ref, resource_version=version)
        except ApiError as error:
            logger.warning("%s was not deleted: %s", ref, error)

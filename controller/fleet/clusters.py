"""Which Clusters belong to the fleet."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Self

from controller.acting.live import read, read_all
from controller.fleet.context import FleetContext
from controller.fleet.object_cache import ObjectCache
from controller.kube.api import Json, Query, Ref
from controller.model.settings import AutoDiscovery, Settings
from controller.observing.discovery import Discovery
from controller.observing.watch_specs import cluster_api_specs, watched_namespaces

FLAG_PREFIX = "flags.capstan.cluster.x-k8s.io/"


@dataclass(frozen=True, slots=True)
class FleetCluster:
    """A Cluster object. Two compare unequal only if the difference calls for a new controller."""

    namespace: str
    name: str
    uid: str
    flags: tuple[tuple[str, str], ...] = ()
    """The overrides in its annotations."""
    deleting: bool = False
    api_version: str = field(default="", compare=False)

    @classmethod
    def of(cls, cluster: Json) -> Self:
        metadata = cluster["metadata"]
        flags = [
            (key.removeprefix(FLAG_PREFIX), value)
            for key, value in (metadata.get("annotations") or {}).items()
            if key.startswith(FLAG_PREFIX)
        ]
        return cls(
            metadata["namespace"],
            metadata["name"],
            metadata["uid"],
            tuple(sorted(flags)),
            bool(metadata.get("deletionTimestamp")),
            cluster["apiVersion"],
        )

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    def selectors(self, settings: Settings) -> list[AutoDiscovery]:
        """Those of `--node-group-auto-discovery` that can select one of its groups."""
        return [
            selector
            for selector in settings.node_group_auto_discovery or [AutoDiscovery()]
            if selector.namespace in (None, self.namespace)
            and selector.cluster_name in (None, self.name)
        ]


class ClusterLister:
    """A Cluster that is being deleted is no member. Reading raises `ApiError`."""

    def __init__(self, context: FleetContext) -> None:
        api, settings = context.management.api, context.settings
        self._api = api
        self._settings = settings
        specs = cluster_api_specs(Discovery(api, settings.capi_group), settings)
        self._clusters = next(spec for spec in specs if spec.kind == "Cluster")

    def caches(self) -> list[ObjectCache[FleetCluster]]:
        return [
            ObjectCache(self._api, "Clusters", partial(self._query, namespace), FleetCluster.of)
            for namespace in watched_namespaces(self._settings)
        ]

    def members_among(self, clusters: Iterable[FleetCluster]) -> Iterator[FleetCluster]:
        return (each for each in clusters if not each.deleting and each.selectors(self._settings))

    async def read_members(self) -> list[FleetCluster]:
        found = []
        for namespace in watched_namespaces(self._settings):
            found += await read_all(self._api, await self._query(namespace))
        return [*self.members_among(FleetCluster.of(live.document) for live in found)]

    async def read_cluster(self, key: str) -> FleetCluster:
        """Whether or not it is a member. One that is gone is returned as being deleted."""
        namespace, _, name = key.partition("/")
        live = await read(self._api, Ref(await self._clusters.locate(), namespace, name))
        if live is None:
            return FleetCluster(namespace, name, uid="", deleting=True)
        return FleetCluster.of(live.document)

    async def _query(self, namespace: str | None) -> Query:
        return Query(await self._clusters.locate(), namespace, self._settings.fleet_selector)

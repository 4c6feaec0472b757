"""The management cluster as one Cluster's controller sees it: without any other Cluster."""

from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from http import HTTPStatus

import msgspec

from controller.fleet.watches import BOOKMARK, ObjectHeader, SharedWatches, WatchEvent, event_line
from controller.kube.api import Api, Json, Query, Ref, Resource, status_error
from controller.kube.resources import ACCESS_REVIEWS, EVENTS
from controller.kube.responses import decode
from controller.model.settings import Settings
from controller.observing.watch_specs import watched_namespaces

_MEMBER_KINDS = ("MachineDeployment", "MachineSet", "MachinePool", "Machine")
_CORE_KINDS = ("Cluster", "MachineDrainRule", *_MEMBER_KINDS)


class _Page(msgspec.Struct):
    metadata: msgspec.Raw
    items: list[msgspec.Raw] | None = None


class ScopedApi:
    """Implements `Api`. `settings` are the fleet's.

    A patch or a delete is not checked beyond its namespace and kind: each is conditional on a
    read, and no read shows an object of another Cluster.
    """

    def __init__(self, api: Api, watches: SharedWatches, cluster: str, settings: Settings) -> None:
        self._api = api
        self._watches = watches
        self._namespace, _, self._name = cluster.partition("/")
        self._group = settings.capi_group
        self._label = f"{settings.capi_group}/cluster-name"
        self._watched_namespace = None if None in watched_namespaces(settings) else self._namespace
        self._shown: defaultdict[Resource, set[str]] = defaultdict(set)

    async def version(self) -> str:
        return await self._api.version()

    async def discover(self, group: str) -> Sequence[Resource]:
        return await self._api.discover(group)

    async def list(self, query: Query, *, limit: int = 0, continue_token: str = "") -> bytes:
        resource = query.resource
        await self._watches.prepare(self._shared(query))
        answer = await self._api.list(
            self._narrowed(query), limit=limit, continue_token=continue_token
        )
        page, ours = decode(answer, _Page), []
        for item in page.items or ():
            if self._is_ours(resource, header := decode(item, ObjectHeader)):
                self._shown[resource].add(header.metadata.name)
                ours.append(item)
        return msgspec.json.encode(_Page(page.metadata, ours))

    async def watch(self, query: Query, resource_version: str) -> AsyncGenerator[bytes, None]:
        following = self._watches.changes(self._shared(query), resource_version)
        async with aclosing(following) as changes:
            async for change in changes:
                if change is None:
                    yield b""
                elif line := self._our_view_of(query.resource, change):
                    yield line

    async def get(self, ref: Ref) -> Json:
        self._require_readable(ref.resource, ref.namespace)
        found = await self._api.get(ref)
        if not self._is_ours(ref.resource, decode(msgspec.json.encode(found), ObjectHeader)):
            raise status_error(HTTPStatus.NOT_FOUND, f"Cluster {self._name} has no {ref}")
        return found

    async def create(self, resource: Resource, body: Json) -> Json:
        if resource != ACCESS_REVIEWS:
            self._require_writable(resource, body["metadata"].get("namespace"))
        return await self._api.create(resource, body)

    async def update(self, ref: Ref, body: Json) -> Json:
        self._require_writable(ref.resource, ref.namespace)
        return await self._api.update(ref, body)

    async def patch(self, ref: Ref, patch: Json, *, subresource: str = "") -> Json:
        self._require_writable(ref.resource, ref.namespace)
        return await self._api.patch(ref, patch, subresource=subresource)

    async def delete(
        self,
        ref: Ref,
        *,
        uid: str = "",
        resource_version: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        self._require_writable(ref.resource, ref.namespace)
        await self._api.delete(
            ref, uid=uid, resource_version=resource_version, grace_seconds=grace_seconds
        )

    async def evict(self, pod: Ref, *, uid: str = "", grace_seconds: int | None = None) -> None:
        raise status_error(HTTPStatus.FORBIDDEN, f"{pod} is not a pod of Cluster {self._name}")

    def _shared(self, query: Query) -> Query:
        self._require_readable(query.resource, query.namespace)
        # A management cluster has far too many Events to watch them all.
        fields = query.field_selector if query.resource == EVENTS else ""
        return Query(query.resource, self._watched_namespace, field_selector=fields)

    def _narrowed(self, query: Query) -> Query:
        if self._is_member(query.resource):
            # Cluster API's webhook sets the label from spec.clusterName on every write.
            terms = filter(None, (query.label_selector, f"{self._label}={self._name}"))
            return replace(query, label_selector=",".join(terms))
        if (query.resource.group, query.resource.kind) == (self._group, "Cluster"):
            return replace(query, field_selector=f"metadata.name={self._name}")
        return query

    def _our_view_of(self, resource: Resource, change: WatchEvent) -> bytes | None:
        metadata, shown = change.header.metadata, self._shown[resource]
        if change.type == BOOKMARK:
            return change.line
        if change.type != "DELETED" and self._is_ours(resource, change.header):
            shown.add(metadata.name)
            return change.line
        if metadata.namespace != self._namespace or metadata.name not in shown:
            return None
        shown.remove(metadata.name)
        identity = {"namespace": metadata.namespace, "name": metadata.name}
        return event_line("DELETED", identity | {"resourceVersion": metadata.resource_version})

    def _is_ours(self, resource: Resource, header: ObjectHeader) -> bool:
        metadata = header.metadata
        if metadata.namespace != self._namespace:
            return False
        if resource == EVENTS:
            machines = (names for each, names in self._shown.items() if each.kind == "Machine")
            return any(header.involved_object.name in names for names in machines)
        label = (metadata.labels or {}).get(self._label)
        if self._is_member(resource):
            return label == self._name == header.cluster_name
        if resource.group == self._group:
            # Cluster API drains by every rule of the namespace.
            return resource.kind != "Cluster" or metadata.name == self._name
        # A template may serve several Clusters, and has no owner until a group uses it.
        owners = [each.name for each in metadata.owner_references or () if each.kind == "Cluster"]
        return self._name in (label, *owners) or not (label or owners)

    def _is_member(self, resource: Resource) -> bool:
        return resource.group == self._group and resource.kind in _MEMBER_KINDS

    def _require_readable(self, resource: Resource, namespace: str | None) -> None:
        # A group's infrastructureRef can name any kind, Secrets included.
        if resource.group == self._group:
            is_known = resource.kind in _CORE_KINDS
        elif resource == EVENTS:
            is_known = True
        else:
            is_known = "." in resource.group and resource.kind.endswith("Template")
        self._require(is_known and resource.namespaced, "read", resource, namespace)

    def _require_writable(self, resource: Resource, namespace: str | None) -> None:
        self._require(resource == EVENTS or self._is_member(resource), "write", resource, namespace)

    def _require(self, allowed: bool, verb: str, resource: Resource, namespace: str | None) -> None:
        if not allowed or namespace != self._namespace:
            raise status_error(
                HTTPStatus.BAD_REQUEST,
                f"a fleet does not {verb} {resource.plural} of {namespace or 'all namespaces'} "
                f"for Cluster {self._namespace}/{self._name}",
            )

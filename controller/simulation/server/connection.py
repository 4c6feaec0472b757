"""One named client's connection to the in-memory API server."""

import asyncio
from collections.abc import AsyncGenerator, Sequence

from msgspec.json import encode

from controller.kube.api import Json, Query, Ref, Resource, status_error
from controller.kube.resources import ACCESS_REVIEWS
from controller.simulation.documents import deep_copy, merge, type_meta
from controller.simulation.server.paging import list_page
from controller.simulation.server.registry import Registry
from controller.simulation.server.storage import Table
from controller.simulation.server.watch import Watch

KUBERNETES_VERSION = "v1.34.0"
BOOKMARK_SECONDS = 45
LATENCY_SECONDS = 0.001
"""Never zero, so that a client which retries in a tight loop cannot stop virtual time."""


class InMemoryApi:
    """Implements `Api`. It copies what goes in and out, because stored objects share parts."""

    def __init__(self, name: str, registry: Registry, bookmark_seconds: float) -> None:
        self._name = name
        self._registry = registry
        self._bookmark_seconds = bookmark_seconds

    async def version(self) -> str:
        await asyncio.sleep(LATENCY_SECONDS)
        return KUBERNETES_VERSION

    async def discover(self, group: str) -> Sequence[Resource]:
        await asyncio.sleep(LATENCY_SECONDS)
        served = (table.resource for table in self._registry.tables.values())
        return [resource for resource in served if resource.group == group]

    async def list(self, query: Query, *, limit: int = 0, continue_token: str = "") -> bytes:
        table = await self._request(query.resource)
        return encode(list_page(self._registry.storage, table, query, limit, continue_token))

    async def watch(self, query: Query, resource_version: str) -> AsyncGenerator[bytes, None]:
        table = await self._request(query.resource)
        watch = Watch(query, self._registry.storage, table, self._bookmark_seconds)
        watch.open(int(resource_version or 0))
        try:
            yield b""
            while True:
                kind, document = await watch.next_event()
                yield encode({"type": kind, "object": document})
        finally:
            watch.close()

    async def get(self, ref: Ref) -> Json:
        await self._request(ref.resource)
        return deep_copy(self._registry.get(ref))

    async def create(self, resource: Resource, body: Json) -> Json:
        body = deep_copy(body) | type_meta(resource)
        await self._request(resource)
        if resource == ACCESS_REVIEWS:
            return {**body, "status": {"allowed": True}}
        return deep_copy(self._registry.create(self._name, resource, merge({}, body)))

    async def update(self, ref: Ref, body: Json) -> Json:
        body = deep_copy(body)
        await self._request(ref.resource)
        return deep_copy(self._registry.update(self._name, ref, body, ""))

    async def patch(self, ref: Ref, patch: Json, *, subresource: str = "") -> Json:
        patch = deep_copy(patch)
        await self._request(ref.resource)
        wanted = merge(self._registry.get(ref), patch)
        return deep_copy(self._registry.update(self._name, ref, wanted, subresource))

    async def delete(
        self,
        ref: Ref,
        *,
        uid: str = "",
        resource_version: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        await self._request(ref.resource)
        self._registry.delete(self._name, ref, uid, resource_version, grace_seconds)

    async def evict(self, pod: Ref, *, uid: str = "", grace_seconds: int | None = None) -> None:
        await self._request(pod.resource)
        self._registry.evict(self._name, pod, uid, grace_seconds)

    async def _request(self, resource: Resource) -> Table:
        await asyncio.sleep(LATENCY_SECONDS)
        table = self._registry.tables.get((resource.group, resource.plural))
        if table is None or table.resource.version != resource.version:
            raise status_error(404, "the server could not find the requested resource")
        return table

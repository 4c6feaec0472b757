"""An `Api` that passes every request on to another, so that a subclass can forget no verb."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext

from controller.kube.api import Api, Json, Query, Ref, Resource


class ForwardingApi:
    def __init__(self, api: Api) -> None:
        self._api = api

    def _writing(self, resource: Resource) -> AbstractAsyncContextManager[None]:
        """Surrounds each write."""
        return nullcontext()

    async def version(self) -> str:
        return await self._api.version()

    async def discover(self, group: str) -> Sequence[Resource]:
        return await self._api.discover(group)

    async def list(self, query: Query, *, limit: int = 0, continue_token: str = "") -> bytes:
        return await self._api.list(query, limit=limit, continue_token=continue_token)

    def watch(self, query: Query, resource_version: str) -> AsyncGenerator[bytes, None]:
        return self._api.watch(query, resource_version)

    async def get(self, ref: Ref) -> Json:
        return await self._api.get(ref)

    async def create(self, resource: Resource, body: Json) -> Json:
        async with self._writing(resource):
            return await self._api.create(resource, body)

    async def update(self, ref: Ref, body: Json) -> Json:
        async with self._writing(ref.resource):
            return await self._api.update(ref, body)

    async def patch(self, ref: Ref, patch: Json, *, subresource: str = "") -> Json:
        async with self._writing(ref.resource):
            return await self._api.patch(ref, patch, subresource=subresource)

    async def delete(
        self,
        ref: Ref,
        *,
        uid: str = "",
        resource_version: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        async with self._writing(ref.resource):
            await self._api.delete(
                ref, uid=uid, resource_version=resource_version, grace_seconds=grace_seconds
            )

    async def evict(self, pod: Ref, *, uid: str = "", grace_seconds: int | None = None) -> None:
        async with self._writing(pod.resource):
            await self._api.evict(pod, uid=uid, grace_seconds=grace_seconds)

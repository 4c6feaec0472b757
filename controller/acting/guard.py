"""An API whose writes pass a check first, so that no step can forget to make it."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager

from controller.kube.api import Api, ApiError, Json, Query, Ref, Resource, Unreachable


class WritesSuspended(ApiError):
    """Nothing was sent."""


Permit = Callable[[], float | None]
"""Raises WritesSuspended, or returns the seconds within which a write must end, if limited."""


class GuardedApi:
    def __init__(self, api: Api, permit: Permit) -> None:
        self._api = api
        self._permit = permit

    async def discover(self, group: str) -> Sequence[Resource]:
        return await self._api.discover(group)

    async def list(self, query: Query, *, limit: int = 0, continue_token: str = "") -> bytes:
        return await self._api.list(query, limit=limit, continue_token=continue_token)

    def watch(self, query: Query, resource_version: str) -> AsyncGenerator[bytes, None]:
        return self._api.watch(query, resource_version)

    async def get(self, ref: Ref) -> Json:
        return await self._api.get(ref)

    async def create(self, resource: Resource, body: Json) -> Json:
        async with self._writing():
            return await self._api.create(resource, body)

    async def patch(self, ref: Ref, patch: Json, *, subresource: str = "") -> Json:
        async with self._writing():
            return await self._api.patch(ref, patch, subresource=subresource)

    async def delete(
        self,
        ref: Ref,
        *,
        uid: str = "",
        resource_version: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        async with self._writing():
            await self._api.delete(
                ref, uid=uid, resource_version=resource_version, grace_seconds=grace_seconds
            )

    async def evict(self, pod: Ref, *, uid: str = "", grace_seconds: int | None = None) -> None:
        async with self._writing():
            await self._api.evict(pod, uid=uid, grace_seconds=grace_seconds)

    @asynccontextmanager
    async def _writing(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(self._permit()):
                yield
        except TimeoutError:
            raise Unreachable("no answer came before the Lease would have run out") from None

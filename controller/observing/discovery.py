"""Finds the version and the plural under which a custom kind is served."""

import asyncio
from collections.abc import Sequence

from controller.kube.api import Api, ApiError, NotFound, Resource

# Long enough for all the informers of one API group to share one answer.
_SHARED_SECONDS = 2


class NotServed(ApiError):
    """The message says what to install or change."""


class Discovery:
    def __init__(self, api: Api, group: str) -> None:
        self._api = api
        self._group = group
        self._lock = asyncio.Lock()
        self._served: Sequence[Resource] = ()
        self._asked_at: float | None = None

    async def locate(self, kind: str, versions: Sequence[str] = ()) -> Resource:
        """In the version that the server prefers, of those given or else of all that serve it."""
        served = [resource for resource in await self._resources() if resource.kind == kind]
        for resource in served:
            if not versions or resource.version in versions:
                return resource
        if served:
            raise NotServed(
                f"{kind}.{self._group} is served as {', '.join(r.version for r in served)}, not as "
                f"{' or '.join(versions)}. Set CAPI_VERSION to a version that is served."
            )
        raise NotServed(
            f"the management cluster has no CRD for {kind}.{self._group}. Install Cluster API and "
            "its provider there, or point --cloud-config at the cluster that has them."
        )

    async def _resources(self) -> Sequence[Resource]:
        now = asyncio.get_running_loop().time
        async with self._lock:
            if self._asked_at is None or now() - self._asked_at >= _SHARED_SECONDS:
                try:
                    self._served = await self._api.discover(self._group)
                except NotFound:
                    self._served = ()
                self._asked_at = now()
        return self._served

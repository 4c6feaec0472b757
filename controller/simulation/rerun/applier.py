"""Declarative writes to the simulated cluster, by the keys that facts have."""

from contextlib import suppress

from controller.kube.api import Conflict, Json, NotFound, Ref, Resource
from controller.simulation.cluster import InMemoryCluster
from controller.simulation.documents import merge, replacing, type_meta


class Applier:
    def __init__(self, world: InMemoryCluster) -> None:
        self._world = world
        self._written: dict[Ref, Json] = {}

    async def put(
        self, resource: Resource, key: str, document: Json, at_first: Json | None = None
    ) -> None:
        """Creates the object, or replaces what was put before.

        Other people's fields stay, and so do those of `at_first`, which only a new object gets.
        """
        api, ref = self._world.api_for(resource), _ref(resource, key)
        before, self._written[ref] = self._written.get(ref), document
        if before is None:
            identity = {"name": ref.name, "namespace": ref.namespace}
            head = type_meta(resource) | (at_first or {})
            with suppress(Conflict):
                await api.create(resource, merge(merge(head, document), {"metadata": identity}))
                return
        if document != before:
            await api.patch(ref, replacing(before or {}, document))

    async def remove(self, resource: Resource, key: str) -> None:
        ref = _ref(resource, key)
        if self._written.pop(ref, None) is not None:
            with suppress(NotFound):
                await self._world.api_for(resource).delete(ref)


def _ref(resource: Resource, key: str) -> Ref:
    """A key ends in `namespace/name`, or is a name."""
    parts = key.split("/")
    return Ref(resource, parts[-2] if resource.namespaced else None, parts[-1])

"""Lets the scenarios and models, which speak v1beta2, work with Cluster API up to 1.10."""

from contextlib import aclosing
from dataclasses import replace

from msgspec.json import decode, encode

from controller.simulation.documents import dig, merge
from controller.simulation.kinds import CLUSTER_API, CONTROL_PLANES
from tests.simulator import v1beta1


class OverV1beta1:
    """An `Api`."""

    def __init__(self, api):
        self._api = api

    async def list(self, query, **paging):
        page = decode(await self._api.list(_older(query), **paging))
        return encode(page | {"items": [*map(_newer, page["items"] or ())]})

    async def watch(self, query, resource_version):
        async with aclosing(self._api.watch(_older(query), resource_version)) as lines:
            async for line in lines:
                event = line and decode(line)
                yield event and encode(event | {"object": _newer(event["object"])})

    async def get(self, ref):
        return _newer(await self._api.get(_older(ref)))

    async def create(self, resource, body):
        older = _older_resource(resource)
        return _newer(await self._api.create(older, _sent(resource, body)))

    async def patch(self, ref, patch, **options):
        if ref.resource == CONTROL_PLANES and "status" in patch:
            patch = merge(patch, {"status": {"initialized": True, "ready": True}})
        return _newer(await self._api.patch(_older(ref), _sent(ref.resource, patch), **options))

    async def delete(self, ref, **options):
        await self._api.delete(_older(ref), **options)


def _older_resource(resource):
    is_ours = resource.group.endswith(CLUSTER_API)
    return replace(resource, version="v1beta1") if is_ours else resource


def _older(target):
    return replace(target, resource=_older_resource(target.resource))


def _sent(resource, document):
    if not resource.group.endswith(CLUSTER_API):
        return document
    return v1beta1.show(document | {"apiVersion": resource.api_version, "kind": resource.kind})


def _newer(document):
    if not document.get("apiVersion", "").endswith(f"{CLUSTER_API}/v1beta1"):
        return document
    stored = v1beta1.store(document)
    # Before 1.9 there are only the older counters and conditions.
    older = dig(stored, "status.deprecated.v1beta1", {})
    return stored | {"status": older | stored["status"]} if older else stored

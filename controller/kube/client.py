"""`Api` over HTTP. Nothing is retried here: only the caller knows whether that is safe."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import TypeVar
from urllib.parse import quote

import msgspec
from aiohttp import ClientTimeout

from controller.kube.api import Json, NotFound, Query, Ref, Resource, Unreachable, status_error
from controller.kube.responses import decode
from controller.kube.transport import HttpRequest, Transport

WATCH_SECONDS = 8
"""The server ends each watch this soon, so that its connection is never idle for 10 s.

A load balancer may drop an idle connection without a word. Nothing else keeps it busy: HTTP/1.1 has
no ping, bookmarks are rare and optional, and a proxy does not count TCP keepalives as traffic.
"""
WATCH_SILENCE_SECONDS = 15

REQUEST_TIMEOUT = ClientTimeout(total=30, connect=10)
LIST_TIMEOUT = ClientTimeout(total=120, connect=10, sock_read=60)

T = TypeVar("T")


class _Version(msgspec.Struct):
    version: str


class _Group(msgspec.Struct, rename="camel"):
    versions: list[_Version]
    preferred_version: _Version


class _Kind(msgspec.Struct):
    name: str
    kind: str
    namespaced: bool


class _Kinds(msgspec.Struct):
    resources: list[_Kind] | None = None


class Client:
    def __init__(self, transport: Transport, field_manager: str) -> None:
        self._transport = transport
        self._field_manager = field_manager

    async def version(self) -> str:
        answer = await self._get("/version", Json)
        return str(answer.get("gitVersion", ""))

    async def discover(self, group: str) -> Sequence[Resource]:
        found: list[Resource] = []
        for version in await self._versions(group):
            # While a definition is being added or removed, a listed version may not be served.
            with suppress(NotFound):
                kinds = await self._get(_root(group, version), _Kinds)
                found += (
                    Resource(group, version, kind.kind, kind.name, kind.namespaced)
                    for kind in kinds.resources or ()
                    if "/" not in kind.name
                )
        return found

    async def list(self, query: Query, *, limit: int = 0, continue_token: str = "") -> bytes:
        parameters = _selectors(query) | _given({"limit": limit, "continue": continue_token})
        path = _collection(query.resource, query.namespace)
        return await self._read(HttpRequest("GET", path, LIST_TIMEOUT, parameters))

    async def watch(self, query: Query, resource_version: str) -> AsyncGenerator[bytes, None]:
        parameters = _selectors(query) | {
            "watch": "true",
            "resourceVersion": resource_version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(query.watch_seconds or WATCH_SECONDS),
        }
        path = _collection(query.resource, query.namespace)
        timeout = ClientTimeout(total=None, connect=10, sock_read=silence_seconds(query))
        request = HttpRequest("GET", path, timeout, parameters)
        async with self._transport.send(request) as answer:
            yield b""
            unfinished = bytearray()
            async for chunk in answer.content.iter_any():
                *lines, rest = chunk.split(b"\n")
                if lines:
                    lines[0] = bytes(unfinished) + lines[0]
                    unfinished.clear()
                unfinished += rest
                for line in filter(None, lines):
                    yield line
        if unfinished:
            raise Unreachable(f"the watch of {path} ended in the middle of an event")

    async def get(self, ref: Ref) -> Json:
        return await self._get(_path(ref), Json)

    async def create(self, resource: Resource, body: Json) -> Json:
        path = _collection(resource, body.get("metadata", {}).get("namespace"))
        typed = {"apiVersion": resource.api_version, "kind": resource.kind, **body}
        return await self._write("POST", path, typed)

    async def update(self, ref: Ref, body: Json) -> Json:
        return await self._write("PUT", _path(ref), body)

    async def patch(self, ref: Ref, patch: Json, *, subresource: str = "") -> Json:
        path = f"{_path(ref)}/{_segment(subresource)}" if subresource else _path(ref)
        return await self._write("PATCH", path, patch)

    async def delete(
        self,
        ref: Ref,
        *,
        uid: str = "",
        resource_version: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        options = _delete_options(uid, resource_version, grace_seconds)
        await self._call(HttpRequest("DELETE", _path(ref), REQUEST_TIMEOUT, body=options), Json)

    async def evict(self, pod: Ref, *, uid: str = "", grace_seconds: int | None = None) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": pod.namespace, "name": pod.name},
            "deleteOptions": _delete_options(uid, "", grace_seconds),
        }
        await self._write("POST", f"{_path(pod)}/eviction", eviction)

    async def _versions(self, group: str) -> Sequence[str]:
        if not group:
            return ["v1"]
        try:
            served = await self._get(f"/apis/{_segment(group)}", _Group)
        except NotFound:
            return []
        ordered = sorted(served.versions, key=lambda each: each != served.preferred_version)
        return [each.version for each in ordered]

    async def _get(self, path: str, struct: type[T]) -> T:
        return await self._call(HttpRequest("GET", path, REQUEST_TIMEOUT), struct)

    async def _write(self, method: str, path: str, body: Json) -> Json:
        parameters = {"fieldManager": self._field_manager}
        return await self._call(HttpRequest(method, path, REQUEST_TIMEOUT, parameters, body), Json)

    async def _call(self, request: HttpRequest, struct: type[T]) -> T:
        return decode(await self._read(request), struct)

    async def _read(self, request: HttpRequest) -> bytes:
        async with self._transport.send(request) as answer:
            return await answer.read()


def silence_seconds(query: Query) -> int:
    """After which a watch counts as dead."""
    return WATCH_SILENCE_SECONDS + max(0, query.watch_seconds - WATCH_SECONDS)


def _given(values: dict[str, str | int]) -> dict[str, str]:
    return {name: str(value) for name, value in values.items() if value}


def _selectors(query: Query) -> dict[str, str]:
    return _given({"labelSelector": query.label_selector, "fieldSelector": query.field_selector})


def _delete_options(uid: str, resource_version: str, grace_seconds: int | None) -> Json:
    options: Json = {"preconditions": _given({"uid": uid, "resourceVersion": resource_version})}
    if grace_seconds is not None:
        options["gracePeriodSeconds"] = grace_seconds
    return options


def _segment(name: str) -> str:
    # Such a name would address something else: with an empty one, a delete takes the collection.
    if name in ("", ".", "..") or "/" in name or "%" in name:
        raise status_error(400, f"{name!r} cannot be the name of anything in Kubernetes")
    return quote(name, safe="")


def _root(group: str, version: str) -> str:
    return f"/apis/{_segment(group)}/{_segment(version)}" if group else f"/api/{_segment(version)}"


def _collection(resource: Resource, namespace: str | None) -> str:
    scope = f"/namespaces/{_segment(namespace)}" if namespace and resource.namespaced else ""
    return f"{_root(resource.group, resource.version)}{scope}/{_segment(resource.plural)}"


def _path(ref: Ref) -> str:
    return f"{_collection(ref.resource, ref.namespace)}/{_segment(ref.name)}"

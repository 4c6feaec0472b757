"""A connection to the in-memory API server that can fail, lag, and speak v1beta1."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Sequence
from typing import Literal, NoReturn

from msgspec.json import encode

from controller.kube import client
from controller.kube.api import Json, Query, Ref, Resource, Unreachable, status_error
from controller.kube.resources import ACCESS_REVIEWS, PRIORITY_CLASSES
from controller.simulation.documents import deep_copy, dig, merge
from controller.simulation.server.connection import KUBERNETES_VERSION, LATENCY_SECONDS
from controller.simulation.server.paging import list_page, parse_token
from controller.simulation.server.registry import SYSTEM_PRIORITIES, Registry
from controller.simulation.server.storage import Table
from tests.simulator import v1beta1
from tests.simulator.faults import Fault, Request, strike
from tests.simulator.watch import FaultyWatch, LoadBalancer

_TOO_OLD = "too old resource version"


class FullRegistry(Registry):
    compacted_revision = 0
    """A watch or a list cannot resume from before it."""

    def _priority(self, class_name):
        if not class_name or class_name in SYSTEM_PRIORITIES:
            return super()._priority(class_name)
        found = self.table(PRIORITY_CLASSES).objects.get(("", class_name))
        if found is None:
            raise status_error(403, f"no PriorityClass with name {class_name} was found")
        return int(found["value"])


class FaultyConnection:
    """Implements `Api`. Faults name a resource by its kind, such as "Machine"."""

    def __init__(
        self,
        name: str,
        registry: FullRegistry,
        versions: Callable[[Resource], Sequence[str]],
        bookmark_seconds: float,
    ) -> None:
        self.name = name
        self.kubernetes_version = KUBERNETES_VERSION
        self.latency_seconds = LATENCY_SECONDS
        self.requests: Counter[tuple[str, str]] = Counter()
        """How often each verb was tried on each kind."""
        self._registry = registry
        self._versions = versions
        self._bookmark_seconds = bookmark_seconds
        self._is_reachable = True
        self._before: list[Fault] = []
        self._after: list[Fault] = []
        self._lags: dict[str, float] = {}
        self._watches: list[FaultyWatch] = []
        self._load_balancer: LoadBalancer | None = None

    def refuse(
        self,
        status: int,
        *,
        verb: str = "",
        kind: str = "",
        name: str = "",
        times: int | None = None,
        message: str = "refused by the simulation",
        retry_after_seconds: float | None = None,
    ) -> Fault:
        """Answer with an error instead of acting. Access reviews know about a 403."""

        def effect(_: Request) -> NoReturn:
            raise status_error(status, message, retry_after_seconds)

        self._before.append(fault := Fault(effect, verb, kind, name, times, status))
        return fault

    def lose_reply(
        self, *, verb: str = "write", kind: str = "", name: str = "", times: int | None = 1
    ) -> Fault:
        """Carry out a write, and let the client hear nothing of it."""

        def effect(_: Request) -> NoReturn:
            raise Unreachable("the reply was lost")

        return self.after_write(effect, verb=verb, kind=kind, name=name, times=times)

    def before_write(
        self,
        callback: Callable[[Request], object],
        *,
        verb: str = "write",
        kind: str = "",
        name: str = "",
        times: int | None = 1,
    ) -> Fault:
        """The callback may be asynchronous, and the client gets what it raises."""
        self._before.append(fault := Fault(callback, verb, kind, name, times))
        return fault

    def after_write(
        self,
        callback: Callable[[Request], object],
        *,
        verb: str = "write",
        kind: str = "",
        name: str = "",
        times: int | None = 1,
    ) -> Fault:
        """Like `before_write`, between a write that succeeded and its reply."""
        self._after.append(fault := Fault(callback, verb, kind, name, times))
        return fault

    def disconnect(self) -> None:
        self._is_reachable = False
        self.cut_watches()

    def reconnect(self) -> None:
        self._is_reachable = True

    def cut_watches(self, kind: str = "") -> None:
        for watch in self._watches:
            if kind in ("", watch.resource.kind):
                watch.cut()

    def cut_idle(
        self,
        seconds: float | None,
        how: Literal["close", "reset", "drop"] = "close",
        *,
        bookmarks: bool = True,
    ) -> None:
        """Put a load balancer in the way, until `seconds` is None. It drops without a word.

        Watches then end as often as the real client asks, which slows a simulation. Without
        `bookmarks` the server sends none, as on an old etcd.
        """
        self._load_balancer = None if seconds is None else LoadBalancer(seconds, how, bookmarks)
        self.cut_watches()

    def lag(self, kind: str, seconds: float) -> None:
        """Delay the watch events of a kind, or of all with "". Zero delivers what is owed."""
        self._lags[kind] = seconds
        for watch in self._watches:
            watch.wake()

    def silence(self, kind: str = "") -> None:
        """Keep watches open but send nothing, not even bookmarks, until `lag(kind, 0)`."""
        self.lag(kind, math.inf)

    def heal(self) -> None:
        """End every fault."""
        self.reconnect()
        self._before.clear()
        self._after.clear()
        self._lags.clear()
        self.lag("", 0)

    async def version(self) -> str:
        await self._send(Request("version", Resource("", "", "", "")))
        return self.kubernetes_version

    async def discover(self, group: str) -> Sequence[Resource]:
        await self._send(Request("discover", Resource(group, "", "", "")))
        served = [
            (rank, Resource(group, version, kind.kind, kind.plural, kind.namespaced))
            for kind in (table.resource for table in self._registry.tables.values())
            if kind.group == group
            for rank, version in enumerate(self._versions(kind))
        ]
        return [resource for _, resource in sorted(served, key=lambda entry: entry[0])]

    async def list(self, query: Query, *, limit: int = 0, continue_token: str = "") -> bytes:
        table = await self._open(Request("list", query.resource))
        if continue_token and parse_token(continue_token)[0] < self._registry.compacted_revision:
            raise status_error(410, _TOO_OLD)
        page = list_page(self._registry.storage, table, query, limit, continue_token)
        page["items"] = [_shown(query.resource, item) for item in page["items"]]
        return encode(page)

    async def watch(self, query: Query, resource_version: str) -> AsyncGenerator[bytes, None]:
        table = await self._open(Request("watch", query.resource))
        revision = int(resource_version or 0)
        if 0 < revision < self._registry.compacted_revision:
            status = {"kind": "Status", "code": 410, "reason": "Expired", "message": _TOO_OLD}
            yield b""
            yield encode({"type": "ERROR", "object": status})
            return
        watch = self._start_watch(query, table, revision)
        try:
            yield b""
            while event := await watch.next_event():
                kind, document = event
                yield encode({"type": kind, "object": _shown(query.resource, document)})
        finally:
            watch.close()
            self._watches.remove(watch)

    async def get(self, ref: Ref) -> Json:
        await self._open(Request("get", ref.resource, ref.name))
        return deep_copy(_shown(ref.resource, self._registry.get(ref)))

    async def create(self, resource: Resource, body: Json) -> Json:
        body = {**deep_copy(body), "apiVersion": resource.api_version, "kind": resource.kind}
        if resource == ACCESS_REVIEWS:
            await self._send(Request("review", resource))
            return {**body, "status": {"allowed": self._allows(body["spec"]["resourceAttributes"])}}
        request = Request("create", resource, dig(body, "metadata.name", ""), body)
        table = await self._open(request)
        created = self._registry.create(self.name, resource, _stored(table, merge({}, body)))
        await strike(self._after, request)
        return deep_copy(_shown(resource, created))

    async def update(self, ref: Ref, body: Json) -> Json:
        body = deep_copy(body)
        table = await self._open(request := Request("update", ref.resource, ref.name, body))
        updated = self._registry.update(self.name, ref, _stored(table, body), "")
        await strike(self._after, request)
        return deep_copy(_shown(ref.resource, updated))

    async def patch(self, ref: Ref, patch: Json, *, subresource: str = "") -> Json:
        patch = deep_copy(patch)
        request = Request("patch", ref.resource, ref.name, patch)
        table = await self._open(request)
        wanted = _stored(table, merge(_shown(ref.resource, self._registry.get(ref)), patch))
        patched = self._registry.update(self.name, ref, wanted, subresource)
        await strike(self._after, request)
        return deep_copy(_shown(ref.resource, patched))

    async def delete(
        self,
        ref: Ref,
        *,
        uid: str = "",
        resource_version: str = "",
        grace_seconds: int | None = None,
    ) -> None:
        await self._open(request := Request("delete", ref.resource, ref.name))
        self._registry.delete(self.name, ref, uid, resource_version, grace_seconds)
        await strike(self._after, request)

    async def evict(self, pod: Ref, *, uid: str = "", grace_seconds: int | None = None) -> None:
        await self._open(request := Request("evict", pod.resource, pod.name))
        self._registry.evict(self.name, pod, uid, grace_seconds)
        await strike(self._after, request)

    async def _send(self, request: Request) -> None:
        self.requests[request.verb, request.resource.kind] += 1
        await asyncio.sleep(self.latency_seconds)
        if not self._is_reachable:
            raise Unreachable("connection refused")
        await strike(self._before, request)

    async def _open(self, request: Request) -> Table:
        await self._send(request)
        resource = request.resource
        table = self._registry.tables.get((resource.group, resource.plural))
        if table is None or resource.version not in self._versions(table.resource):
            raise status_error(404, "the server could not find the requested resource")
        return table

    def _start_watch(self, query: Query, table: Table, revision: int) -> FaultyWatch:
        def lag_seconds() -> float:
            return max(self._lags.get(query.resource.kind, 0), self._lags.get("", 0))

        watch = FaultyWatch(
            query, self._registry.storage, table, self._bookmark_seconds, lag_seconds
        )
        if self._load_balancer:
            seconds = max(client.WATCH_SECONDS, query.watch_seconds)
            watch.route(self._load_balancer, seconds, client.silence_seconds(query))
        watch.open(revision)
        self._watches.append(watch)
        return watch

    def _allows(self, asked: Json) -> bool:
        table = self._registry.tables.get((asked.get("group", ""), asked["resource"]))
        if table is None:
            return True
        verb = "evict" if asked.get("subresource") == "eviction" else asked["verb"]
        request = Request(verb, table.resource, asked.get("name", ""))
        return not any(fault.status == 403 and fault.applies_to(request) for fault in self._before)


def _shown(resource: Resource, stored: Json) -> Json:
    return stored if stored["apiVersion"] == resource.api_version else v1beta1.show(stored)


def _stored(table: Table, shown: Json) -> Json:
    return shown if shown["apiVersion"] == table.resource.api_version else v1beta1.store(shown)

"""One watch of the management cluster for each kind, however many Clusters follow it.

Lists are not shared. Each controller lists for itself, so it never starts from a copy that is older
than its log, and then joins the shared watch at the version of its list, as at an API server.
"""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing
from contextvars import Context
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

import msgspec

from controller.kube.api import Api, ApiError, Json, Query, Refused, Unreachable, status_error
from controller.kube.reflector import ACCEPT_SECONDS, SILENCE_SECONDS, Watcher
from controller.kube.responses import Garbled, decode, decode_event

BOOKMARK = "BOOKMARK"
HISTORY_LENGTH = 1000
"""Enough for what can happen between a list and its watch."""
MAX_QUEUED = 25_000
_HEALTHY_WATCH_SECONDS = 1
_LINGER_SECONDS = 45
"""How long a watch outlives its last follower, since another may still be listing."""


class _Reference(msgspec.Struct, frozen=True, gc=False):
    kind: str = ""
    name: str = ""


class _Metadata(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    labels: dict[str, str] | None = None
    owner_references: tuple[_Reference, ...] | None = None


class _Spec(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    cluster_name: Any = None


class ObjectHeader(msgspec.Struct, frozen=True, gc=False):
    """As much of an object as shows whose it is. A template's spec may be anything."""

    metadata: _Metadata
    spec: _Spec | list[Any] | str | float | bool | None = None
    involved_object: _Reference = msgspec.field(default=_Reference(), name="involvedObject")

    @property
    def cluster_name(self) -> object:
        return self.spec.cluster_name if isinstance(self.spec, _Spec) else None


@dataclass(frozen=True, slots=True)
class WatchEvent:
    type: str
    version: int
    header: ObjectHeader
    line: bytes


class SharedWatches:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._running: dict[Query, tuple[_SharedWatch, asyncio.Task[None]]] = {}

    async def prepare(self, query: Query) -> None:
        """Call before a list, so that no change after that list is missed."""
        await self._watch_of(query).started()

    async def changes(self, query: Query, version: str) -> AsyncGenerator[WatchEvent | None, None]:
        """None comes first, once the watch is accepted. It ends only with an `ApiError`."""
        watch = self._watch_of(query)
        await watch.started()
        async with aclosing(watch.after(_number(version))) as changes:
            async for change in changes:
                yield change

    async def close(self) -> None:
        tasks = [task for _, task in self._running.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _watch_of(self, query: Query) -> "_SharedWatch":
        if query not in self._running or self._running[query][0].failure:
            self._running = {q: pair for q, pair in self._running.items() if not pair[1].done()}
            watch = _SharedWatch(self._api, query)
            # An empty context, so that its messages do not name whichever Cluster came first.
            self._running[query] = watch, asyncio.create_task(watch.run(), context=Context())
        return self._running[query][0]


class _SharedWatch:
    """It never retries. On a failure every follower gets the error, and starts a new watch."""

    def __init__(self, api: Api, query: Query) -> None:
        self.failure: ApiError | None = None
        self._api = api
        self._watcher = Watcher(api)
        self._query = query
        self._version = self._complete_since = self._brief_watches = 0
        self._history: deque[WatchEvent] = deque()
        self._queues: set[asyncio.Queue[WatchEvent | ApiError]] = set()
        self._settled = asyncio.Event()
        self._wanted_at = asyncio.get_running_loop().time()

    async def started(self) -> None:
        self._wanted_at = asyncio.get_running_loop().time()
        await self._settled.wait()
        if self.failure:
            raise _copy(self.failure)

    async def after(self, version: int) -> AsyncGenerator[WatchEvent | None, None]:
        if version < self._complete_since:
            raise status_error(HTTPStatus.GONE, "the shared watch no longer has that version")
        queue: asyncio.Queue[WatchEvent | ApiError] = asyncio.Queue()
        for change in self._history:
            queue.put_nowait(change)
        # It tells a follower that was interrupted how far it has caught up.
        queue.put_nowait(_bookmark(self._version))
        self._queues.add(queue)
        try:
            yield None
            while isinstance(item := await queue.get(), WatchEvent):
                if item.version > version:
                    yield item
                elif item.type == BOOKMARK:
                    yield _bookmark(version)
            raise _copy(item)
        finally:
            self._queues.discard(queue)

    async def run(self) -> None:
        failure: ApiError = Unreachable("the shared watch has ended")
        try:
            newest = decode(await self._api.list(self._query, limit=1), ObjectHeader)
            self._version = self._complete_since = _number(newest.metadata.resource_version)
            now = asyncio.get_running_loop().time
            while self._queues or now() - self._wanted_at < _LINGER_SECONDS:
                await self._watch_once()
        except ApiError as error:
            failure = error
        finally:
            self.failure = failure
            self._settled.set()
            for queue in self._queues:
                queue.put_nowait(failure)

    async def _watch_once(self) -> None:
        now = asyncio.get_running_loop().time
        opened_at, opened_version = now(), self._version
        try:
            async with (
                aclosing(self._watcher.until_cut(self._query, str(self._version))) as lines,
                asyncio.timeout(ACCEPT_SECONDS) as deadline,
            ):
                async for line in lines:
                    deadline.reschedule(now() + SILENCE_SECONDS)
                    self._settled.set()
                    if line:
                        self._publish(_read(line))
        except TimeoutError:
            raise Unreachable("the shared watch was silent for too long") from None
        is_brief = self._version == opened_version and now() - opened_at < _HEALTHY_WATCH_SECONDS
        self._brief_watches = self._brief_watches + 1 if is_brief else 0
        if self._brief_watches > 1:
            raise Unreachable("the server closed the shared watch at once")
        self._publish(_bookmark(self._version))

    def _publish(self, change: WatchEvent) -> None:
        self._version = max(self._version, change.version)
        if change.type != BOOKMARK:
            self._history.append(change)
            if len(self._history) > HISTORY_LENGTH:
                self._complete_since = self._history.popleft().version
        for queue in tuple(self._queues):
            if queue.qsize() < MAX_QUEUED:
                queue.put_nowait(change)
            else:
                queue.put_nowait(Unreachable("changes arrive faster than they are read"))
                self._queues.remove(queue)


def event_line(kind: str, metadata: Json) -> bytes:
    return msgspec.json.encode({"type": kind, "object": {"metadata": metadata}})


def _read(line: bytes) -> WatchEvent:
    event = decode_event(line)
    header = decode(event.object, ObjectHeader)
    return WatchEvent(event.type, _number(header.metadata.resource_version), header, line)


def _bookmark(version: int) -> WatchEvent:
    line = event_line(BOOKMARK, {"resourceVersion": str(version)})
    return WatchEvent(BOOKMARK, version, ObjectHeader(_Metadata()), line)


def _number(version: str) -> int:
    if not version.isdecimal():
        raise Unreachable(f"the resourceVersion {version!r} is not a number")
    return int(version)


def _copy(error: ApiError) -> ApiError:
    """One exception that a hundred tasks raise would collect all their tracebacks."""
    if isinstance(error, Refused):
        return status_error(error.status, error.message, error.retry_after_seconds)
    return Garbled(str(error)) if isinstance(error, Garbled) else Unreachable(str(error))

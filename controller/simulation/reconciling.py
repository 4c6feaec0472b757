"""What every model is made of: watch caches that may be stale, and queues of keys to look at."""

import asyncio
import math
from bisect import insort
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import aclosing, asynccontextmanager, suppress

from msgspec.json import decode

from controller.kube.api import Api, ApiError, Json, NotFound, Query, status_error
from controller.model.backoff import exponential_backoff
from controller.simulation.documents import (
    Key,
    changes,
    is_deleting,
    key_of,
    merge,
    ref_of,
    type_meta,
)

Reconcile = Callable[[Key], Awaitable[float | None]]
"""Brings one object up to date. May return the seconds after which to look again."""

_RELIST_SECONDS = 1
_FIRST_RETRY_SECONDS = 0.1
_LAST_RETRY_SECONDS = 30
_SHORTEST_WAIT_SECONDS = 0.001


class Cache:
    """The objects of a query as last seen.

    A create or patch returns once the watch has shown it. So a model never repeats its own
    write, yet a lagging watch hides the writes of others for just as long as it lags.
    """

    def __init__(self, api: Api, query: Query) -> None:
        self._api = api
        self._query = query
        self._revision = 0
        self._waiting: deque[tuple[int, asyncio.Future[None]]] = deque()
        self.resource = query.resource
        self.objects: dict[Key, Json] = {}
        self.listeners: list[Callable[[Json | None, Json | None], None]] = []
        self.listed = asyncio.Event()

    def get(self, key: Key) -> Json | None:
        return self.objects.get(key)

    def index(
        self, values: Callable[[Json], Iterable[Hashable]]
    ) -> Callable[[Hashable], list[Json]]:
        """A look-up of the objects for which `values` gives a certain value."""
        entries: defaultdict[Hashable, dict[Key, Json]] = defaultdict(dict)

        def update(before: Json | None, after: Json | None) -> None:
            if before:
                for value in values(before):
                    entries[value].pop(key_of(before), None)
            if after:
                for value in values(after):
                    entries[value][key_of(after)] = after

        self.listeners.append(update)
        return lambda value: list(entries[value].values()) if value in entries else []

    async def create(self, body: Json) -> Json:
        body = merge(type_meta(self.resource), body)
        return await self._seen(await self._api.create(self.resource, body))

    async def patch(self, document: Json, patch: Json, *, if_unchanged: bool = False) -> Json:
        """Write what the patch would change, if anything. A `status` goes to its subresource."""
        needed = changes(document, patch)
        status = needed.pop("status", None)
        for part, subresource in ((needed, ""), (status and {"status": status}, "status")):
            if not part:
                continue
            if if_unchanged:
                version = document["metadata"]["resourceVersion"]
                part["metadata"] = {**part.get("metadata", {}), "resourceVersion": version}
            ref = ref_of(self.resource, document)
            document = await self._seen(await self._api.patch(ref, part, subresource=subresource))
        return document

    async def set_finalizer(self, document: Json, finalizer: str, *, present: bool) -> Json:
        finalizers = document["metadata"].get("finalizers", [])
        if (finalizer in finalizers) == present:
            return document
        wanted = [*finalizers, finalizer] if present else [f for f in finalizers if f != finalizer]
        return await self.patch(document, {"metadata": {"finalizers": wanted}}, if_unchanged=True)

    async def delete(self, document: Json, grace_seconds: int | None = None) -> None:
        ref, uid = ref_of(self.resource, document), document["metadata"]["uid"]
        with suppress(NotFound):
            await self._api.delete(ref, uid=uid, grace_seconds=grace_seconds)

    async def until_deleting(self, document: Json) -> None:
        """Wait for the watch to show a deletion, whose reply has no version to wait for."""
        while (found := self.get(key_of(document))) and not is_deleting(found):
            await self._reach(self._revision + 1)

    async def run(self) -> None:
        # Not Capstan's own list-and-watch: a bug in that must not reach the models too.
        while True:
            try:
                await self._list()
                while True:
                    await self._watch()
            except NotFound:
                self.listed.set()
                await asyncio.sleep(_LAST_RETRY_SECONDS)
            except ApiError:
                await asyncio.sleep(_RELIST_SECONDS)

    async def _list(self) -> None:
        page = decode(await self._api.list(self._query))
        present = {key_of(item): item for item in page["items"] or ()}
        for key in [key for key in self.objects if key not in present]:
            self._store(key, None)
        for key, item in present.items():
            self._store(key, item)
        self._advance(page)
        self.listed.set()

    async def _watch(self) -> None:
        async with aclosing(self._api.watch(self._query, str(self._revision))) as lines:
            async for line in lines:
                if not line:
                    continue
                event = decode(line)
                kind, document = event["type"], event["object"]
                if kind == "ERROR":
                    raise status_error(document["code"], document["message"])
                if kind != "BOOKMARK":
                    self._store(key_of(document), None if kind == "DELETED" else document)
                self._advance(document)

    def _store(self, key: Key, after: Json | None) -> None:
        before = self.objects.pop(key, None)
        if after:
            self.objects[key] = after
        for listener in self.listeners:
            listener(before, after)

    def _advance(self, document: Json) -> None:
        self._revision = int(document["metadata"]["resourceVersion"])
        while self._waiting and self._waiting[0][0] <= self._revision:
            _, waiter = self._waiting.popleft()
            if not waiter.cancelled():
                waiter.set_result(None)

    async def _seen(self, document: Json) -> Json:
        await self._reach(int(document["metadata"]["resourceVersion"]))
        return document

    async def _reach(self, revision: int) -> None:
        if revision > self._revision:
            waiter = asyncio.get_running_loop().create_future()
            insort(self._waiting, (revision, waiter), key=lambda entry: entry[0])
            await waiter


class Queue:
    """Reconciles different keys side by side, and one key never twice at once."""

    def __init__(self, reconcile: Reconcile) -> None:
        self._reconcile = reconcile
        self._tasks: asyncio.TaskGroup | None = None
        self._dirty: dict[Key, None] = {}
        self._active: set[Key] = set()
        self._timers: dict[Key, asyncio.TimerHandle] = {}

    def follow(
        self,
        cache: Cache,
        keys: Callable[[Json], Iterable[Key]] = lambda document: (key_of(document),),
        *,
        part: Callable[[Json], object] | None = None,
    ) -> None:
        """Reconcile these keys when an object of the cache changes, or only that part of it."""

        def listener(before: Json | None, after: Json | None) -> None:
            if part and before and after and part(before) == part(after):
                return
            for document in filter(None, (before, after)):
                for key in keys(document):
                    self.add(key)

        cache.listeners.append(listener)

    def add(self, key: Key) -> None:
        self._dirty[key] = None
        if self._tasks and key not in self._active:
            self._active.add(key)
            self._tasks.create_task(self._work(key))

    async def run(self) -> None:
        async with asyncio.TaskGroup() as self._tasks:
            try:
                for key in list(self._dirty):
                    self.add(key)
                await asyncio.Future()
            finally:
                self._tasks = None

    async def _work(self, key: Key) -> None:
        retry_seconds = _FIRST_RETRY_SECONDS
        while key in self._dirty:
            del self._dirty[key]
            if timer := self._timers.pop(key, None):
                timer.cancel()
            try:
                wait_seconds = await self._reconcile(key)
            except ApiError:
                await asyncio.sleep(retry_seconds)
                retry_seconds = exponential_backoff(retry_seconds, 1, _LAST_RETRY_SECONDS)
                self._dirty[key] = None
                continue
            if wait_seconds is not None and wait_seconds < math.inf:
                wait_seconds = max(wait_seconds, _SHORTEST_WAIT_SECONDS)
                self._timers[key] = asyncio.get_running_loop().call_later(
                    wait_seconds, self.add, key
                )
        self._active.discard(key)


class Model:
    """One simulated process, such as the scheduler. Only its own controllers share its caches."""

    def __init__(self) -> None:
        self._caches: list[Cache] = []
        self._queues: list[Queue] = []

    def cache(self, api: Api, query: Query) -> Cache:
        self._caches.append(cache := Cache(api, query))
        return cache

    def queue(self, reconcile: Reconcile) -> Queue:
        self._queues.append(queue := Queue(reconcile))
        return queue

    async def run(self) -> None:
        """Runs until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            for cache in self._caches:
                tasks.create_task(cache.run())
            for cache in self._caches:
                await cache.listed.wait()
            for queue in self._queues:
                tasks.create_task(queue.run())


@asynccontextmanager
async def running(*models: Model) -> AsyncIterator[None]:
    """Run models in the background. If one of them broke, leaving raises its error."""
    # No TaskGroup: a test fixture enters and leaves in different tasks.
    tasks = [asyncio.create_task(model.run()) for model in models]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in tasks:
            with suppress(asyncio.CancelledError):
                task.result()


class StageTimers:
    """Times the stages of objects more finely than their timestamps, which hold whole seconds."""

    def __init__(self) -> None:
        self._started: dict[tuple[str, str], float] = {}

    def remaining(self, document: Json, stage: str, seconds: float) -> float:
        """What is left of a stage, which began when it was first asked about."""
        now = asyncio.get_running_loop().time()
        started = self._started.setdefault((document["metadata"]["uid"], stage), now)
        return max(started + seconds - now, 0)

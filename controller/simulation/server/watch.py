"""One open watch: the events that its client has yet to get."""

import asyncio
import math
from collections import deque

from controller.kube.api import Json, Query
from controller.simulation.documents import type_meta
from controller.simulation.selectors import query_filter
from controller.simulation.server.storage import Storage, Table, Write, at_revision


class Watch:
    def __init__(
        self, query: Query, storage: Storage, table: Table, bookmark_seconds: float
    ) -> None:
        self.resource = query.resource
        self._matches = query_filter(query)
        self._storage = storage
        self._table = table
        self._bookmark_seconds = bookmark_seconds
        self._loop = asyncio.get_running_loop()
        self._queued: deque[tuple[str, Json]] = deque()
        is_brief = query.watch_seconds and bookmark_seconds < math.inf
        first_seconds = query.watch_seconds - 2 if is_brief else bookmark_seconds
        self._bookmark_at = self._loop.time() + min(first_seconds, bookmark_seconds)
        self._waiter: asyncio.Future[None] | None = None

    def open(self, revision: int) -> None:
        """Resumes after a revision. Zero starts with every object that exists."""
        if revision:
            for write in self._storage.since(revision):
                if write.ref.resource is self._table.resource:
                    self._observe(write)
        else:
            for document in filter(self._matches, self._table.objects.values()):
                self._enqueue("ADDED", document)
        self._table.watchers.append(self._observe)

    def close(self) -> None:
        self._table.watchers.remove(self._observe)

    async def next_event(self) -> tuple[str, Json]:
        self._bookmark_if_due()
        while not self._queued:
            await self._sleep_until(self._bookmark_at)
            self._bookmark_if_due()
        return self._queued.popleft()

    def _bookmark_if_due(self) -> None:
        if (now := self._loop.time()) >= self._bookmark_at:
            self._bookmark_at = now + self._bookmark_seconds
            empty: Json = type_meta(self.resource) | {"metadata": {}}
            self._enqueue("BOOKMARK", at_revision(empty, self._storage.revision))

    def _observe(self, write: Write) -> None:
        before, after = write.before, write.after
        was_selected = before is not None and self._matches(before)
        if after is not None and self._matches(after):
            self._enqueue("MODIFIED" if was_selected else "ADDED", after)
        elif before is not None and was_selected:
            self._enqueue("DELETED", at_revision(before, write.revision))

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    def _enqueue(self, kind: str, document: Json) -> None:
        self._queued.append((kind, document))
        self.wake()

    async def _sleep_until(self, moment: float) -> None:
        self._waiter = self._loop.create_future()
        timer = self._loop.call_at(moment, self.wake) if moment < math.inf else None
        try:
            await self._waiter
        finally:
            if timer:
                timer.cancel()

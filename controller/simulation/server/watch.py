"""One open watch: the events that it owes its client, and when each is due."""

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from controller.kube.api import Json, Query, Silent, Unreachable
from controller.simulation.selectors import query_filter
from controller.simulation.server.storage import Storage, Write, at_revision

_LAST_BOOKMARK_SECONDS = 2
"""An API server sends one this long before it ends a watch."""


@dataclass(frozen=True, slots=True)
class Path:
    """A load balancer that cuts idle connections, and the server behind it."""

    idle_seconds: float
    how: str
    bookmarks: bool


class Watch:
    def __init__(
        self,
        query: Query,
        storage: Storage,
        lag_seconds: Callable[[], float],
        bookmark_seconds: float,
    ) -> None:
        self.resource = query.resource
        self._matches = query_filter(query)
        self._storage = storage
        self._lag_seconds = lag_seconds
        self._bookmark_seconds = bookmark_seconds
        self._loop = asyncio.get_running_loop()
        self._owed: deque[tuple[float, str, Json]] = deque()
        self._bookmark_at = self._loop.time() + bookmark_seconds
        self._waiter: asyncio.Future[None] | None = None
        self._is_cut = False
        self._path = Path(math.inf, "close", bookmarks=True)
        self._sent_at = self._loop.time()
        self._ends_at = self._patience_seconds = math.inf

    def route(self, path: Path, timeout_seconds: float, patience_seconds: float) -> None:
        """For a client that asks for this timeout, and gives up after that much silence."""
        self._path, self._patience_seconds = path, patience_seconds
        self._ends_at = self._loop.time() + timeout_seconds
        last = self._ends_at - _LAST_BOOKMARK_SECONDS
        self._bookmark_at = min(self._bookmark_at, last) if path.bookmarks else math.inf

    def observe(self, write: Write) -> None:
        before, after = write.before, write.after
        was_selected = before is not None and self._matches(before)
        if after is not None and self._matches(after):
            self._owe("MODIFIED" if was_selected else "ADDED", after)
        elif before is not None and was_selected:
            self._owe("DELETED", at_revision(before, write.revision))

    def start_with(self, document: Json) -> None:
        if self._matches(document):
            self._owe("ADDED", document)

    def cut(self) -> None:
        self._is_cut = True
        self.wake()

    def wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)

    async def next_event(self) -> tuple[str, Json] | None:
        """None when the watch has ended."""
        while not self._is_cut:
            now = self._loop.time()
            idle_at = self._sent_at + self._path.idle_seconds
            if now >= idle_at:
                raise await self._idle_cut()
            if now >= self._bookmark_at:
                self._bookmark_at = now + self._bookmark_seconds
                kind = {"apiVersion": self.resource.api_version, "kind": self.resource.kind}
                self._owe("BOOKMARK", at_revision({**kind, "metadata": {}}, self._storage.revision))
            due = self._owed[0][0] + self._lag_seconds() if self._owed else math.inf
            if due <= now:
                self._sent_at = now
                return self._owed.popleft()[1:]
            # The end comes after all that is owed, and is as late.
            ends_at = math.inf if self._owed else self._ends_at + self._lag_seconds()
            if now >= ends_at:
                return None
            await self._sleep_until(min(due, self._bookmark_at, idle_at, ends_at))
        raise Unreachable("the connection was cut")

    async def _idle_cut(self) -> Unreachable:
        if self._path.how == "drop":
            await asyncio.sleep(self._patience_seconds - self._path.idle_seconds)
            return Silent("timed out")
        return Unreachable(f"the load balancer {self._path.how}s idle connections")

    def _owe(self, kind: str, document: Json) -> None:
        self._owed.append((self._loop.time(), kind, document))
        self.wake()

    async def _sleep_until(self, moment: float) -> None:
        self._waiter = self._loop.create_future()
        timer = self._loop.call_at(moment, self.wake) if moment < math.inf else None
        try:
            await self._waiter
        finally:
            if timer:
                timer.cancel()

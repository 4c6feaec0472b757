"""A watch that can lag, be cut, or pass through a load balancer."""

import asyncio
import math
from collections import deque
from dataclasses import dataclass

from controller.kube.api import Json, Silent, Unreachable
from controller.simulation.server.watch import Watch

_LAST_BOOKMARK_SECONDS = 2
"""An API server sends one this long before it ends a watch."""


@dataclass(frozen=True, slots=True)
class LoadBalancer:
    """A load balancer that cuts idle connections, and the server behind it."""

    idle_seconds: float
    how: str
    bookmarks: bool


class FaultyWatch(Watch):
    def __init__(self, query, storage, table, bookmark_seconds, lag_seconds):
        super().__init__(query, storage, table, bookmark_seconds)
        self._lag_seconds = lag_seconds
        self._queued_at = deque()
        self._is_cut = False
        self._balancer = LoadBalancer(math.inf, "close", bookmarks=True)
        self._sent_at = self._loop.time()
        self._ends_at = self._patience_seconds = math.inf

    def route(
        self, balancer: LoadBalancer, timeout_seconds: float, patience_seconds: float
    ) -> None:
        """For a client that asks for this timeout, and gives up after that much silence."""
        self._balancer, self._patience_seconds = balancer, patience_seconds
        self._ends_at = self._loop.time() + timeout_seconds
        last = self._ends_at - _LAST_BOOKMARK_SECONDS
        self._bookmark_at = min(self._bookmark_at, last) if balancer.bookmarks else math.inf

    def cut(self) -> None:
        self._is_cut = True
        self.wake()

    async def next_event(self) -> tuple[str, Json] | None:
        """None when the watch has ended."""
        while not self._is_cut:
            now = self._loop.time()
            idle_at = self._sent_at + self._balancer.idle_seconds
            if now >= idle_at:
                raise await self._idle_cut()
            self._bookmark_if_due()
            due = self._queued_at[0] + self._lag_seconds() if self._queued else math.inf
            if due <= now:
                self._sent_at = now
                self._queued_at.popleft()
                return self._queued.popleft()
            # The end comes after all that is queued, and is as late.
            ends_at = math.inf if self._queued else self._ends_at + self._lag_seconds()
            if now >= ends_at:
                return None
            await self._sleep_until(min(due, self._bookmark_at, idle_at, ends_at))
        raise Unreachable("the connection was cut")

    async def _idle_cut(self) -> Unreachable:
        if self._balancer.how == "drop":
            await asyncio.sleep(self._patience_seconds - self._balancer.idle_seconds)
            return Silent("timed out")
        return Unreachable(f"the load balancer {self._balancer.how}s idle connections")

    def _enqueue(self, kind, document):
        self._queued_at.append(self._loop.time())
        super()._enqueue(kind, document)

"""`--kube-client-qps` and `--kube-client-burst`."""

import asyncio
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, nullcontext
from contextvars import ContextVar

from controller.kube import write_permit
from controller.kube.api import Api, Json, Query, Ref, Resource
from controller.kube.forwarding import ForwardingApi
from controller.kube.resources import LEASES

_ROUNDING_SECONDS = 1e-6

_is_urgent = ContextVar("is_urgent", default=False)


def limited(api: Api, per_second: float, burst: int) -> tuple[Api, Api]:
    """Two clients that share one limit. The second gets only what the first leaves unused."""
    limit = RateLimit(per_second, burst)
    return _LimitedApi(api, limit.wait), _LimitedApi(api, limit.wait_for_spare)


@contextmanager
def urgently() -> Iterator[None]:
    """The requests made inside go ahead of all others that wait."""
    outer = _is_urgent.set(True)
    try:
        yield
    finally:
        _is_urgent.reset(outer)


class RateLimit:
    """A token bucket that serves callers in order. A rate of zero or less means no limit."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._per_second = per_second
        self._burst = max(burst, 1)
        self._tokens = 0.0
        self._spare = 0.0
        self._counted_at = -math.inf
        self._turn, self._front = asyncio.Lock(), asyncio.Lock()

    async def wait(self) -> None:
        if self._per_second <= 0:
            return
        # An urgent caller skips the queue for `_turn`, so at most one ordinary caller is ahead.
        async with nullcontext() if _is_urgent.get() else self._turn, self._front:
            self._refill()
            if self._tokens < 1:
                await asyncio.sleep((1 - self._tokens) / self._per_second)
                self._refill()
            self._tokens -= 1

    async def wait_for_spare(self) -> None:
        """Takes only what overflows the full bucket, so it never delays a caller of `wait`."""
        while self._per_second > 0:
            self._refill()
            if self._spare >= 1:
                self._spare -= 1
                return
            missing = self._burst - self._tokens + 1 - self._spare
            await asyncio.sleep(missing / self._per_second + _ROUNDING_SECONDS)

    def _refill(self) -> None:
        now = asyncio.get_running_loop().time()
        tokens = self._tokens + (now - self._counted_at) * self._per_second
        self._spare = min(1, self._spare + max(0, tokens - self._burst))
        self._tokens = min(self._burst, tokens)
        self._counted_at = now


class _LimitedApi(ForwardingApi):
    """Watches pass freely, as in client-go: one that waits its turn leaves the view stale.

    So does the Lease, which our own limit must not cost us however busy we are.
    """

    def __init__(self, api: Api, wait_for_turn: Callable[[], Awaitable[None]]) -> None:
        super().__init__(api)
        self._wait_for_turn = wait_for_turn

    async def discover(self, group: str) -> Sequence[Resource]:
        await self._wait_for_turn()
        return await super().discover(group)

    async def list(self, query: Query, *, limit: int = 0, continue_token: str = "") -> bytes:
        # A list counts once, or under a low limit 150,000 pods would take half a minute.
        if not continue_token:
            await self._wait_for_turn()
        return await super().list(query, limit=limit, continue_token=continue_token)

    async def get(self, ref: Ref) -> Json:
        if ref.resource != LEASES:
            await self._wait_for_turn()
        return await super().get(ref)

    @asynccontextmanager
    async def _writing(self, resource: Resource) -> AsyncIterator[None]:
        if resource != LEASES:
            write_permit.suspend()
            await self._wait_for_turn()
            write_permit.recheck()
        yield

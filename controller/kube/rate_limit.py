"""`--kube-client-qps` and `--kube-client-burst`."""

import asyncio
import math


class RateLimit:
    """A token bucket that serves callers in order. A rate of zero or less means no limit."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._per_second = per_second
        self._burst = max(burst, 1)
        self._tokens = 0.0
        self._counted_at = -math.inf
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        if self._per_second <= 0:
            return
        async with self._turn:
            self._refill()
            if self._tokens < 1:
                await asyncio.sleep((1 - self._tokens) / self._per_second)
                self._refill()
            self._tokens -= 1

    def _refill(self) -> None:
        now = asyncio.get_running_loop().time()
        self._tokens = min(self._burst, self._tokens + (now - self._counted_at) * self._per_second)
        self._counted_at = now

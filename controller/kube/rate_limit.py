"""`--kube-client-qps` and `--kube-client-burst`."""

import asyncio
import math

_ROUNDING_SECONDS = 1e-6


class RateLimit:
    """A token bucket that serves callers in order. A rate of zero or less means no limit."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._per_second = per_second
        self._burst = max(burst, 1)
        self._tokens = 0.0
        self._spare = 0.0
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

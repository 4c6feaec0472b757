"""Lets controllers start only as fast as the process can bear."""

import asyncio

_SAMPLE_SECONDS = 0.02
_IDLE_SAMPLES = 3
MAX_WAIT_SECONDS = 5
"""A process that is always busy must still get its controllers started."""


class StartupThrottle:
    """A start costs far more than a controller at work. All at once, they would starve the renewal
    of the Leases, lose them, and start again, for ever.

    It goes by how late the event loop is, and so never waits for any Cluster's server.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        now = asyncio.get_running_loop().time
        async with self._lock:
            deadline, idle = now() + MAX_WAIT_SECONDS, 0
            while idle < _IDLE_SAMPLES and (before := now()) < deadline:
                await asyncio.sleep(_SAMPLE_SECONDS)
                idle = idle + 1 if now() - before < 2 * _SAMPLE_SECONDS else 0

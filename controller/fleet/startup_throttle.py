"""Lets controllers start only as fast as the process can bear."""

import asyncio

_SAMPLE_SECONDS = 0.02
_CALM_SAMPLES = 3
LONGEST_TURN_SECONDS = 5
"""A process that is never calm must still get its controllers started."""


class StartupThrottle:
    """A start costs far more than a controller at work. All at once, they would starve the renewal
    of the Leases, lose them, and start again, for ever.

    It goes by how late the event loop is, and so never waits for any Cluster's server.
    """

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def wait(self) -> None:
        now = asyncio.get_running_loop().time
        async with self._turn:
            deadline, calm = now() + LONGEST_TURN_SECONDS, 0
            while calm < _CALM_SAMPLES and (before := now()) < deadline:
                await asyncio.sleep(_SAMPLE_SECONDS)
                calm = calm + 1 if now() - before < 2 * _SAMPLE_SECONDS else 0

"""Opens and runs something, and opens it again when an outage has cost it the Lease.

Exiting would be just as safe. But Kubernetes restarts a container ever more slowly, up to five
minutes apart, and each new process would have to wait for the Lease of the last one to expire.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from controller.runtime.leadership import LeaseLapsed

logger = logging.getLogger(__name__)


class Runnable(Protocol):
    """One cluster's `Service`, a `Replica` of a fleet, or a `Standby` for either.

    `run` returns after `stop` is set. A probe's failure is a message, or empty if there is none.
    """

    async def run(self, stop: asyncio.Event) -> None: ...

    def liveness_failure(self) -> str: ...

    def readiness_failure(self) -> str: ...


class Supervisor:
    """Each attempt opens the runnable anew, since another replica may have written to its log."""

    def __init__(self, open_runnable: Callable[[], AbstractAsyncContextManager[Runnable]]) -> None:
        self._open_runnable = open_runnable
        self._runnable: Runnable | None = None

    async def run(self, stop: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            serving = tasks.create_task(self._serve(stop))
            await stop.wait()
            if self._runnable is None:
                serving.cancel()

    def liveness_failure(self) -> str:
        return self._runnable.liveness_failure() if self._runnable else ""

    def readiness_failure(self) -> str:
        return self._runnable.readiness_failure() if self._runnable else "the log is being loaded"

    async def _serve(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                async with self._open_runnable() as self._runnable:
                    await self._runnable.run(stop)
            except* LeaseLapsed:
                logger.warning(
                    "Nothing is acted on until the Lease can be renewed. Check that the API "
                    "server answers within --leader-elect-renew-deadline."
                )
            self._runnable = None

"""Stands for the Lease again after an outage of the API server.

To exit would do as well for safety. But Kubernetes restarts a container ever more slowly, up to
five minutes apart, and each new process would have to wait out the Lease of the last.
"""

import asyncio
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from controller.runtime.leadership import LeaseLapsed
from controller.runtime.standby import Runnable

logger = logging.getLogger(__name__)


class Supervisor:
    """Each term opens the work afresh, since another replica may have written to its log."""

    def __init__(self, open_work: Callable[[], AbstractAsyncContextManager[Runnable]]) -> None:
        self._open_work = open_work
        self._work: Runnable | None = None

    async def run(self, stop: asyncio.Event) -> None:
        async with asyncio.TaskGroup() as tasks:
            terms = tasks.create_task(self._serve(stop))
            await stop.wait()
            if self._work is None:
                terms.cancel()

    def liveness_failure(self) -> str:
        return self._work.liveness_failure() if self._work else ""

    def readiness_failure(self) -> str:
        return self._work.readiness_failure() if self._work else "the log is being loaded"

    async def _serve(self, stop: asyncio.Event) -> None:
        while not stop.is_set():
            try:
                async with self._open_work() as self._work:
                    await self._work.run(stop)
            except* LeaseLapsed:
                logger.warning(
                    "Nothing is acted on until the Lease can be renewed. Check that the API "
                    "server answers within --leader-elect-renew-deadline."
                )
            self._work = None

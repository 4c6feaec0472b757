"""When to try a write again, and for how long, on a clock that does not jump."""

import asyncio
from datetime import timedelta

from controller.kube.api import Conflict
from controller.model.reason import Reason
from controller.model.reasons.removal import WaitedInVain

MIN_PATIENCE = timedelta(seconds=30)
FIRST_REST_SECONDS = 0.05
CONFLICT_REST_SECONDS = 0.2
LONGEST_REST_SECONDS = 3.0


class NotYet(Exception):
    """Try again shortly. `reason` is what to report if it never succeeds."""

    def __init__(self, awaited: str, reason: Reason | None = None) -> None:
        super().__init__(awaited)
        self.reason = reason


class Retry:
    """Cluster API mostly answers in milliseconds. When it is slow, we must not add to its load."""

    def __init__(self, patience: timedelta, spent: timedelta = timedelta(0)) -> None:
        """`spent` is what earlier processes have waited, so that restarts do not prolong it."""
        self._patience = max(patience - spent, min(patience, MIN_PATIENCE))
        self._began = asyncio.get_running_loop().time()
        self._rest_seconds = FIRST_REST_SECONDS

    @property
    def waited(self) -> timedelta:
        return timedelta(seconds=asyncio.get_running_loop().time() - self._began)

    @property
    def is_overdue(self) -> bool:
        return self.waited >= self._patience

    async def rest(self, error: Exception | None = None) -> None:
        # Each Machine of a batch can conflict with a status update, which is no sign of slowness.
        if isinstance(error, Conflict) and self.waited < MIN_PATIENCE:
            await asyncio.sleep(min(self._rest_seconds, CONFLICT_REST_SECONDS))
        else:
            await asyncio.sleep(self._rest_seconds)
        self._rest_seconds = min(1.5 * self._rest_seconds, LONGEST_REST_SECONDS)

    def reason_for(self, error: Exception) -> Reason:
        """What to log if we give up after this error."""
        seconds = int(self.waited.total_seconds())
        if isinstance(error, NotYet):
            return error.reason or WaitedInVain(str(error), seconds)
        return WaitedInVain(f"a request to succeed ({error})", seconds)

"""Signs of life from a controller's loop, and the health that follows from them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from controller.model.clock import Clock
from controller.model.durations import format_duration
from controller.model.settings import Settings


class LoopHealth:
    """Times are monotonic. A turn succeeds if the view is current and the log takes appends."""

    def __init__(self, clock: Clock) -> None:
        self.started_at = self.turned_at = clock.monotonic()
        self.succeeded_at: float | None = None
        self.trouble = "it has not finished a turn"
        """Why the latest turn did not succeed; empty if it did."""
        self.on_timed: list[Callable[[str, float], None]] = []
        self._clock = clock

    def turned(self, trouble: str) -> None:
        self.turned_at, self.trouble = self._clock.monotonic(), trouble
        if not trouble:
            self.succeeded_at = self.turned_at

    @contextmanager
    def timing(self, activity: str) -> Iterator[None]:
        started_at = self._clock.monotonic()
        yield
        for listener in self.on_timed:
            listener(activity, self._clock.monotonic() - started_at)

    def readiness_failure(self) -> str:
        """Once ready, it stays so through later trouble, or it might no longer be scraped."""
        return self.trouble if self.succeeded_at is None else ""

    def liveness_failure(self, settings: Settings, *, check_inactivity: bool = True) -> str:
        """Why the process should be restarted; empty if it should not."""
        if self.succeeded_at is None:
            limits = [("max-startup-time", settings.max_startup_time, self.started_at)]
        else:
            limits = [("max-failing-time", settings.max_failing_time, self.succeeded_at)]
            if check_inactivity:
                limits.insert(0, ("max-inactivity", settings.max_inactivity, self.turned_at))
        for flag, limit, since in limits:
            if timedelta(seconds=self._clock.monotonic() - since) > limit:
                cause = self.trouble or "the loop has stalled"
                return f"--{flag}={format_duration(limit)} has passed: {cause}"
        return ""

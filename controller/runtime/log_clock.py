"""The log's time, made from a wall clock that may jump either way."""

from datetime import datetime, timedelta

from controller.model.clock import Clock

SLOWEST_RATE = 0.9
SMALLEST_JUMP = timedelta(seconds=2)


class LogClock:
    """It follows the clock forward at once, since the machine may have been asleep.

    It can neither go back nor stand still, which would stop every timer. So while it is ahead of
    the clock, it runs a little slow until the clock has caught up.
    """

    def __init__(self, clock: Clock, not_before: datetime | None) -> None:
        self.skipped = timedelta(0)
        """Forward jumps that are not logged yet. The journal subtracts what it logs."""
        self._clock = clock
        self._time = max(clock.now(), not_before or clock.now())
        self._read_at = clock.monotonic()

    def now(self) -> datetime:
        wall, read_at = self._clock.now(), self._clock.monotonic()
        elapsed = timedelta(seconds=read_at - self._read_at)
        if (jump := wall - self._time - elapsed) >= SMALLEST_JUMP:
            self.skipped += jump
        self._time, self._read_at = max(wall, self._time + elapsed * SLOWEST_RATE), read_at
        return self._time

"""When the watches of a fleet's Cluster rest, and when they wake."""

from controller.model.backoff import exponential_backoff
from controller.model.clock import Clock
from controller.observing.observer import Observer

REST_AFTER_SECONDS = 15
LONGEST_WAKEFULNESS_SECONDS = 600
WORTHWHILE_SECONDS = 120
"""A shorter rest saves less than the lists after it cost, so the next one begins later."""


class Rest:
    def __init__(self, observer: Observer, clock: Clock) -> None:
        self._observer = observer
        self._clock = clock
        self._busy_at = clock.monotonic()
        self._wasted_rests = 0

    def begin_if_due(self) -> None:
        if self._quiet_seconds >= self._delay_seconds:
            self._observer.rest()

    def wake(self) -> bool:
        """Returns whether every watch is awake already."""
        observer = self._observer
        if observer.is_resting and not observer.is_waking:
            was_wasted = self._quiet_seconds < self._delay_seconds + WORTHWHILE_SECONDS
            self._wasted_rests = self._wasted_rests + 1 if was_wasted else 0
            observer.wake()
        self._busy_at = self._clock.monotonic()
        return not observer.is_resting

    @property
    def _quiet_seconds(self) -> float:
        return self._clock.monotonic() - self._busy_at

    @property
    def _delay_seconds(self) -> float:
        return exponential_backoff(
            REST_AFTER_SECONDS, self._wasted_rests, LONGEST_WAKEFULNESS_SECONDS
        )

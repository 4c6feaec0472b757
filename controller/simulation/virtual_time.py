"""An event loop on which waiting takes no time, and the clock that goes with it."""

import asyncio
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

T = TypeVar("T")

EPOCH = datetime(2026, 1, 5, tzinfo=UTC)


class Deadlock(RuntimeError):
    """Every task waits, and no timer is left to wake one."""


class VirtualLoop(asyncio.BaseEventLoop):
    """Jumps to the next timer whenever nothing is ready to run.

    It knows neither sockets nor threads, since either would make the order of events depend on
    the machine. Work meant for an executor is done on the spot.
    """

    _scheduled: list[asyncio.TimerHandle]

    def __init__(self) -> None:
        super().__init__()
        self._now = 0.0
        # asyncio sleeps in its selector, which makes that the place to move time.
        self._selector = self
        # A timer is due once time plus this is beyond it; a float must be able to hold the sum.
        self._clock_resolution = 1e-7

    def time(self) -> float:
        return self._now

    def select(self, timeout: float | None) -> None:
        if timeout is None:
            raise Deadlock(f"After {self._now:g} s of virtual time, nothing can happen any more.")
        if timeout > 0:
            self._now = self._scheduled[0].when()

    def run_in_executor(  # type: ignore[override]
        self, executor: object, func: Callable[..., T], *args: Any
    ) -> asyncio.Future[T]:
        future: asyncio.Future[T] = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future

    def _process_events(self, event_list: None) -> None:
        """There is no I/O to process."""

    def _write_to_self(self) -> None:
        """The loop never sleeps, so it needs no waking."""


class VirtualClock:
    """Wall time that starts at `EPOCH` and follows the running loop."""

    def __init__(self) -> None:
        self._origin = EPOCH

    def now(self) -> datetime:
        return self._origin + timedelta(seconds=self.monotonic())

    def monotonic(self) -> float:
        return asyncio.get_running_loop().time()

    def jump(self, by: timedelta) -> None:
        """Move wall time either way, as a corrected system clock does. Timers do not notice."""
        self._origin += by


def run_in_virtual_time(main: Coroutine[Any, Any, T]) -> T:
    with asyncio.Runner(loop_factory=VirtualLoop) as runner:
        return runner.run(main)

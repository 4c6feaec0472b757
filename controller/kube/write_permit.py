"""Checks that a write is still permitted at the moment when it is sent.

A write can wait for the rate limit, for credentials and for a connection, and meanwhile the Lease
may end or the view go stale. So the permit travels in a context variable, and whatever made the
write wait calls `recheck`.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from contextvars import ContextVar

from controller.kube.api import Unreachable

Permit = Callable[[], float | None]
"""Raises an `ApiError`, or returns the seconds within which a write must end, if limited."""

_permits: ContextVar[tuple[tuple[Permit, asyncio.Timeout], ...]] = ContextVar("permits", default=())


@asynccontextmanager
async def required(permit: Permit) -> AsyncIterator[None]:
    """Surrounds one write, and cancels it if it outlasts its permit."""
    try:
        async with asyncio.timeout(permit()) as deadline:
            outer = _permits.set((*_permits.get(), (permit, deadline)))
            try:
                yield
            finally:
                _permits.reset(outer)
    except TimeoutError:
        raise Unreachable("no answer came before the Lease would have run out") from None


def suspend() -> None:
    """Lifts the deadline until `recheck`: a write that is still queued cannot arrive late."""
    for _, deadline in _permits.get():
        deadline.reschedule(None)


def recheck() -> None:
    """Raises unless the write under way is still permitted."""
    now = asyncio.get_running_loop().time()
    for permit, deadline in _permits.get():
        seconds = permit()
        if not deadline.expired():
            deadline.reschedule(None if seconds is None else now + seconds)

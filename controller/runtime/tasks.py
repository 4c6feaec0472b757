"""The two ways of waiting that a single cluster and a fleet both need."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

T = TypeVar("T")
U = TypeVar("U")


async def wait_at_most(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def race(
    first: Awaitable[T], second: Awaitable[U]
) -> tuple[asyncio.Future[T], asyncio.Future[U]]:
    """Runs both until one ends, and cancels the other. Both are done when this returns."""
    one, other = asyncio.ensure_future(first), asyncio.ensure_future(second)
    try:
        await asyncio.wait([one, other], return_when=asyncio.FIRST_COMPLETED)
    finally:
        one.cancel()
        other.cancel()
        await asyncio.wait([one, other])
    return one, other

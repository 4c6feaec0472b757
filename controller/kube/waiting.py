"""Waits that must not end early."""

import asyncio


async def sleep_at_least(seconds: float) -> None:
    """A fleet's event loop brings long timers forward by up to a second."""
    loop = asyncio.get_running_loop()
    until = loop.time() + seconds
    await asyncio.sleep(seconds)
    if (left := until - loop.time()) > 0:
        await asyncio.sleep(left)

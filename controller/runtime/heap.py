"""Gives freed memory back to the system."""

import asyncio
import ctypes

INTERVAL_SECONDS = 30


async def keep_trimming() -> None:
    """glibc keeps what a large list or checkpoint has used, which is a sixth of the process."""
    trim = getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: 0)
    while True:
        await asyncio.sleep(INTERVAL_SECONDS)
        trim(0)

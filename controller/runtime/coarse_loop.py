"""An event loop whose timers fire together."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from typing import TypeVarTuple

TICK_SECONDS = 1
SHORTEST_SECONDS = 1.5
"""Shorter timers stay exact."""

Arguments = TypeVarTuple("Arguments")


class CoarseLoop(asyncio.SelectorEventLoop):
    """A fleet has hundreds of timers a second. Each costs far more alone, with the caches cold.

    A timer is only ever brought forward, so that no Lease is renewed or given up late.
    """

    def call_at(
        self,
        when: float,
        callback: Callable[[*Arguments], object],
        *args: *Arguments,
        context: Context | None = None,
    ) -> asyncio.TimerHandle:
        if when - self.time() >= SHORTEST_SECONDS:
            when -= when % TICK_SECONDS
        return super().call_at(when, callback, *args, context=context)

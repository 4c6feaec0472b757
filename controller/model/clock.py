"""The source of time, injected so that a simulation can move it."""

from datetime import datetime
from typing import Protocol


class Clock(Protocol):
    """Waiting is left to asyncio: a simulation runs on an event loop with virtual time."""

    def now(self) -> datetime:
        """Wall time in UTC. It can jump either way."""

    def monotonic(self) -> float:
        """Seconds that only move forward, for deadlines within this process."""

"""Exponential backoff, in seconds or in timedeltas. The caller adds any jitter."""

from datetime import timedelta
from typing import TypeVar

Duration = TypeVar("Duration", float, timedelta)

# Enough to reach any limit in use, and too few to overflow a float or a timedelta.
_MAX_DOUBLINGS = 16


def exponential_backoff(first: Duration, doublings: int, limit: Duration) -> Duration:
    """`first`, doubled `doublings` times, and at most `limit`.

    To get the next wait from the previous one, pass that as `first` and 1 as `doublings`.
    """
    return min(first * (1 << min(doublings, _MAX_DOUBLINGS)), limit)

"""The few turns of phrase that decisions, reasons and errors share."""

import difflib
from collections.abc import Iterable, Sequence
from datetime import datetime


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 3) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


def did_you_mean(typed: str, known: Iterable[str], spelling: str = "{}") -> str:
    """Empty if no known word is close."""
    nearest = difflib.get_close_matches(typed, known, n=1)
    return f"Did you mean {spelling.format(nearest[0])}?" if nearest else ""


def moment(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M:%S} UTC"

"""What the charts draw: counts over time, and the stretches in which something was the case."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime

from controller.audit.lives import Interval
from controller.model.event import Event, Gone
from controller.model.facts.groups import Group

Curve = list[tuple[datetime, int]]
"""Each value holds until the next."""


def overlap(intervals: Iterable[Interval], start: datetime, end: datetime) -> Curve:
    """How many of the intervals hold at each moment. One that lasts to the end stays open."""
    changes = Counter({start: 0})
    for since, until in intervals:
        changes[since] += 1
        changes[until] -= until < end
    curve: Curve = []
    for time in sorted(changes):
        if changes[time] or not curve:
            curve.append((time, changes[time] + (curve[-1][1] if curve else 0)))
    return curve


class Stretches:
    def __init__(self) -> None:
        self._turns: list[datetime] = []

    def set(self, holds: bool, time: datetime) -> None:
        if holds != bool(len(self._turns) % 2):
            self._turns.append(time)

    def until(self, end: datetime) -> list[Interval]:
        turns = [*self._turns, end]
        return list(zip(turns[::2], turns[1::2], strict=False))


class GroupCurves:
    """Follows the replicas of every group."""

    def __init__(self) -> None:
        self.latest: dict[str, Group] = {}
        self.replicas = defaultdict[str, Curve](list)

    def see(self, event: Event, time: datetime) -> None:
        match event:
            case Group():
                self.latest[event.key] = event
                self._resize(event.key, event.replicas, time)
            case Gone(kind="Group"):
                self._resize(event.key, 0, time)

    def _resize(self, key: str, replicas: int, time: datetime) -> None:
        curve = self.replicas[key]
        if not curve or curve[-1][1] != replicas:
            curve.append((time, replicas))

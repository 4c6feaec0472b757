"""What the charts draw: counts over time, and the stretches in which something was the case."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from controller.model.event import Event, Gone
from controller.model.facts.groups import Group
from controller.status.lives import Interval, PodLife

Curve = list[tuple[datetime, int]]
"""Each value holds until the next."""


class Overlap:
    """How many intervals hold at each moment. One that lasts to the end stays open."""

    def __init__(self, window: Interval, intervals: Iterable[Interval] = ()) -> None:
        start, self._end = window
        self._changes = Counter({start: 0})
        for interval in intervals:
            self.add(interval)

    def add(self, interval: Interval) -> None:
        since, until = interval
        self._changes[since] += 1
        self._changes[until] -= until < self._end

    def curve(self) -> Curve:
        curve: Curve = []
        for time, change in sorted(self._changes.items()):
            if change or not curve:
                curve.append((time, change + (curve[-1][1] if curve else 0)))
        return curve


class Waits:
    """Sums up the waits of pods, so that the pods need not be kept."""

    def __init__(self, window: Interval) -> None:
        self._start, self._end = window
        self.pending = Overlap(window)
        self.longest = timedelta(0)

    def add(self, lives: Iterable[PodLife]) -> None:
        for life in lives:
            if wait := life.wait(self._end):
                self.pending.add(wait)
                since, until = wait
                # A pod that was waiting already at the start has waited since it was created.
                since = min(life.pod.created, since) if since == self._start else since
                self.longest = max(self.longest, until - since)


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

"""What the charts draw: counts over time, and the stretches in which something was the case."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime

from controller.audit.lives import Interval
from controller.model.event import Event, Gone
from controller.model.facts.groups import Group
from controller.model.facts.machines import Machine, MachineSet
from controller.state.view import View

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

    @property
    def is_open(self) -> bool:
        return len(self._turns) % 2 == 1

    def set(self, holds: bool, time: datetime) -> None:
        if holds != self.is_open:
            self._turns.append(time)

    def until(self, end: datetime) -> list[Interval]:
        turns = [*self._turns, end]
        return list(zip(turns[::2], turns[1::2], strict=False))


class GroupCurves:
    """Follows the replicas and rollouts of every group."""

    def __init__(self) -> None:
        self.latest: dict[str, Group] = {}
        self.replicas = defaultdict[str, Curve](list)
        self.rollouts = defaultdict[str, Stretches](Stretches)

    def see(self, event: Event, time: datetime, view: View) -> None:
        """`view` has folded the event."""
        match event:
            case Group():
                self.latest[event.key] = event
                self._resize(event.key, event.replicas, time)
                self._check_rollout(event.key, time, view)
            case MachineSet():
                self._check_rollout(event.group, time, view)
            case Machine() if event.owner in view.sets:
                self._check_rollout(view.sets[event.owner].group, time, view)
            case Gone(kind="Group"):
                self._resize(event.key, 0, time)
                self._check_rollout(event.key, time, view)
            case Gone(kind="Machine" | "MachineSet"):
                for key in [key for key, rollouts in self.rollouts.items() if rollouts.is_open]:
                    self._check_rollout(key, time, view)

    def _resize(self, key: str, replicas: int, time: datetime) -> None:
        curve = self.replicas[key]
        if not curve or curve[-1][1] != replicas:
            curve.append((time, replicas))

    def _check_rollout(self, key: str, time: datetime, view: View) -> None:
        group = view.groups.get(key)
        has_old_machines = group is not None and any(
            _is_old(each, group, time) and view.machines_by_owner[each.key]
            for each in view.sets_by_group[key].values()
        )
        self.rollouts[key].set(has_old_machines, time)


def _is_old(machine_set: MachineSet, group: Group, time: datetime) -> bool:
    created, due = machine_set.created, group.rollout_after
    return machine_set.revision != group.revision or bool(created and due and created < due <= time)

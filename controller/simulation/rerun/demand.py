"""What the workloads asked for, apart from what the recorded removals did to their pods.

A *slot* is a workload's demand for one pod. A pod that was evicted and the pod that replaced it
fill the same slot, so the simulation evicts and replaces pods only as its own removals require.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime, timedelta

from controller.model.facts.pods import Budget, Shape
from controller.status.lives import SIMULTANEOUS, PodLife

REPLACEMENT_DELAY = timedelta(minutes=6)
"""The longest that a controller is taken to need for a replacement; a Job's backoff ends here."""


@dataclass(frozen=True, slots=True, eq=False)
class Slot:
    first: PodLife
    last: PodLife

    @property
    def run_seconds(self) -> float:
        """Work that ran to its end takes as long again, however late it starts. Else zero."""
        last = self.last
        is_finite = last.shape.controller.partition("/")[0] in ("Job", "")
        if not (is_finite and last.bound and last.ended) or last.pod.deleting or last.displaced:
            return 0
        return max((last.ended - last.bound).total_seconds(), 1)

    @property
    def closes(self) -> datetime | None:
        return None if self.run_seconds else self.last.ended

    @property
    def stop_seconds(self) -> float:
        ended, gone = self.last.ended, self.last.gone
        return (gone - ended).total_seconds() if ended and gone else 0


def slots_of(lives: list[PodLife]) -> list[Slot]:
    """`lives` are in the order of their births."""
    successors = _successors(lives)
    replacements = set(successors.values())
    slots = []
    for first in lives:
        if first not in replacements:
            last = first
            while last in successors:
                last = successors[last]
            slots.append(Slot(first, last))
    return slots


def _successors(lives: list[PodLife]) -> dict[PodLife, PodLife]:
    by_controller = defaultdict[str, list[PodLife]](list)
    for life in lives:
        if life.shape.controller:
            by_controller[life.shape.controller].append(life)
    successors: dict[PodLife, PodLife] = {}
    for pods in by_controller.values():
        taken: set[int] = set()
        ends = [(life.ended, n) for n, life in enumerate(pods) if life.displaced and life.ended]
        for ended, number in sorted(ends):
            earliest = bisect_left(pods, ended - SIMULTANEOUS, key=_birth)
            deadline = (pods[number].gone or ended) + REPLACEMENT_DELAY
            born = range(max(earliest, number + 1), bisect_right(pods, deadline, key=_birth))
            if (successor := next((n for n in born if n not in taken), None)) is not None:
                taken.add(successor)
                successors[pods[number]] = pods[successor]
    return successors


def _birth(life: PodLife) -> datetime:
    return life.born


class RecordedEvictions:
    """Tells a budget that was tightened from one that a recorded drain was using up."""

    def __init__(self, lives: list[PodLife]) -> None:
        self._evicted = sorted(
            ((life.ended, life.shape) for life in lives if life.displaced and life.ended),
            key=lambda eviction: eviction[0],
        )
        self._times = [time for time, _ in self._evicted]

    def explain(self, budget: Budget, time: datetime) -> bool:
        first = bisect_left(self._times, time - REPLACEMENT_DELAY)
        recent = self._evicted[first : bisect_right(self._times, time + SIMULTANEOUS)]
        return any(covers(budget, shape) for _, shape in recent)


def covers(budget: Budget, shape: Shape) -> bool:
    selector = budget.selector if budget.namespace == shape.namespace else None
    return selector is not None and selector.matches(shape.labels)

"""Where kube-scheduler is likely to put pods, by arithmetic.

Its default profile spreads, and follows nobody's packing. Of the nodes that fit, it prefers those
with the fewest pods of the same workload. Its two scores for resources, LeastAllocated and
BalancedAllocation, add up to the smaller of the shares of CPU and memory that would be left free.
"""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from operator import add, ge, sub
from random import Random
from typing import Literal

Vector = tuple[int, ...]


@dataclass(frozen=True, slots=True, eq=False)
class PodKind:
    """Pods that are interchangeable."""

    workload: str
    cpu: int
    memory: int
    others: Vector
    """Its requests of the other resources, in the order of `Room.others`."""
    homes: Container[str]
    """The names of the rooms whose filters it passes, resources aside."""
    apart: bool = False
    """It shares no node with a pod of its workload."""


@dataclass(slots=True, eq=False)
class Room:
    """What is free on a node."""

    name: str
    cpu: int
    memory: int
    others: Vector
    allocatable: tuple[int, int]
    """CPU and memory, both above zero."""
    workloads: dict[str, int]
    """How many pods of each it has."""

    def fits(self, pod: PodKind) -> bool:
        return (
            self.cpu >= pod.cpu
            and self.memory >= pod.memory
            and self.name in pod.homes
            and not (pod.apart and self.workloads.get(pod.workload))
            and all(map(ge, self.others, pod.others))
        )

    def add(self, pod: PodKind, count: Literal[1, -1] = 1) -> None:
        self.cpu -= pod.cpu * count
        self.memory -= pod.memory * count
        self.others = tuple(map(sub if count > 0 else add, self.others, pod.others))
        self.workloads[pod.workload] = self.workloads.get(pod.workload, 0) + count

    def copy(self) -> "Room":
        free = self.cpu, self.memory, self.others
        return Room(self.name, *free, self.allocatable, self.workloads.copy())


Landing = list[tuple[PodKind, Room]]


def schedule(pods: Iterable[PodKind], rooms: Sequence[Room]) -> tuple[Landing, list[PodKind]]:
    """Adds the pods to the rooms, in this order. Returns where they went, and those left over."""
    landing: Landing = []
    stranded = []
    for pod in pods:
        best, best_score, cpu, memory, workload = None, -inf, pod.cpu, pod.memory, pod.workload
        for room in rooms:
            # The innermost loop of the search, so the cheapest tests come first.
            if room.cpu >= cpu and room.memory >= memory and room.name in pod.homes:
                cpus, memories = room.allocatable
                peers = room.workloads.get(workload, 0)
                score = (room.cpu - cpu) / cpus - peers
                if score > best_score and not (peers and pod.apart):
                    score = min(score, (room.memory - memory) / memories - peers)
                    if score > best_score and room.fits(pod):
                        best, best_score = room, score
        if best is None:
            stranded.append(pod)
        else:
            best.add(pod)
            landing.append((pod, best))
    return landing, stranded


def undo(landing: Landing) -> None:
    for pod, room in landing:
        room.add(pod, -1)


def orders(waves: Sequence[Sequence[PodKind]]) -> Iterator[list[PodKind]]:
    """Orders in which pods may come, if each wave waits for the last. They never end.

    Small pods first is the most awkward, and comes first. Large pods first comes next.
    """
    ascending = [sorted(wave, key=lambda pod: (pod.cpu, pod.memory)) for wave in waves]
    yield [pod for wave in ascending for pod in wave]
    yield [pod for wave in ascending for pod in reversed(wave)]
    # Of Random's methods, only `random` is promised to stay the same in later Pythons.
    lot = Random(0).random
    while True:
        yield [pod for wave in ascending for pod in sorted(wave, key=lambda _: lot())]

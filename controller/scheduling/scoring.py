"""Where kube-scheduler is likely to put pods, by arithmetic.

Its default profile spreads, and follows nobody's packing. Of the nodes that fit, it prefers those
with the fewest pods of the same workload. Its two scores for resources, LeastAllocated and
BalancedAllocation, add up to the smaller of the shares of CPU and memory that would be left free.
"""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import add, ge, sub
from random import Random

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
    workloads: Counter[str] = field(default_factory=Counter)

    def fits(self, pod: PodKind) -> bool:
        return (
            self.cpu >= pod.cpu
            and self.memory >= pod.memory
            and self.name in pod.homes
            and all(map(ge, self.others, pod.others))
            and not (pod.apart and self.workloads[pod.workload])
        )

    def add(self, pod: PodKind) -> None:
        self.cpu -= pod.cpu
        self.memory -= pod.memory
        self.others = tuple(map(sub, self.others, pod.others))
        self.workloads[pod.workload] += 1

    def remove(self, pod: PodKind) -> None:
        self.cpu += pod.cpu
        self.memory += pod.memory
        self.others = tuple(map(add, self.others, pod.others))
        self.workloads[pod.workload] -= 1

    def copy(self) -> "Room":
        free = self.cpu, self.memory, self.others
        return Room(self.name, *free, self.allocatable, self.workloads.copy())


Landing = list[tuple[PodKind, Room]]


def schedule(pods: Iterable[PodKind], rooms: Sequence[Room]) -> tuple[Landing, list[PodKind]]:
    """Adds the pods to the rooms, in this order. Returns where they went, and those left over."""
    landing: Landing = []
    stranded = []
    for pod in pods:
        best, best_score, cpu, memory = None, 0.0, pod.cpu, pod.memory
        for room in rooms:
            if room.cpu >= cpu and room.memory >= memory:
                cpus, memories = room.allocatable
                free = min((room.cpu - cpu) / cpus, (room.memory - memory) / memories)
                score = free - room.workloads.get(pod.workload, 0)
                if (best is None or score > best_score) and room.fits(pod):
                    best, best_score = room, score
        if best is None:
            stranded.append(pod)
        else:
            best.add(pod)
            landing.append((pod, best))
    return landing, stranded


def undo(landing: Landing) -> None:
    for pod, room in landing:
        room.remove(pod)


def orders(waves: Sequence[Sequence[PodKind]], shuffles: int) -> Iterator[list[PodKind]]:
    """Orders in which pods may come, if each wave waits for the last. The most awkward is first."""
    ascending = [sorted(wave, key=lambda pod: (pod.cpu, pod.memory)) for wave in waves]
    yield [pod for wave in ascending for pod in wave]
    yield [pod for wave in ascending for pod in reversed(wave)]
    # Of Random's methods, only `random` is promised to stay the same in later Pythons.
    lot = Random(0).random
    for _ in range(shuffles):
        yield [pod for wave in ascending for pod in sorted(wave, key=lambda _: lot())]

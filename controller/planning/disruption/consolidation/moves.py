"""The terms of the search: nodes, offers of new ones, and moves that trade those for these.

Money is in whole units an hour, so that every platform ranks moves alike.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from controller.scheduling.scoring import PodKind, Room

OVERLAP_PER_MILLE = 14
"""Old and new nodes both run for some 10 minutes, which 12 hours of savings must pay for."""
MARGIN_PER_MILLE = 10
"""Of what the old nodes cost."""


@dataclass(frozen=True, slots=True, eq=False)
class Offer:
    """A group's next node. Its room has the group's key for a name."""

    price: int
    room: Room

    @property
    def name(self) -> str:
        return self.room.name

    def cost_of(self, cpu: int, memory: int) -> float:
        """Of as many such nodes, or parts of one, as hold this much."""
        return self.price * max(cpu / (self.room.cpu or 1), memory / (self.room.memory or 1))


@dataclass(frozen=True, slots=True, eq=False)
class Host:
    """A node, with the room that it has left."""

    price: int
    room: Room
    pods: Sequence[PodKind] = ()
    """Those that must move if it goes, the largest first."""
    disruption: int | None = None
    """What it is worth not to evict them. None if it may not go."""

    @property
    def name(self) -> str:
        return self.room.name

    @property
    def may_go(self) -> bool:
        return self.disruption is not None


class Move(NamedTuple):
    victims: tuple[Host, ...] = ()
    launches: tuple[Offer, ...] = ()

    @property
    def saving(self) -> int:
        return sum(each.price for each in self.victims) - sum(each.price for each in self.launches)

    @property
    def evictions(self) -> int:
        return sum(len(victim.pods) for victim in self.victims)

    @property
    def gain(self) -> int:
        """The saving, less the overlap, the margin and the disruption."""
        thousandths = 0
        for host in self.victims:
            thousandths += (1000 - MARGIN_PER_MILLE) * host.price - 1000 * (host.disruption or 0)
        for offer in self.launches:
            thousandths -= (1000 + OVERLAP_PER_MILLE) * offer.price
        return thousandths // 1000

    @property
    def in_turn(self) -> list[Host]:
        """The last pods to move get the last scraps of room, so they had best be small."""

        def largest_pod(host: Host) -> tuple[int, int]:
            return (host.pods[0].cpu, host.pods[0].memory) if host.pods else (0, 0)

        return sorted(self.victims, key=largest_pod, reverse=True)

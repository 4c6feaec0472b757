"""The interface of a disruption method.

A method states a policy: what should go, after how long, and why. Shared code decides whether it
may, so no method checks a blocker, a budget, a minimum size, the floor or the room for pods.
"""

from collections.abc import Iterable
from datetime import timedelta
from typing import ClassVar, NamedTuple

from controller.model.change import CapacityChange
from controller.model.facts.machines import Machine
from controller.model.reason import Reason
from controller.planning.disruption.candidates import Candidate
from controller.planning.disruption.consolidation.neighbourhood import Neighbourhood
from controller.planning.scale_up.unmet import UnmetDemand
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup


class Drain(NamedTuple):
    """A node is to go, once its pods have fitted elsewhere for the time `after`."""

    motive: Reason
    after: timedelta = timedelta(0)


class TakeBack(NamedTuple):
    """Replicas that serve no pod: Machines without a working node, and slots without a Machine."""

    motive: Reason
    machines: tuple[Machine, ...] = ()
    vacancies: int = 0


class Method:
    """A subclass answers one or more of these questions, and keeps no state. Most need `drain`."""

    urgent: ClassVar[bool] = False
    """If set, `take_back` is asked in every pass, and not only once in a scan interval."""

    def drain(self, snapshot: ClusterSnapshot, candidate: Candidate) -> Drain | None:
        """Should this node go? The first method that says so decides."""
        return None

    def take_back(self, snapshot: ClusterSnapshot, group: NodeGroup) -> Iterable[TakeBack]:
        """Which of the group's replicas are of no use? Asked even if scale-down is disabled."""
        return ()

    def propose(self, area: Neighbourhood) -> Iterable[CapacityChange]:
        """Which of these nodes should go, and which be launched for them? Best first.

        Asked only where consolidation is on. The first valid change is made.
        """
        return ()

    def make_way(self, snapshot: ClusterSnapshot, unmet: UnmetDemand) -> CapacityChange | None:
        """Which order should be withdrawn, so that scale-up can place a better one?"""
        return None

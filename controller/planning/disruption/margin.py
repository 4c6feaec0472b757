"""What the minimum sizes of groups and the minimum totals of the cluster leave to remove."""

from collections import Counter

from controller.model.reason import Reason
from controller.model.reasons.disruption import ItsGroup
from controller.model.reasons.limits import AtMinimum, TotalAtMinimum
from controller.planning.disruption.blockers.groups import lasting_size
from controller.planning.disruption.candidates import Candidate
from controller.planning.limits.totals import bounds, footprint, totals
from controller.planning.snapshot.cluster import ClusterSnapshot


class Margin:
    """Nodes beyond it are never called unneeded, so they get no taint and can take pods."""

    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._bounds = {
            flag: each for flag, each in bounds(snapshot.settings).items() if each.least
        }
        self._left = totals(snapshot) if self._bounds else Counter[str]()
        self._sizes = {group.key: lasting_size(group) for group in snapshot.node_groups}
        self._taken = Counter[str]()

    def refusal(self, candidate: Candidate) -> Reason | None:
        group = candidate.group.spec
        size = self._sizes[group.key]
        if size - self._taken[group.key] <= group.minimum:
            return ItsGroup(group.key, AtMinimum(group.minimum, size))
        for flag, bound in self._bounds.items():
            amount = footprint(candidate.node).get(flag, 0)
            left = self._left[flag] - amount
            if amount and left < bound.least:
                return TotalAtMinimum(flag, bound.least // bound.unit, left // bound.unit)
        return None

    def take(self, candidate: Candidate) -> None:
        self._taken[candidate.group.key] += 1
        if self._bounds:
            self._left.subtract(footprint(candidate.node))

"""Removes nodes that have been both unready and underused for the unready time."""

from controller.model.reasons.disruption_methods import NodeLongUnready
from controller.planning.disruption.candidates import Candidate, idle_seconds
from controller.planning.disruption.method import Drain, Method
from controller.planning.snapshot.cluster import ClusterSnapshot


class Unready(Method):
    def drain(self, snapshot: ClusterSnapshot, candidate: Candidate) -> Drain | None:
        if not candidate.underused or candidate.ready:
            return None
        motive = NodeLongUnready(idle_seconds(snapshot, candidate))
        return Drain(motive, after=candidate.group.settings.scale_down_unready_time)

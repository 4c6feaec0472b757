"""Removes ready nodes whose utilization has been at or below the threshold for the unneeded time.

That includes empty nodes, with the same timer and motive. Shared code removes those first.
"""

from controller.model.reasons.disruption_methods import NodeLongUnneeded
from controller.planning.disruption.candidates import Candidate, idle_seconds
from controller.planning.disruption.method import Drain, Method
from controller.planning.snapshot.cluster import ClusterSnapshot


class Underused(Method):
    def drain(self, snapshot: ClusterSnapshot, candidate: Candidate) -> Drain | None:
        if not (candidate.underused and candidate.ready):
            return None
        motive = NodeLongUnneeded(idle_seconds(snapshot, candidate), candidate.utilization)
        return Drain(motive, after=candidate.group.settings.scale_down_unneeded_time)

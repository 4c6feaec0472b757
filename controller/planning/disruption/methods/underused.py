"""Removes ready nodes whose utilization has been at or below the threshold for the unneeded time.

That includes empty nodes, with the same timer and motive. Shared code removes those first.
"""

from controller.model.reasons.disruption_methods import NodeLongUnneeded
from controller.planning.disruption.candidates import Candidate, idle_seconds
from controller.planning.disruption.method import Drain, Method
from controller.planning.snapshot.cluster import ClusterSnapshot

HEAD_START_SCANS = 12
"""For consolidation, which plans for several nodes at once and so evicts fewer pods."""


class Underused(Method):
    def drain(self, snapshot: ClusterSnapshot, candidate: Candidate) -> Drain | None:
        if not (candidate.underused and candidate.ready):
            return None
        motive = NodeLongUnneeded(idle_seconds(snapshot, candidate), candidate.utilization)
        settings = candidate.group.settings
        scans = HEAD_START_SCANS if settings.consolidate and not candidate.empty else 0
        return Drain(motive, settings.scale_down_unneeded_time + scans * settings.scan_interval)

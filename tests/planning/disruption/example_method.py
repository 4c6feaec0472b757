"""An example of a disruption method: drain nodes that are older than 30 days, however busy.

A real one would be a file in controller/planning/disruption/methods/, with a line in `METHODS`,
and would keep its reason in controller/model/reasons/disruption_methods.py.
"""

from datetime import timedelta

from controller.model.reason import Reason
from controller.planning.disruption.candidates import Candidate
from controller.planning.disruption.method import Drain, Method
from controller.planning.snapshot.cluster import ClusterSnapshot

LIFETIME = timedelta(days=30)


class NodeExpired(Reason):
    days: int

    def explain(self) -> str:
        return f"it is more than {self.days} days old"


class Expired(Method):
    def drain(self, snapshot: ClusterSnapshot, candidate: Candidate) -> Drain | None:
        # Through the clock, so that the loop wakes when the node expires.
        if snapshot.clock.has_passed(candidate.node.created + LIFETIME):
            return Drain(NodeExpired(LIFETIME.days))
        return None

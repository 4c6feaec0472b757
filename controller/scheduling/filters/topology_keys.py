"""The part of PodTopologySpread and InterPodAffinity that no other node or pod can change."""

from controller.model.facts.pods import Shape
from controller.model.reason import Reason
from controller.model.reasons.fit import LabelMissing
from controller.scheduling.filters.base import Filter
from controller.scheduling.node_info import NodeInfo


class TopologyKeys(Filter):
    def __init__(self, shape: Shape) -> None:
        self._needed = [(rule.term.topology_key, "topology spread") for rule in shape.spread]
        self._needed += [(term.topology_key, "pod affinity") for term in shape.affinity]

    def blocker(self, info: NodeInfo) -> Reason | None:
        for key, rule in self._needed:
            if key not in info.node.labels:
                return LabelMissing(key, f"the pod's {rule}")
        return None

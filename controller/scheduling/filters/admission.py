"""NodeUnschedulable, TaintToleration and NodeAffinity: the filters that ignore a node's load."""

from dataclasses import dataclass

from controller.model.facts.nodes import Node
from controller.model.facts.selectors import NodeTerm, Selector, Toleration
from controller.model.reason import Reason
from controller.model.reasons.fit import NodeCordoned, PinnedElsewhere, TaintNotTolerated
from controller.scheduling.filters.base import Filter, RoomCheck
from controller.scheduling.node_info import NodeInfo
from controller.scheduling.node_rules import CORDON_TAINT, selected, tolerated, unmet, untolerated


@dataclass(frozen=True)
class Admission(Filter):
    selector: Selector
    affinity: tuple[NodeTerm, ...]
    tolerations: tuple[Toleration, ...]
    pinned: str

    def blocker(self, info: NodeInfo) -> Reason | None:
        node = info.node
        if self.pinned not in ("", node.key):
            return PinnedElsewhere(self.pinned)
        if self._kept_out_by_cordon(node):
            return NodeCordoned()
        if taint := untolerated(self.tolerations, node):
            return TaintNotTolerated(taint)
        if not self.selector.matches(node.labels):
            return unmet((NodeTerm(self.selector),), node, "the pod's node selector")
        return unmet(self.affinity, node, "the pod's node affinity")

    def allows(self, info: NodeInfo) -> bool:
        # A sandbox keeps one instance for all the workloads with the same rules.
        admitted = info.admitted.get(id(self))
        if admitted is None:
            node = info.node
            admitted = info.admitted[id(self)] = (
                self.pinned in ("", node.key)
                and selected(self.selector, self.affinity, node)
                and untolerated(self.tolerations, node) is None
                and not self._kept_out_by_cordon(node)
            )
        return admitted

    def room_checks(self) -> list[RoomCheck]:
        return [RoomCheck(id(self), self.allows)]

    def _kept_out_by_cordon(self, node: Node) -> bool:
        return node.cordoned and not tolerated(self.tolerations, CORDON_TAINT)

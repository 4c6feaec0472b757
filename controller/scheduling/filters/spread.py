"""PodTopologySpread. TopologyKeys goes first, so the node has the label."""

from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import Selector, Spread
from controller.model.names import HOSTNAME_LABEL
from controller.model.reason import Reason
from controller.model.reasons.fit import SkewTooHigh
from controller.scheduling.domains import NodeScope
from controller.scheduling.filters.base import Filter, RoomCheck
from controller.scheduling.node_info import NodeInfo
from controller.scheduling.topology_counts import TopologyCounts, labels_of


class TopologySpread(Filter):
    def __init__(self, rule: Spread, pod: Pod, shape: Shape, topology: TopologyCounts) -> None:
        scope = NodeScope(
            keys=tuple(sorted({other.term.topology_key for other in shape.spread})),
            selector=shape.node_selector if rule.honors_affinity else Selector(),
            affinity=shape.node_affinity if rule.honors_affinity else (),
            pinned=pod.pinned if rule.honors_affinity else "",
            tolerations=shape.tolerations if rule.honors_taints else None,
        )
        self._rule = rule
        self.key = rule.term.topology_key
        self.is_wide = self.key != HOSTNAME_LABEL
        """A domain has many nodes. A search takes each domain as one, and needs no RoomCheck."""
        self._tally = topology.spreading(rule, scope)
        self._domains = topology.domains(scope).sizes[self.key]
        self._itself = int(topology.selects((rule.term,), shape.namespace, labels_of(pod, shape)))

    def allows(self, info: NodeInfo) -> bool:
        pods = self._tally.counts.get(info.node.labels[self.key], 0) + self._itself
        excess = pods - self._rule.max_skew
        return excess <= 0 or excess <= self._least()

    def blocker(self, info: NodeInfo) -> Reason | None:
        if self.allows(info):
            return None
        domain = info.node.labels[self.key]
        return SkewTooHigh(
            self.key,
            domain,
            pods=self._tally.counts.get(domain, 0) + self._itself,
            least=self._least(),
            max_skew=self._rule.max_skew,
            domains=len(self._domains),
            min_domains=self._rule.min_domains,
        )

    def room_checks(self) -> list[RoomCheck]:
        """Room is the domain's count below zero, and the need falls as the least count rises."""
        if self.is_wide:
            return []
        need = self._itself - self._rule.max_skew - self._least()
        return [RoomCheck(id(self._tally), self._room, need)]

    def _room(self, info: NodeInfo) -> int:
        return -self._tally.counts.get(info.node.labels.get(self.key, ""), 0)

    def _least(self) -> int:
        domains = len(self._domains)
        if domains < self._rule.min_domains or len(self._tally.counts) < domains:
            return 0
        return self._tally.least_occupied()

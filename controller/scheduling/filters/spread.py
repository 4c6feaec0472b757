"""PodTopologySpread. TopologyKeys goes first, so the node has the label."""

from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import Selector, Spread
from controller.model.names import HOSTNAME_LABEL
from controller.model.reason import Reason
from controller.model.reasons.fit import SkewTooHigh
from controller.scheduling.census import Census, labels_of
from controller.scheduling.domains import NodeScope
from controller.scheduling.filters.base import Filter, Gauge
from controller.scheduling.host import Host


class TopologySpread(Filter):
    def __init__(self, rule: Spread, pod: Pod, shape: Shape, census: Census) -> None:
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
        """A domain has many nodes. A search takes each domain as one, and needs no gauge."""
        self._tally = census.spreading(rule, scope)
        self._domains = census.domains(scope).sizes[self.key]
        self._itself = int(census.selects((rule.term,), shape.namespace, labels_of(pod, shape)))

    def allows(self, host: Host) -> bool:
        pods = self._tally.counts.get(host.node.labels[self.key], 0) + self._itself
        excess = pods - self._rule.max_skew
        return excess <= 0 or excess <= self._least()

    def misfit(self, host: Host) -> Reason | None:
        if self.allows(host):
            return None
        domain = host.node.labels[self.key]
        return SkewTooHigh(
            self.key,
            domain,
            pods=self._tally.counts.get(domain, 0) + self._itself,
            least=self._least(),
            max_skew=self._rule.max_skew,
            domains=len(self._domains),
            min_domains=self._rule.min_domains,
        )

    def gauges(self) -> list[Gauge]:
        """Room is the domain's count below zero, and the need falls as the least count rises."""
        if self.is_wide:
            return []
        need = self._itself - self._rule.max_skew - self._least()
        return [Gauge(id(self._tally), self._room, need)]

    def _room(self, host: Host) -> int:
        return -self._tally.counts.get(host.node.labels.get(self.key, ""), 0)

    def _least(self) -> int:
        domains = len(self._domains)
        if domains < self._rule.min_domains or len(self._tally.counts) < domains:
            return 0
        return self._tally.least_occupied()

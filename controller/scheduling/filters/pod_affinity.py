"""InterPodAffinity."""

from collections.abc import Collection
from dataclasses import dataclass

from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import PodTerm
from controller.model.names import HOSTNAME_LABEL
from controller.model.reason import Reason
from controller.model.reasons.fit import AntiAffinityConflict, NoAffinityPeer
from controller.scheduling.domains import Tally
from controller.scheduling.filters.base import Filter, RoomCheck
from controller.scheduling.node_info import NodeInfo
from controller.scheduling.topology_counts import TopologyCounts, labels_of


class Affinity(Filter):
    """A peer must match every term. TopologyKeys goes first, so the node has the keys."""

    def __init__(self, pod: Pod, shape: Shape, topology: TopologyCounts) -> None:
        terms = shape.affinity
        self._peers = [(term, topology.matching(terms, term.topology_key)) for term in terms]
        self._own_peer = topology.selects(terms, shape.namespace, labels_of(pod, shape))

    def allows(self, info: NodeInfo) -> bool:
        return self._term_without_peer(info) is None

    def blocker(self, info: NodeInfo) -> Reason | None:
        term = self._term_without_peer(info)
        return NoAffinityPeer(term, info.node.labels[term.topology_key]) if term else None

    def room_checks(self) -> list[RoomCheck]:
        # A peer in a further domain adds room, so that makes it another check.
        domains = tuple((id(peers), len(peers.counts)) for _, peers in self._peers)
        return [RoomCheck((domains, self._own_peer), self.allows)]

    def hostnames(self) -> Collection[str] | None:
        """Those to which the peers confine the pod, if they do."""
        by_host = (peers.counts for _, peers in self._peers if peers.key == HOSTNAME_LABEL)
        return None if self._is_first() else next(by_host, None)

    def _is_first(self) -> bool:
        """The first of a set of pods that want to be together may go anywhere."""
        return self._own_peer and not any(peers.counts for _, peers in self._peers)

    def _term_without_peer(self, info: NodeInfo) -> PodTerm | None:
        if self._is_first():
            return None
        for term, peers in self._peers:
            if info.node.labels.get(peers.key) not in peers.counts:
                return term
        return None


@dataclass
class AntiAffinity(Filter):
    term: PodTerm
    conflicting: Tally
    """The pods that the term selects if it is the pod's own, or else the pods that hold it."""
    own_rule: bool

    def allows(self, info: NodeInfo) -> bool:
        return info.node.labels.get(self.conflicting.key) not in self.conflicting.counts

    def blocker(self, info: NodeInfo) -> Reason | None:
        if self.allows(info):
            return None
        domain = info.node.labels[self.conflicting.key]
        pods = self.conflicting.counts[domain]
        return AntiAffinityConflict(self.term, domain, pods, self.own_rule)

    def room_checks(self) -> list[RoomCheck]:
        return [RoomCheck(id(self.conflicting), self.allows)]


def anti_affinities(pod: Pod, shape: Shape, topology: TopologyCounts) -> list[Filter]:
    filters: list[Filter] = [
        AntiAffinity(term, topology.matching((term,), term.topology_key), own_rule=True)
        for term in shape.anti_affinity
    ]
    for term, holders in topology.repelling(shape.namespace, labels_of(pod, shape)):
        filters.append(AntiAffinity(term, holders, own_rule=False))
    return filters

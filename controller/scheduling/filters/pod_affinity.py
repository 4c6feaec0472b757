"""InterPodAffinity."""

from collections.abc import Collection
from dataclasses import dataclass

from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import PodTerm
from controller.model.names import HOSTNAME_LABEL
from controller.model.reason import Reason
from controller.model.reasons.fit import AntiAffinityConflict, NoAffinityPeer
from controller.scheduling.census import Census, labels_of
from controller.scheduling.domains import Tally
from controller.scheduling.filters.base import Filter, Gauge
from controller.scheduling.host import Host


class Affinity(Filter):
    """A peer must match every term. TopologyKeys goes first, so the node has the keys."""

    def __init__(self, pod: Pod, shape: Shape, census: Census) -> None:
        terms = shape.affinity
        self._peers = [(term, census.matching(terms, term.topology_key)) for term in terms]
        self._own_peer = census.selects(terms, shape.namespace, labels_of(pod, shape))

    def allows(self, host: Host) -> bool:
        return self._lonely_term(host) is None

    def misfit(self, host: Host) -> Reason | None:
        term = self._lonely_term(host)
        return NoAffinityPeer(term, host.node.labels[term.topology_key]) if term else None

    def gauges(self) -> list[Gauge]:
        # A peer in a further domain adds room, so that makes it another gauge.
        domains = tuple((id(peers), len(peers.counts)) for _, peers in self._peers)
        return [Gauge((domains, self._own_peer), self.allows)]

    def hostnames(self) -> Collection[str] | None:
        """Those to which the peers confine the pod, if they do."""
        by_host = (peers.counts for _, peers in self._peers if peers.key == HOSTNAME_LABEL)
        return None if self._is_first() else next(by_host, None)

    def _is_first(self) -> bool:
        """The first of a set of pods that want to be together may go anywhere."""
        return self._own_peer and not any(peers.counts for _, peers in self._peers)

    def _lonely_term(self, host: Host) -> PodTerm | None:
        if self._is_first():
            return None
        for term, peers in self._peers:
            if host.node.labels.get(peers.key) not in peers.counts:
                return term
        return None


@dataclass
class AntiAffinity(Filter):
    term: PodTerm
    rivals: Tally
    """The pods that the term selects if it is the pod's own, or else the pods that hold it."""
    own_rule: bool

    def allows(self, host: Host) -> bool:
        return host.node.labels.get(self.rivals.key) not in self.rivals.counts

    def misfit(self, host: Host) -> Reason | None:
        if self.allows(host):
            return None
        domain = host.node.labels[self.rivals.key]
        return AntiAffinityConflict(self.term, domain, self.rivals.counts[domain], self.own_rule)

    def gauges(self) -> list[Gauge]:
        return [Gauge(id(self.rivals), self.allows)]


def anti_affinities(pod: Pod, shape: Shape, census: Census) -> list[Filter]:
    filters: list[Filter] = [
        AntiAffinity(term, census.matching((term,), term.topology_key), own_rule=True)
        for term in shape.anti_affinity
    ]
    for term, holders in census.repelling(shape.namespace, labels_of(pod, shape)):
        filters.append(AntiAffinity(term, holders, own_rule=False))
    return filters

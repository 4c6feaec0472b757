"""Topology domains: the values of one node label, and how many pods each holds."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeVar

from controller.model.facts.nodes import Node
from controller.model.facts.selectors import NodeTerm, Selector, Toleration
from controller.scheduling.node_rules import selected, untolerated

K = TypeVar("K")


@dataclass(frozen=True, slots=True)
class NodeScope:
    """The nodes that a spread constraint looks at."""

    keys: tuple[str, ...]
    """A node must have the topology key of every constraint of the pod."""
    selector: Selector
    affinity: tuple[NodeTerm, ...]
    pinned: str
    tolerations: tuple[Toleration, ...] | None
    """None if taints are ignored."""

    def includes(self, node: Node) -> bool:
        return (
            all(key in node.labels for key in self.keys)
            and self.pinned in ("", node.key)
            and selected(self.selector, self.affinity, node)
            and (self.tolerations is None or untolerated(self.tolerations, node) is None)
        )


class Domains:
    def __init__(self, scope: NodeScope, nodes: Iterable[Node]) -> None:
        self._scope = scope
        members = [node for node in nodes if scope.includes(node)]
        self.members = {node.key for node in members}
        self.sizes = {key: Counter(node.labels[key] for node in members) for key in scope.keys}
        """For each topology key, the number of nodes in each of its domains."""

    def add(self, node: Node) -> None:
        if self._scope.includes(node):
            self.members.add(node.key)
            for key, sizes in self.sizes.items():
                sizes[node.labels[key]] += 1

    def discard(self, node: Node) -> None:
        if node.key in self.members:
            self.members.remove(node.key)
            for key, sizes in self.sizes.items():
                _adjust(sizes, node.labels[key], -1)


class Tally:
    __slots__ = ("_domains", "_domains_by_count", "counts", "key")

    def __init__(self, key: str, nodes: Iterable[Node], domains: Domains | None = None) -> None:
        """`nodes` has the node of each pod that counts."""
        self.key = key
        self._domains = domains
        if domains:
            nodes = [node for node in nodes if node.key in domains.members]
        self.counts = Counter([node.labels[key] for node in nodes if key in node.labels])
        """By domain; one without pods is left out."""
        # Finding the least count must not take a pass over 5,000 hostnames.
        self._domains_by_count = Counter(self.counts.values() if domains else None)

    def add(self, node: Node, sign: int) -> None:
        domain = node.labels.get(self.key)
        if domain is None or (self._domains and node.key not in self._domains.members):
            return
        before = self.counts.get(domain, 0)
        _adjust(self.counts, domain, sign)
        if self._domains:
            if before:
                _adjust(self._domains_by_count, before, -1)
            if before + sign:
                _adjust(self._domains_by_count, before + sign, 1)

    def least_occupied(self) -> int:
        """The least count among the domains that have any pod."""
        return min(self._domains_by_count, default=0)


def _adjust(counts: dict[K, int], key: K, by: int) -> None:
    if count := counts.get(key, 0) + by:
        counts[key] = count
    else:
        del counts[key]

"""Counts of pods by topology domain, for spread and inter-pod affinity.

A count is made when a rule first asks for it, from the shapes that can match, and from then on is
kept up to date, which is why every change to the layout goes through here. Rules that ask the same
question share one count.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain

from controller.model.facts.nodes import Node
from controller.model.facts.pods import OWN_LABELS, Namespace, Pod, Shape
from controller.model.facts.selectors import Labels, PodTerm, Spread
from controller.scheduling.domains import Domains, NodeScope, Tally
from controller.scheduling.layout import Layout
from controller.scheduling.node_info import ExpectedNode, NodeInfo
from controller.state.shape_index import SelectorIndex, selected_keys

OwnLabels = tuple[tuple[str, str], ...]


def labels_of(pod: Pod, shape: Shape) -> Labels:
    return _merged(shape, pod.own_labels)


def _merged(shape: Shape, own: OwnLabels) -> Labels:
    return {**shape.labels, **dict(own)} if own else shape.labels


@dataclass(frozen=True, slots=True)
class _Query:
    """How many pods match all the terms, in each domain of the key?"""

    terms: tuple[PodTerm, ...]
    topology_key: str
    scope: NodeScope | None = None
    """Given for spread, which counts only some nodes and no terminating pod."""


class TopologyCounts:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._view = layout.view
        self._by_query: dict[_Query, Tally] = {}
        self._queries = SelectorIndex[tuple[_Query, Tally]]()
        self._holders: dict[PodTerm, Tally] = {}
        self._domains: dict[NodeScope, Domains] = {}
        self._tallies_of: dict[Hashable, list[Tally]] = {}
        # By identity, because a daemon pod's shape need not be in the view, nor have a key.
        self._daemon_pods: dict[int, tuple[Shape, Counter[str]]] = {}
        self._daemon_terms = SelectorIndex[PodTerm]()
        self._daemon_keys: set[str] = set()
        self.rules_version = 0
        """Rises when a new node's daemon pod brings anti-affinity terms, which bind other pods."""

    def visible_labels(self, pod: Pod) -> OwnLabels:
        """Those of a pod's own labels that some rule selects by. Nearly always there are none."""
        if not pod.own_labels:
            return ()
        selects_by, extra = self._view.shape_index.selects_by, self._daemon_keys
        return tuple(item for item in pod.own_labels if selects_by(item[0]) or item[0] in extra)

    def selects(self, terms: Sequence[PodTerm], namespace: str, labels: Labels) -> bool:
        return all(
            term.selector and self._covers(term, namespace) and term.selector.matches(labels)
            for term in terms
        )

    def matching(self, terms: tuple[PodTerm, ...], topology_key: str) -> Tally:
        return self._tally_for(_Query(terms, topology_key))

    def spreading(self, rule: Spread, scope: NodeScope) -> Tally:
        return self._tally_for(_Query((rule.term,), rule.term.topology_key, scope))

    def domains(self, scope: NodeScope) -> Domains:
        if scope not in self._domains:
            self._domains[scope] = Domains(scope, self._layout.nodes.values())
        return self._domains[scope]

    def repelling(self, namespace: str, labels: Labels) -> list[tuple[PodTerm, Tally]]:
        """The anti-affinity terms that select such a pod, each with a count of its holders."""
        terms = {
            *self._view.shape_index.anti_affinities.candidates(labels),
            *self._daemon_terms.candidates(labels),
        }
        found = [term for term in terms if self.selects((term,), namespace, labels)]
        if len(found) > 1:
            found.sort(key=repr)
        return [(term, self._holding(term)) for term in found]

    def move(self, pod: Pod, target: str) -> None:
        if source := self._layout.where(pod):
            self._count_pod(pod, source, -1)
        self._layout.move(pod, target)
        if target:
            self._count_pod(pod, target, 1)

    def set_node(self, info: NodeInfo, source: Node | ExpectedNode | None) -> None:
        self._count_node(info, -1)
        self._layout.set_node(info, source)
        self._count_node(info, 1)

    def _count_pod(self, pod: Pod, name: str, sign: int) -> None:
        if (self._by_query or self._holders) and (node := self._layout.nodes.get(name)):
            shape = self._view.shapes[pod.shape]
            for tally in self._tallies(shape, self.visible_labels(pod), bool(pod.deleting)):
                tally.add(node, sign)

    def _count_node(self, info: NodeInfo, sign: int) -> None:
        """Count a node in or out, with all that runs on it."""
        if not info.source:
            return
        # A tally ignores nodes outside its domains, so the node comes in first and goes out last.
        if sign > 0:
            for domains in self._domains.values():
                domains.add(info.node)
        for pod in info.pods.values():
            self._count_pod(pod, info.name, sign)
        for shape in info.daemon_pods:
            self._register(shape)[info.name] += sign
            for tally in self._tallies(shape, (), terminating=False):
                tally.add(info.node, sign)
        if sign < 0:
            for domains in self._domains.values():
                domains.discard(info.node)

    def _register(self, daemon: Shape) -> Counter[str]:
        if id(daemon) not in self._daemon_pods:
            self._daemon_pods[id(daemon)] = (daemon, Counter())
            self._daemon_keys.update(selected_keys(daemon))
            for term in daemon.anti_affinity:
                if term.selector:
                    self._daemon_terms.add(term.selector, term)
                    self.rules_version += 1
        return self._daemon_pods[id(daemon)][1]

    def _covers(self, term: PodTerm, namespace: str) -> bool:
        if namespace in term.namespaces:
            return True
        if term.namespace_selector is None:
            return False
        known = self._view.all(Namespace).get(namespace)
        return term.namespace_selector.matches(known.labels if known else {})

    def _tallies(self, shape: Shape, own: OwnLabels, terminating: bool) -> list[Tally]:
        """Those in which such a pod counts."""
        key = (id(shape), own, terminating)
        if key not in self._tallies_of:
            labels = _merged(shape, own)
            found = [
                tally
                for query, tally in self._queries.candidates(labels)
                if not (terminating and query.scope)
                and self.selects(query.terms, shape.namespace, labels)
            ]
            found += [self._holders[t] for t in set(shape.anti_affinity) if t in self._holders]
            self._tallies_of[key] = found
        return self._tallies_of[key]

    def _tally_for(self, query: _Query) -> Tally:
        tally = self._by_query.get(query)
        if tally is None:
            domains = self.domains(query.scope) if query.scope else None
            tally = Tally(query.topology_key, self._nodes_of_matches(query), domains)
            self._by_query[query] = tally
            if selector := query.terms[0].selector:
                self._queries.add(selector, (query, tally))
                self._tallies_of.clear()
        return tally

    def _nodes_of_matches(self, query: _Query) -> list[Node]:
        terms, view = query.terms, self._view
        if terms[0].selector is None:
            return []
        pod_by_pod = any(
            requirement.key in OWN_LABELS
            for term in terms
            for requirement in (term.selector.requirements if term.selector else ())
        )
        matches: list[Pod] = []
        for key in view.shape_index.candidates(terms[0].selector):
            shape, pods = view.shapes[key], self._layout.pods_of(key)
            if pod_by_pod:
                for pod in pods:
                    if self.selects(terms, shape.namespace, labels_of(pod, shape)):
                        matches.append(pod)
            elif self.selects(terms, shape.namespace, shape.labels):
                matches += pods
        if query.scope:
            matches = [pod for pod in matches if not pod.deleting]
        return self._layout.nodes_of(matches) + self._nodes_of_daemons(
            lambda shape: self.selects(terms, shape.namespace, shape.labels)
        )

    def _holding(self, term: PodTerm) -> Tally:
        tally = self._holders.get(term)
        if tally is None:
            layout, shapes = self._layout, self._view.shape_index.holders(term)
            nodes = layout.nodes_of(chain.from_iterable(map(layout.pods_of, shapes)))
            nodes += self._nodes_of_daemons(lambda shape: term in shape.anti_affinity)
            tally = self._holders[term] = Tally(term.topology_key, nodes)
            self._tallies_of.clear()
        return tally

    def _nodes_of_daemons(self, counts: Callable[[Shape], bool]) -> list[Node]:
        return [
            self._layout.nodes[name]
            for shape, nodes in self._daemon_pods.values()
            if counts(shape)
            for name in nodes.elements()
        ]

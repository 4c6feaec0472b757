"""Counts of pods by topology domain, for spread and inter-pod affinity.

A count is made when a rule first asks for it, from the shapes that can match, and from then on is
kept up to date, which is why every change to the layout goes through the census. Rules that ask the
same question share one count.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import chain

from controller.model.facts.nodes import Node
from controller.model.facts.pods import OWN_LABELS, Namespace, Pod, Shape
from controller.model.facts.selectors import Labels, PodTerm, Spread
from controller.scheduling.domains import Domains, NodeScope, Tally
from controller.scheduling.host import Host, Prospect
from controller.scheduling.layout import Layout
from controller.state.shape_index import SelectorIndex, selected_keys

OwnLabels = tuple[tuple[str, str], ...]


def labels_of(pod: Pod, shape: Shape) -> Labels:
    return _merged(shape, pod.own_labels)


def _merged(shape: Shape, own: OwnLabels) -> Labels:
    return {**shape.labels, **dict(own)} if own else shape.labels


@dataclass(frozen=True, slots=True)
class _Question:
    """How many pods match all the terms, in each domain of the key?"""

    terms: tuple[PodTerm, ...]
    topology_key: str
    scope: NodeScope | None = None
    """Given for spread, which counts only some nodes and no terminating pod."""


class Census:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._view = layout.view
        self._answers: dict[_Question, Tally] = {}
        self._questions = SelectorIndex[tuple[_Question, Tally]]()
        self._holders: dict[PodTerm, Tally] = {}
        self._domains: dict[NodeScope, Domains] = {}
        self._tallies_of: dict[Hashable, list[Tally]] = {}
        # By identity, because a resident's shape need not be in the view, nor have a key.
        self._residents: dict[int, tuple[Shape, Counter[str]]] = {}
        self._resident_terms = SelectorIndex[PodTerm]()
        self._resident_keys: set[str] = set()
        self.rules_version = 0
        """Rises when a resident brings anti-affinity terms, which any pod may have to obey."""

    def visible_labels(self, pod: Pod) -> OwnLabels:
        """Those of a pod's own labels that some rule selects by. Nearly always there are none."""
        if not pod.own_labels:
            return ()
        selects_by, extra = self._view.shape_index.selects_by, self._resident_keys
        return tuple(item for item in pod.own_labels if selects_by(item[0]) or item[0] in extra)

    def selects(self, terms: Sequence[PodTerm], namespace: str, labels: Labels) -> bool:
        return all(
            term.selector and self._covers(term, namespace) and term.selector.matches(labels)
            for term in terms
        )

    def matching(self, terms: tuple[PodTerm, ...], topology_key: str) -> Tally:
        return self._answer(_Question(terms, topology_key))

    def spreading(self, rule: Spread, scope: NodeScope) -> Tally:
        return self._answer(_Question((rule.term,), rule.term.topology_key, scope))

    def domains(self, scope: NodeScope) -> Domains:
        if scope not in self._domains:
            self._domains[scope] = Domains(scope, self._layout.nodes.values())
        return self._domains[scope]

    def repelling(self, namespace: str, labels: Labels) -> list[tuple[PodTerm, Tally]]:
        """The anti-affinity terms that select such a pod, each with a count of its holders."""
        terms = {
            *self._view.shape_index.anti_affinities.candidates(labels),
            *self._resident_terms.candidates(labels),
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

    def recast(self, host: Host, guise: Node | Prospect | None) -> None:
        self._count_host(host, -1)
        self._layout.recast(host, guise)
        self._count_host(host, 1)

    def _count_pod(self, pod: Pod, name: str, sign: int) -> None:
        if (self._answers or self._holders) and (node := self._layout.nodes.get(name)):
            shape = self._view.shapes[pod.shape]
            for tally in self._tallies(shape, self.visible_labels(pod), bool(pod.deleting)):
                tally.add(node, sign)

    def _count_host(self, host: Host, sign: int) -> None:
        """Count a node in or out, with all that runs on it."""
        if not host.guise:
            return
        # A tally ignores nodes outside its domains, so the node comes in first and goes out last.
        if sign > 0:
            for domains in self._domains.values():
                domains.add(host.node)
        for pod in host.pods.values():
            self._count_pod(pod, host.name, sign)
        for shape in host.residents:
            self._register(shape)[host.name] += sign
            for tally in self._tallies(shape, (), terminating=False):
                tally.add(host.node, sign)
        if sign < 0:
            for domains in self._domains.values():
                domains.discard(host.node)

    def _register(self, resident: Shape) -> Counter[str]:
        if id(resident) not in self._residents:
            self._residents[id(resident)] = (resident, Counter())
            self._resident_keys.update(selected_keys(resident))
            for term in resident.anti_affinity:
                if term.selector:
                    self._resident_terms.add(term.selector, term)
                    self.rules_version += 1
        return self._residents[id(resident)][1]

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
                for question, tally in self._questions.candidates(labels)
                if not (terminating and question.scope)
                and self.selects(question.terms, shape.namespace, labels)
            ]
            found += [self._holders[t] for t in set(shape.anti_affinity) if t in self._holders]
            self._tallies_of[key] = found
        return self._tallies_of[key]

    def _answer(self, question: _Question) -> Tally:
        tally = self._answers.get(question)
        if tally is None:
            domains = self.domains(question.scope) if question.scope else None
            tally = Tally(question.topology_key, self._homes_of_matches(question), domains)
            self._answers[question] = tally
            if selector := question.terms[0].selector:
                self._questions.add(selector, (question, tally))
                self._tallies_of.clear()
        return tally

    def _homes_of_matches(self, question: _Question) -> list[Node]:
        terms, view = question.terms, self._view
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
                matches += (
                    pod
                    for pod in pods
                    if self.selects(terms, shape.namespace, labels_of(pod, shape))
                )
            elif self.selects(terms, shape.namespace, shape.labels):
                matches += pods
        if question.scope:
            matches = [pod for pod in matches if not pod.deleting]
        return self._layout.homes(matches) + self._homes_of_residents(
            lambda shape: self.selects(terms, shape.namespace, shape.labels)
        )

    def _holding(self, term: PodTerm) -> Tally:
        tally = self._holders.get(term)
        if tally is None:
            layout, shapes = self._layout, self._view.shape_index.holders(term)
            homes = layout.homes(chain.from_iterable(map(layout.pods_of, shapes)))
            homes += self._homes_of_residents(lambda shape: term in shape.anti_affinity)
            tally = self._holders[term] = Tally(term.topology_key, homes)
            self._tallies_of.clear()
        return tally

    def _homes_of_residents(self, counts: Callable[[Shape], bool]) -> list[Node]:
        return [
            self._layout.nodes[name]
            for shape, homes in self._residents.values()
            if counts(shape)
            for name in homes.elements()
        ]

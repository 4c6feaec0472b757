"""Finds the shapes that a selector may match, and the selectors that may match some labels.

Nothing here has an order that survives a checkpoint: count what it returns, or sort it.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from controller.model.facts.pods import OWN_LABELS, Shape
from controller.model.facts.selectors import Labels, PodTerm, Selector

T = TypeVar("T", bound=Hashable)


class SelectorIndex(Generic[T]):
    """Items filed by the `key=value` part of a selector.

    A cluster has thousands of selectors but few combinations of keys, so a search costs little.
    """

    def __init__(self) -> None:
        self._filed: dict[tuple[str, ...], dict[tuple[str | None, ...], dict[T, None]]] = {}

    def add(self, selector: Selector, item: T) -> None:
        keys, values = _equalities(selector)
        self._filed.setdefault(keys, {}).setdefault(values, {})[item] = None

    def discard(self, selector: Selector, item: T) -> None:
        keys, values = _equalities(selector)
        by_values = self._filed[keys]
        del by_values[values][item]
        if not by_values[values]:
            del by_values[values]
        if not by_values:
            del self._filed[keys]

    def candidates(self, labels: Labels) -> Iterator[T]:
        """Every item whose selector matches, and perhaps others."""
        for keys, by_values in self._filed.items():
            yield from by_values.get(tuple(map(labels.get, keys)), ())


def _equalities(selector: Selector) -> tuple[tuple[str, ...], tuple[str, ...]]:
    exact = [r for r in selector.requirements if r.operator == "In" and len(r.values) == 1]
    return tuple(r.key for r in exact), tuple(r.values[0] for r in exact)


def selected_keys(shape: Shape) -> Iterator[str]:
    """The label keys by which a shape's rules select other pods."""
    for term in shape.pod_terms():
        if term.selector:
            yield from (requirement.key for requirement in term.selector.requirements)


class ShapeIndex:
    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self._shapes = shapes
        self._priorities = Counter[int]()
        self._key_uses = Counter[str]()
        # Only keys that some rule selects by: most labels are unique to a shape and never asked.
        self._by_label: dict[str, dict[str, set[str]]] = {}
        self._holders: dict[PodTerm, set[str]] = {}
        self.anti_affinities = SelectorIndex[PodTerm]()

    def selects_by(self, key: str) -> bool:
        return key in self._key_uses

    def has_priority_below(self, limit: int) -> bool:
        return any(priority < limit for priority in self._priorities)

    def holders(self, term: PodTerm) -> Collection[str]:
        """The keys of the shapes that have this anti-affinity term."""
        return self._holders.get(term, ())

    def candidates(self, selector: Selector) -> Collection[str]:
        """The keys of every shape whose pods may match, and perhaps others."""
        fewest: Collection[str] = self._shapes
        for requirement in selector.requirements:
            by_value = self._by_label.get(requirement.key)
            if requirement.operator != "In" or by_value is None or requirement.key in OWN_LABELS:
                continue
            groups = [by_value.get(value, set()) for value in requirement.values]
            found = groups[0] if len(groups) == 1 else set().union(*groups)
            fewest = min(fewest, found, key=len)
        return fewest

    def extended(self, shapes: Mapping[str, Shape], added: Collection[Shape]) -> "ShapeIndex":
        """For `shapes`, which are ours and the `added`. It shares what those leave alone."""
        index = ShapeIndex(shapes)
        if any(shape.anti_affinity for shape in added):
            added = shapes.values()
        else:
            index._holders, index.anti_affinities = self._holders, self.anti_affinities
            index._priorities, index._key_uses = self._priorities.copy(), self._key_uses.copy()
            for key, by_value in self._by_label.items():
                values = (shape.labels[key] for shape in added if key in shape.labels)
                index._by_label[key] = by_value | {v: set(by_value.get(v, ())) for v in values}
        for shape in added:
            index.add(shape)
        return index

    def add(self, shape: Shape) -> None:
        self._priorities[shape.priority] += 1
        for key in selected_keys(shape):
            self._key_uses[key] += 1
            if key not in self._by_label:
                self._by_label[key] = self._group_by(key)
        for key, value in shape.labels.items():
            if key in self._by_label:
                self._by_label[key].setdefault(value, set()).add(shape.key)
        for term in shape.anti_affinity:
            if term.selector:
                self._holders.setdefault(term, set()).add(shape.key)
                self.anti_affinities.add(term.selector, term)

    def discard(self, shape: Shape) -> None:
        self._priorities[shape.priority] -= 1
        if not self._priorities[shape.priority]:
            del self._priorities[shape.priority]
        for key, value in shape.labels.items():
            if key in self._by_label:
                self._by_label[key][value].remove(shape.key)
                if not self._by_label[key][value]:
                    del self._by_label[key][value]
        for key in selected_keys(shape):
            self._key_uses[key] -= 1
            if not self._key_uses[key]:
                del self._key_uses[key], self._by_label[key]
        for term in set(shape.anti_affinity):
            if term.selector:
                self._holders[term].remove(shape.key)
                if not self._holders[term]:
                    del self._holders[term]
                    self.anti_affinities.discard(term.selector, term)

    def _group_by(self, key: str) -> dict[str, set[str]]:
        groups: dict[str, set[str]] = {}
        for shape in self._shapes.values():
            if key in shape.labels:
                groups.setdefault(shape.labels[key], set()).add(shape.key)
        return groups

"""The cluster as last seen: the latest fact of every object, and indexes over them.

Every mapping here is in the order of its facts' latest observation. A checkpoint stores the facts
in that order, so a view rebuilt from one iterates exactly as the original does. That does not hold
for the outer keys of an index: sort those before iterating.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, Generic, TypeVar, cast

from controller.model.event import Fact
from controller.model.facts.groups import Cluster, Group
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape

F = TypeVar("F", bound=Fact)


class Index(Generic[F]):
    """Facts grouped by one of their fields."""

    def __init__(self) -> None:
        self._groups: dict[str, dict[str, F]] = {}

    def __getitem__(self, value: str) -> Mapping[str, F]:
        return self._groups.get(value, {})

    def add(self, value: str, fact: F) -> None:
        self._groups.setdefault(value, {})[fact.key] = fact

    def discard(self, value: str, fact: F) -> None:
        group = self._groups[value]
        del group[fact.key]
        if not group:
            del self._groups[value]


class View:
    def __init__(self) -> None:
        self._facts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self.shapes = self.all(Shape)
        self.pods = self.all(Pod)
        self.nodes = self.all(Node)
        self.clusters = self.all(Cluster)
        self.groups = self.all(Group)
        self.sets = self.all(MachineSet)
        self.machines = self.all(Machine)

        self.pods_by_node = Index[Pod]()
        self.pods_by_shape = Index[Pod]()
        self.sets_by_group = Index[MachineSet]()
        self.machines_by_owner = Index[Machine]()
        self.unbound_at: dict[str, int] = {}
        """For each pod without a node, the sequence number of its latest observation."""

    def all(self, kind: type[F]) -> Mapping[str, F]:
        return self._facts[kind.__name__]

    def find(self, kind: str, key: str) -> Fact | None:
        return cast(Fact | None, self._facts.get(kind, {}).get(key))

    def facts(self) -> Iterator[Fact]:
        """In an order that `put` accepts: shapes before their pods."""
        yield from self.shapes.values()
        for kind in sorted(self._facts.keys() - {"Shape"}):
            yield from self._facts[kind].values()

    @property
    def unbound_pods(self) -> Mapping[str, Pod]:
        return self.pods_by_node[""]

    def put(self, fact: Fact, seq: int) -> None:
        facts = self._facts[type(fact).__name__]
        previous = facts.pop(fact.key, None)
        if previous is not None:
            self._unindex(previous)
        facts[fact.key] = fact
        self._index(fact, seq)

    def remove(self, kind: str, key: str) -> None:
        previous = self._facts.get(kind, {}).pop(key, None)
        if previous is not None:
            self._unindex(previous)

    def _index(self, fact: Fact, seq: int) -> None:
        match fact:
            case Pod():
                self.pods_by_node.add(fact.node, fact)
                self.pods_by_shape.add(fact.shape, fact)
                if not fact.node:
                    self.unbound_at[fact.key] = seq
            case MachineSet():
                self.sets_by_group.add(fact.group, fact)
            case Machine():
                self.machines_by_owner.add(fact.owner, fact)

    def _unindex(self, fact: Fact) -> None:
        match fact:
            case Pod():
                self.pods_by_node.discard(fact.node, fact)
                self.pods_by_shape.discard(fact.shape, fact)
                self.unbound_at.pop(fact.key, None)
            case MachineSet():
                self.sets_by_group.discard(fact.group, fact)
            case Machine():
                self.machines_by_owner.discard(fact.owner, fact)

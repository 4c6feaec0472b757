"""The cluster as last seen: the latest fact of every object, and indexes over them.

Every mapping here is in the order of its facts' latest observation. A checkpoint stores the facts
in that order, so a view rebuilt from one iterates exactly as the original does. That does not hold
for the outer keys of an index: sort those before iterating.

A pod's shape must be put before the pod, and removed only after the last pod that has it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Generic, TypeVar, cast

from controller.model.event import Fact
from controller.model.facts.devices import DeviceClass, DevicePool, ResourceClaim, ResourceSlice
from controller.model.facts.groups import Cluster, Group, Unreadable
from controller.model.facts.machines import Machine, MachineSet, Refusal
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import Amounts
from controller.model.facts.storage import Attachment, StorageCapacity, Volume
from controller.state.devices import by_resource, pool_of, with_devices
from controller.state.shape_index import ShapeIndex

F = TypeVar("F", bound=Fact)


NODE_FACTS = (Node, ResourceSlice, DeviceClass)
"""What `View.nodes` is made from."""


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


def _pool_key(found: ResourceSlice) -> str:
    return f"{found.driver}/{found.pool}"


class View:
    def __init__(self) -> None:
        self._facts: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        self._indexes: defaultdict[type[Fact], Index[Any]] = defaultdict(Index)
        self.revisions: defaultdict[type[Fact], int] = defaultdict(int)
        """How often the facts of each class have changed in this process."""
        self.shapes = self.all(Shape)
        self.pods = self.all(Pod)
        self._nodes: dict[str, Node] = {}
        self.nodes: Mapping[str, Node] = self._nodes
        """As the scheduler sees them, with their DRA devices. `all` and `find` give the facts."""
        self.clusters = self.all(Cluster)
        self.groups = self.all(Group)
        self.sets = self.all(MachineSet)
        self.machines = self.all(Machine)

        self.pods_by_node = Index[Pod]()
        self.pods_by_shape = Index[Pod]()
        self.sets_by_group = self.index(MachineSet)
        self.machines_by_owner = self.index(Machine)
        self.refusals_by_machine = self.index(Refusal)
        self.pods_by_claim = Index[Pod]()
        self.unreadable_by_node = self.index(Unreadable)
        self.attachments_by_node = self.index(Attachment)
        self.slices_by_node = self.index(ResourceSlice)
        self._slices_by_pool = Index[ResourceSlice]()
        self.claims_by_node = self.index(ResourceClaim)
        self.device_classes: dict[str, DeviceClass] = {}
        """By extended resource."""
        self.capacities_by_class = self.index(StorageCapacity)
        self.volumes_by_claim = self.index(Volume)
        """Under the empty key are the volumes that no claim has reserved."""
        self.shape_index = ShapeIndex(self.shapes)
        self._requested: dict[str, dict[str, int]] = {}
        self.terminating_pods: dict[str, Pod] = {}
        self.unbound_at: dict[str, int] = {}
        """For each pod without a node, the sequence number of its latest observation."""

    def all(self, kind: type[F]) -> Mapping[str, F]:
        return self._facts[kind.__name__]

    def index(self, kind: type[F]) -> Index[F]:
        """The facts of a class, grouped by the field that its `indexed_by` names."""
        if not kind.indexed_by:
            raise TypeError(f"{kind.__name__} has no index. Set its indexed_by.")
        return self._indexes[kind]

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

    def with_shapes(self, shapes: Iterable[Shape]) -> "View":
        """For simulating pods that do not exist. Only read it: it shares all else with this one."""
        unknown = {shape.key: shape for shape in shapes if shape.key not in self.shapes}
        if not unknown:
            return self
        view = copy(self)
        view.shapes = {**self.shapes, **unknown}
        view.shape_index = self.shape_index.extended(view.shapes, unknown.values())
        return view

    def is_new(self, fact: Group | Node) -> bool:
        """Whether this is another object than the one of its name, if any, that the view holds."""
        known = self._facts[type(fact).__name__].get(fact.key)
        return known is None or known.uid != fact.uid

    def group_of(self, machine: Machine) -> str:
        """The key of its group, or of its owner if that is no set that we know."""
        owner = self.sets.get(machine.owner)
        return owner.group if owner else machine.owner

    def machines_in(self, group: str) -> Iterator[Machine]:
        # A standalone MachineSet is both the group and its only set.
        for owner in dict.fromkeys((group, *self.sets_by_group[group])):
            yield from self.machines_by_owner[owner].values()

    def requested(self, node: str) -> Amounts:
        """The sum of the requests of the pods bound to a node, in no particular order."""
        return self._requested.get(node, {})

    def with_refusal(self, machine: Machine) -> Machine:
        """Adds what its provider has said only in an Event. That outlasts a later success."""
        if machine.node or machine.provider_id or not self.refusals_by_machine[machine.key]:
            return machine
        *_, latest = self.refusals_by_machine[machine.key].values()
        return replace(machine, refusal=latest.message)

    def device_pools(self, node: str) -> tuple[DevicePool, ...]:
        """Under the empty name are the devices that belong to no one node."""
        keys = sorted({_pool_key(each) for each in self.slices_by_node[node].values()})
        pools = (pool_of(self._slices_by_pool[key].values(), node) for key in keys)
        return tuple(filter(None, pools))

    def put(self, fact: Fact, seq: int) -> None:
        facts = self._facts[type(fact).__name__]
        previous = facts.pop(fact.key, None)
        if previous is not None:
            self._unindex(previous)
        facts[fact.key] = fact
        self.revisions[type(fact)] += 1
        self._index(fact, seq)
        self._refresh_nodes(fact, previous)

    def remove(self, kind: str, key: str) -> None:
        previous = self._facts.get(kind, {}).pop(key, None)
        if previous is not None:
            self.revisions[type(previous)] += 1
            self._unindex(previous)
            self._refresh_nodes(previous, None)

    def _refresh_nodes(self, fact: Fact, previous: Fact | None) -> None:
        if not isinstance(fact, NODE_FACTS):
            return
        nodes = self.all(Node)
        if isinstance(fact, Node):
            self._nodes.pop(fact.key, None)
            names = [fact.key]
        elif isinstance(fact, ResourceSlice):
            # It may complete or outdate a pool that has slices on other nodes too.
            slices = [fact, previous, *self._slices_by_pool[_pool_key(fact)].values()]
            names = [*{each.node for each in slices if isinstance(each, ResourceSlice)}]
        else:
            self.device_classes = by_resource(self.all(DeviceClass).values())
            names = list(nodes)
        for name in filter(nodes.__contains__, names):
            pools = self.device_pools(name) if self.slices_by_node[name] else ()
            self._nodes[name] = with_devices(nodes[name], pools, self.device_classes)

    def _index(self, fact: Fact, seq: int) -> None:
        if isinstance(fact, Pod):
            self._index_pod(fact, seq)
        elif isinstance(fact, Shape):
            self.shape_index.add(fact)
        elif fact.indexed_by:
            self._indexes[type(fact)].add(getattr(fact, fact.indexed_by), fact)
            if isinstance(fact, ResourceSlice):
                self._slices_by_pool.add(_pool_key(fact), fact)

    def _unindex(self, fact: Fact) -> None:
        if isinstance(fact, Pod):
            self._unindex_pod(fact)
        elif isinstance(fact, Shape):
            self.shape_index.discard(fact)
        elif fact.indexed_by:
            self._indexes[type(fact)].discard(getattr(fact, fact.indexed_by), fact)
            if isinstance(fact, ResourceSlice):
                self._slices_by_pool.discard(_pool_key(fact), fact)

    def _index_pod(self, pod: Pod, seq: int) -> None:
        self.pods_by_node.add(pod.node, pod)
        self.pods_by_shape.add(pod.shape, pod)
        if pod.deleting:
            self.terminating_pods[pod.key] = pod
        for claim in pod.claims:
            self.pods_by_claim.add(claim, pod)
        if not pod.node:
            self.unbound_at[pod.key] = seq
            return
        totals = self._requested.setdefault(pod.node, {})
        for resource, amount in self.shapes[pod.shape].requests.items():
            totals[resource] = totals.get(resource, 0) + amount

    def _unindex_pod(self, pod: Pod) -> None:
        self.pods_by_node.discard(pod.node, pod)
        self.pods_by_shape.discard(pod.shape, pod)
        self.terminating_pods.pop(pod.key, None)
        for claim in pod.claims:
            self.pods_by_claim.discard(claim, pod)
        if not pod.node:
            del self.unbound_at[pod.key]
        elif not self.pods_by_node[pod.node]:
            del self._requested[pod.node]
        else:
            totals = self._requested[pod.node]
            for resource, amount in self.shapes[pod.shape].requests.items():
                if left := totals.pop(resource, 0) - amount:
                    totals[resource] = left

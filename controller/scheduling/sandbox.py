"""A what-if over the view: add and remove nodes, move pods, ask what fits, and undo it all."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType

from controller.model.facts.devices import ResourceClaim
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import Amounts
from controller.model.profiles import Plugin
from controller.model.reason import Reason
from controller.scheduling.claims import Binding, Claims
from controller.scheduling.devices.allocations import Allocation, Allocations
from controller.scheduling.devices.usage import free_devices
from controller.scheduling.devices.wants import least_devices
from controller.scheduling.filters.resources import checked_requests
from controller.scheduling.layout import Layout
from controller.scheduling.node_info import ExpectedNode, NodeInfo
from controller.scheduling.prefilter import PreFilter, PreFilterState
from controller.scheduling.topology_counts import TopologyCounts, labels_of
from controller.state.view import View

_NO_LIMITS: Mapping[str, int] = MappingProxyType({})


class Sandbox:
    """The view must not change while a sandbox over it is in use.

    A pod that is on a node counts there like any other, so unplace it before asking where it fits.
    """

    def __init__(self, view: View) -> None:
        self.view = view
        self._layout = Layout(view)
        self.infos = self._layout.infos
        self._topology = TopologyCounts(self._layout)
        self._claims = Claims(self._layout)
        self.devices = Allocations(view)
        self._has_devices = bool(view.device_classes or view.all(ResourceClaim))
        self._prefilter = PreFilter(view, self._topology, self._claims, self.devices)
        self._undo: list[Callable[[], object]] = []

    def add_node(
        self,
        node: Node,
        daemon_pods: Sequence[Shape] = (),
        volume_limits: Mapping[str, int] = _NO_LIMITS,
    ) -> None:
        """A node that does not exist yet, with the DaemonSet and mirror pods that it will run."""
        info = self.infos[node.key]
        if info.source:
            raise ValueError(f"Node {node.key} is already in the sandbox. Use replace_node.")
        self._set_node(info, ExpectedNode(node, tuple(daemon_pods), volume_limits))

    def replace_node(self, node: Node, daemon_pods: Sequence[Shape] = ()) -> None:
        """Shows a starting node as it will be. It keeps its pods, and gains `daemon_pods`."""
        self._set_node(self._info(node.key), ExpectedNode(node, tuple(daemon_pods), _NO_LIMITS))

    def remove_node(self, name: str) -> None:
        """Its pods are left without a node."""
        info = self._info(name)
        for pod in list(info.pods.values()):
            self.unplace(pod)
        self._set_node(info, None)

    def place(self, pod: Pod, name: str) -> None:
        """Put a pod on a node, or move it there, without asking whether it fits."""
        info = self._info(name)
        self.unplace(pod)
        if pod.claims:
            for claim, volume in list(self._claims.match(self._claims.waiting(pod), info.node)):
                if claim.key not in self._claims.bindings:
                    self._rebind(claim.key, Binding(name, volume))
        if self._has_devices and self.uses_devices(pod):
            self._reallocate(self.devices.on_placing(pod, info))
        self._move(pod, "", name)

    def unplace(self, pod: Pod) -> None:
        source = self._layout.where(pod)
        if not source:
            return
        for key in pod.claims:
            if key in self._claims.bindings and not self._claims.other_users(pod, key):
                self._rebind(key, None)
        if self._has_devices and self.uses_devices(pod):
            self._reallocate([*self.devices.on_unplacing(pod)])
        self._move(pod, source, "")

    def fill(self, pods: Sequence[Pod], name: str) -> int:
        """Place the longest prefix of these interchangeable pods that fits; return its length."""
        info, names = self._info(name), (name,)
        if not pods or self.first_fit(pods[0], names) is None:
            return 0
        shape = self.view.shapes[pods[0].shape]
        has_claims = pods[0].claims or shape.disks or self.uses_devices(pods[0])
        interfere = has_claims or shape.host_ports or shape.pod_terms()
        room = self._prefilter.of(pods[0]).resources.room(info, at_most=len(pods))
        for count in range(room):
            if count and interfere and self.first_fit(pods[count], names) is None:
                return count
            self.place(pods[count], name)
        return room

    def mark(self) -> int:
        return len(self._undo)

    def rollback(self, mark: int) -> None:
        """Undo every change since `mark` was taken. Later marks become void."""
        while len(self._undo) > mark:
            self._undo.pop()()

    def pod_blocker(self, pod: Pod) -> Reason | None:
        """What keeps the pod from running whatever nodes there are."""
        shape = self.view.shapes[pod.shape]
        is_checked = shape.uses_dra and Plugin.DYNAMIC_RESOURCES not in shape.rules.disabled
        if is_checked and (reason := self.devices.wants(pod).blocker):
            return reason
        return self._claims.blocker(pod) if pod.claims else None

    def blocker(self, pod: Pod, name: str) -> Reason | None:
        """Why the pod cannot run on the node."""
        if reason := self.local_blocker(pod, name):
            return reason
        for check in self._prefilter.of(pod).relational:
            if reason := check.blocker(self.infos[name]):
                return reason
        return None

    def local_blocker(self, pod: Pod, name: str) -> Reason | None:
        """Like `blocker`, but without counting pods for spread, affinity and anti-affinity."""
        info = self._info(name)
        if reason := self.pod_blocker(pod):
            return reason
        state = self._prefilter.of(pod)
        for check in (state.admission, state.resources, *state.local):
            if reason := check.blocker(info):
                return reason
        return None

    def first_fit(self, pod: Pod, names: Iterable[str]) -> str | None:
        """Takes no more of `names` than it needs, and skips any that is not in the sandbox."""
        if self.pod_blocker(pod):
            return None
        state = self._prefilter.of(pod)
        checks = (state.admission, *state.local, *state.relational)
        for info in state.resources.with_room(self.infos, names):
            for check in checks:
                if not check.allows(info):
                    break
            else:
                return info.name
        return None

    def with_room(self, pod: Pod, names: Iterable[str]) -> list[str]:
        """Those of the nodes that have the resources for the pod."""
        if self.pod_blocker(pod):
            return []
        resources = self._prefilter.of(pod).resources
        return [info.name for info in resources.with_room(self.infos, names)]

    def with_cpu_for_any(self, pods: Iterable[Pod], names: Iterable[str]) -> list[str]:
        """Rules out most of a full cluster, without loading the nodes that nothing has touched."""
        requests = (checked_requests(self.view.shapes[pod.shape]) for pod in pods)
        least = min((each.get("cpu", 0) for each in requests), default=0)
        if not least:
            return [*names]
        nodes, requested = self.view.nodes, self.view.requested
        return [
            name
            for name in names
            if name in self.infos
            or name not in nodes
            or nodes[name].allocatable.get("cpu", 0) - requested(name).get("cpu", 0) >= least
        ]

    def prefilter(self, pod: Pod) -> PreFilterState:
        return self._prefilter.of(pod)

    def is_peer(self, pod: Pod, other: Pod) -> bool:
        """Whether the other is a neighbour of the kind that the pod's affinity requires."""
        terms, shape = self.view.shapes[pod.shape].affinity, self.view.shapes[other.shape]
        return self._topology.selects(terms, shape.namespace, labels_of(other, shape))

    def is_placed(self, pod: Pod) -> bool:
        return bool(self._layout.where(pod))

    def equivalence_key(self, pod: Pod) -> Hashable:
        """Equal for pods that are interchangeable. The keys have no meaningful order."""
        claims = self._claims.equivalence_key(pod) if pod.claims else ()
        if self.view.shapes[pod.shape].uses_dra:
            claims = claims, self.devices.equivalence_key(pod)
        return (pod.shape, pod.pinned, self._topology.visible_labels(pod), claims)

    def is_relational(self, pod: Pod) -> bool:
        """Whether placing other pods, or adding nodes, can make it fit where it did not."""
        shape = self.view.shapes[pod.shape]
        return bool(shape.spread or shape.affinity)

    def uses_devices(self, pod: Pod) -> bool:
        return self.devices.are_used_by(self.view.shapes[pod.shape])

    def needs(self, pod: Pod) -> Amounts:
        """For arithmetic with `free`. Its claims count as their classes' extended resources."""
        shape = self.view.shapes[pod.shape]
        requests = checked_requests(shape)
        if not shape.uses_dra:
            return requests
        return Counter(requests) + Counter(least_devices(self.view, self.devices.wants(pod)))

    def free(self, name: str) -> Amounts:
        """Negative where the node is overcommitted."""
        info = self._info(name)
        listed = info.node.allocatable
        free = {key: left for key, left in sorted(info.free.items()) if left or key in listed}
        return {**free, **free_devices(self.devices, info)} if info.node.pools else free

    def requested(self, name: str) -> Amounts:
        """By its pods, including the daemon pods of a new node."""
        info = self._info(name)
        listed = info.node.allocatable
        used = ((key, listed.get(key, 0) - left) for key, left in sorted(info.free.items()))
        return {key: amount for key, amount in used if amount}

    def pods_on(self, name: str) -> list[Pod]:
        """In the order of their keys, and without a new node's daemon pods."""
        pods = self._info(name).pods
        return [pods[key] for key in sorted(pods)]

    def _info(self, name: str) -> NodeInfo:
        info = self.infos[name]
        if not info.source:
            raise LookupError(f"Node {name} is not in the sandbox.")
        return info

    # No undo step may refer to the sandbox, or only the garbage collector could free it.
    def _move(self, pod: Pod, source: str, target: str) -> None:
        self._undo.append(partial(self._topology.move, pod, source))
        self._topology.move(pod, target)

    def _rebind(self, claim: str, binding: Binding | None) -> None:
        self._undo.append(partial(self._claims.bind, claim, self._claims.bindings.get(claim)))
        self._claims.bind(claim, binding)

    def _reallocate(self, changes: Iterable[tuple[str, Allocation | None]]) -> None:
        for key, allocation in changes:
            self._undo.append(partial(self.devices.put, key, self.devices.put(key, allocation)))

    def _set_node(self, info: NodeInfo, source: ExpectedNode | None) -> None:
        self._undo.append(partial(self._topology.set_node, info, info.source))
        self._topology.set_node(info, source)

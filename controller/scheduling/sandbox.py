"""A what-if over the view: add and remove nodes, move pods, ask what fits, and undo it all."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import partial
from types import MappingProxyType

from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape
from controller.model.facts.selectors import Amounts
from controller.model.reason import Reason
from controller.model.reasons.fit import DevicesNotModelled
from controller.scheduling.census import Census, labels_of
from controller.scheduling.checklist import Checklist, Checklists
from controller.scheduling.claims import Binding, Claims
from controller.scheduling.host import Host, Prospect
from controller.scheduling.layout import Layout
from controller.scheduling.node_rules import admits
from controller.state.view import View

__all__ = ["Sandbox", "admits", "labels_of"]

_NO_LIMITS: Mapping[str, int] = MappingProxyType({})


class Sandbox:
    """The view must not change while a sandbox over it is in use.

    A pod that is on a node counts there like any other, so unplace it before asking where it fits.
    """

    def __init__(self, view: View) -> None:
        self._view = view
        self._layout = Layout(view)
        self.hosts = self._layout.hosts
        self._census = Census(self._layout)
        self._claims = Claims(self._layout)
        self._checklists = Checklists(view, self._census, self._claims)
        self._undo: list[Callable[[], None]] = []

    def add_node(
        self,
        node: Node,
        residents: Sequence[Shape] = (),
        volume_limits: Mapping[str, int] = _NO_LIMITS,
    ) -> None:
        """A node that does not exist yet, with the DaemonSet and mirror pods that it will run."""
        host = self.hosts[node.key]
        if host.guise:
            raise ValueError(f"Node {node.key} is already in the sandbox. Use replace_node.")
        self._recast(host, Prospect(node, tuple(residents), volume_limits))

    def replace_node(
        self,
        node: Node,
        residents: Sequence[Shape] = (),
        volume_limits: Mapping[str, int] = _NO_LIMITS,
    ) -> None:
        """See a starting node as it will be. It keeps its pods; `residents` are those to come."""
        self._recast(self._host(node.key), Prospect(node, tuple(residents), volume_limits))

    def remove_node(self, name: str) -> None:
        """Its pods are left without a node."""
        host = self._host(name)
        for pod in list(host.pods.values()):
            self.unplace(pod)
        self._recast(host, None)

    def place(self, pod: Pod, name: str) -> None:
        """Put a pod on a node, or move it there, without asking whether it fits."""
        host = self._host(name)
        self.unplace(pod)
        if pod.claims:
            for claim, volume in list(self._claims.match(self._claims.waiting(pod), host.node)):
                if claim.key not in self._claims.bindings:
                    self._rebind(claim.key, Binding(name, volume))
        self._move(pod, "", name)

    def unplace(self, pod: Pod) -> None:
        source = self._layout.where(pod)
        if not source:
            return
        for key in pod.claims:
            if key in self._claims.bindings and not self._claims.other_users(pod, key):
                self._rebind(key, None)
        self._move(pod, source, "")

    def fill(self, pods: Sequence[Pod], name: str) -> int:
        """Place the longest prefix of these interchangeable pods that fits; return its length."""
        host, names = self._host(name), (name,)
        if not pods or self.first_fit(pods[0], names) is None:
            return 0
        shape = self._view.shapes[pods[0].shape]
        interfere = pods[0].claims or shape.host_ports or shape.disks or shape.pod_terms()
        room = self._checklists.of(pods[0]).resources.room(host, at_most=len(pods))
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

    def obstacle(self, pod: Pod) -> Reason | None:
        """What keeps the pod from running whatever nodes there are."""
        if self._view.shapes[pod.shape].uses_dra:
            return DevicesNotModelled()
        return self._claims.obstacle(pod) if pod.claims else None

    def misfit(self, pod: Pod, name: str) -> Reason | None:
        if reason := self.own_misfit(pod, name):
            return reason
        for check in self._checklists.of(pod).relational:
            if reason := check.misfit(self.hosts[name]):
                return reason
        return None

    def own_misfit(self, pod: Pod, name: str) -> Reason | None:
        """Like `misfit`, but without counting pods for spread, affinity and anti-affinity."""
        host = self._host(name)
        if reason := self.obstacle(pod):
            return reason
        checklist = self._checklists.of(pod)
        for check in (checklist.admission, checklist.resources, *checklist.local):
            if reason := check.misfit(host):
                return reason
        return None

    def first_fit(self, pod: Pod, names: Iterable[str]) -> str | None:
        """Takes no more of `names` than it needs, and skips any that is not in the sandbox."""
        if self.obstacle(pod):
            return None
        checklist = self._checklists.of(pod)
        checks = (checklist.admission, *checklist.local, *checklist.relational)
        for host in checklist.resources.roomy(self.hosts, names):
            for check in checks:
                if not check.allows(host):
                    break
            else:
                return host.name
        return None

    def with_room(self, pod: Pod, names: Iterable[str]) -> list[str]:
        """Those of the nodes that have the resources for the pod."""
        if self.obstacle(pod):
            return []
        return [host.name for host in self._checklists.of(pod).resources.roomy(self.hosts, names)]

    def checklist(self, pod: Pod) -> Checklist:
        return self._checklists.of(pod)

    def is_peer(self, pod: Pod, other: Pod) -> bool:
        """Whether the other is a neighbour of the kind that the pod's affinity requires."""
        terms, shape = self._view.shapes[pod.shape].affinity, self._view.shapes[other.shape]
        return self._census.selects(terms, shape.namespace, labels_of(other, shape))

    def is_placed(self, pod: Pod) -> bool:
        return bool(self._layout.where(pod))

    def likeness(self, pod: Pod) -> Hashable:
        """Equal for pods that are interchangeable. It has no meaningful order."""
        claims = self._claims.likeness(pod) if pod.claims else ()
        return (pod.shape, pod.pinned, self._census.visible_labels(pod), claims)

    def is_relational(self, pod: Pod) -> bool:
        """Whether placing other pods, or adding nodes, can make it fit where it did not."""
        shape = self._view.shapes[pod.shape]
        return bool(shape.spread or shape.affinity)

    def free(self, name: str) -> Amounts:
        """Negative where the node is overcommitted."""
        host = self._host(name)
        listed = host.node.allocatable
        return {key: left for key, left in sorted(host.free.items()) if left or key in listed}

    def requested(self, name: str) -> Amounts:
        """By its pods and residents."""
        host = self._host(name)
        listed = host.node.allocatable
        used = ((key, listed.get(key, 0) - left) for key, left in sorted(host.free.items()))
        return {key: amount for key, amount in used if amount}

    def pods_on(self, name: str) -> list[Pod]:
        """In the order of their keys, and without the residents."""
        pods = self._host(name).pods
        return [pods[key] for key in sorted(pods)]

    def _host(self, name: str) -> Host:
        host = self.hosts[name]
        if not host.guise:
            raise LookupError(f"Node {name} is not in the sandbox.")
        return host

    # No undo step may refer to the sandbox, or only the garbage collector could free it.
    def _move(self, pod: Pod, source: str, target: str) -> None:
        self._undo.append(partial(self._census.move, pod, source))
        self._census.move(pod, target)

    def _rebind(self, claim: str, binding: Binding | None) -> None:
        self._undo.append(partial(self._claims.bind, claim, self._claims.bindings.get(claim)))
        self._claims.bind(claim, binding)

    def _recast(self, host: Host, guise: Prospect | None) -> None:
        self._undo.append(partial(self._census.recast, host, host.guise))
        self._census.recast(host, guise)

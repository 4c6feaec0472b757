"""One node as a sandbox sees it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime

from controller.model.facts.nodes import Node
from controller.model.facts.pods import HostPort, Pod, Shape
from controller.model.facts.selectors import Amounts
from controller.model.facts.storage import CsiNode
from controller.state.view import View

_NO_NODE = Node("", uid="", created=datetime.min.replace(tzinfo=UTC))


@dataclass(frozen=True, slots=True)
class ExpectedNode:
    """A node as it is expected to be once it has started."""

    node: Node
    daemon_pods: tuple[Shape, ...]
    """The DaemonSet and static pods that it will run."""
    volume_limits: Mapping[str, int]


class NodeInfo:
    """A node with its pods. There is one for any name: pods can be bound to a missing node."""

    __slots__ = (
        "_own_pods",
        "_ports",
        "_view",
        "admitted",
        "free",
        "name",
        "node",
        "pods",
        "source",
    )

    def __init__(self, view: View, name: str) -> None:
        self._view = view
        self.name = name
        self.source: Node | ExpectedNode | None = view.nodes.get(name)
        """None if the sandbox has no such node."""
        self.node = self.source or _NO_NODE
        self.pods = view.pods_by_node[name]
        self._own_pods: dict[str, Pod] | None = None
        self._ports: list[HostPort] | None = None
        self.free = dict(self.node.allocatable)
        self._charge(view.requested(name), 1)
        self.admitted: dict[int, bool] = {}
        """Cached results of the Admission filter, which does not depend on the node's load."""

    @property
    def daemon_pods(self) -> tuple[Shape, ...]:
        return self.source.daemon_pods if isinstance(self.source, ExpectedNode) else ()

    def shapes(self) -> list[Shape]:
        known = self._view.shapes
        return [*self.daemon_pods, *[known[pod.shape] for pod in self.pods.values()]]

    def ports(self) -> list[HostPort]:
        if self._ports is None:
            self._ports = [port for shape in self.shapes() for port in shape.host_ports]
        return self._ports

    def volume_limits(self) -> Mapping[str, int]:
        published = self._view.all(CsiNode).get(self.name)
        limits = published.limits if published else {}
        if isinstance(self.source, ExpectedNode):
            return {**self.source.volume_limits, **limits}
        return limits

    def set_source(self, source: Node | ExpectedNode | None) -> None:
        self._count_node(-1)
        self.source = source
        self.node = source.node if isinstance(source, ExpectedNode) else source or _NO_NODE
        self.admitted, self._ports = {}, None
        self._count_node(1)

    def add(self, pod: Pod, shape: Shape) -> None:
        self._writable_pods()[pod.key] = pod
        self._charge(shape.requests, 1)

    def remove(self, pod: Pod, shape: Shape) -> None:
        del self._writable_pods()[pod.key]
        self._charge(shape.requests, -1)

    def _writable_pods(self) -> dict[str, Pod]:
        self._ports = None
        if self._own_pods is None:
            self.pods = self._own_pods = dict(self.pods)
        return self._own_pods

    def _count_node(self, sign: int) -> None:
        self._charge(self.node.allocatable, -sign)
        for shape in self.daemon_pods:
            self._charge(shape.requests, sign)

    def _charge(self, amounts: Amounts, sign: int) -> None:
        free = self.free
        for resource, amount in amounts.items():
            free[resource] = free.get(resource, 0) - sign * amount


class NodeInfos(dict[str, NodeInfo]):
    """Makes each entry on first use, so that a sandbox costs only what it touches."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __missing__(self, name: str) -> NodeInfo:
        info = self[name] = NodeInfo(self._view, name)
        return info

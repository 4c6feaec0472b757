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
class Prospect:
    """A node as it is expected to be once it has started."""

    node: Node
    residents: tuple[Shape, ...]
    volume_limits: Mapping[str, int]


class Host:
    """There is one for any name, since pods can be bound to a node that does not exist."""

    __slots__ = (
        "_own_pods",
        "_ports",
        "_view",
        "admitted",
        "free",
        "guise",
        "name",
        "node",
        "pods",
    )

    def __init__(self, view: View, name: str) -> None:
        self._view = view
        self.name = name
        self.guise: Node | Prospect | None = view.nodes.get(name)
        self.node = self.guise or _NO_NODE
        self.pods = view.pods_by_node[name]
        self._own_pods: dict[str, Pod] | None = None
        self._ports: list[HostPort] | None = None
        self.free = dict(self.node.allocatable)
        self._charge(view.requested(name), 1)
        self.admitted: dict[int, bool] = {}
        """Verdicts that depend on the node alone, and not on its load."""

    @property
    def residents(self) -> tuple[Shape, ...]:
        return self.guise.residents if isinstance(self.guise, Prospect) else ()

    def shapes(self) -> list[Shape]:
        known = self._view.shapes
        return [*self.residents, *[known[pod.shape] for pod in self.pods.values()]]

    def ports(self) -> list[HostPort]:
        if self._ports is None:
            self._ports = [port for shape in self.shapes() for port in shape.host_ports]
        return self._ports

    def volume_limits(self) -> Mapping[str, int]:
        published = self._view.all(CsiNode).get(self.name)
        limits = published.limits if published else {}
        if isinstance(self.guise, Prospect):
            return {**self.guise.volume_limits, **limits}
        return limits

    def become(self, guise: Node | Prospect | None) -> None:
        self._count_node(-1)
        self.guise = guise
        self.node = guise.node if isinstance(guise, Prospect) else guise or _NO_NODE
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
        for shape in self.residents:
            self._charge(shape.requests, sign)

    def _charge(self, amounts: Amounts, sign: int) -> None:
        free = self.free
        for resource, amount in amounts.items():
            free[resource] = free.get(resource, 0) - sign * amount


class Hosts(dict[str, Host]):
    """Makes each host on first use, so that a sandbox costs only what it touches."""

    def __init__(self, view: View) -> None:
        self._view = view

    def __missing__(self, name: str) -> Host:
        host = self[name] = Host(self._view, name)
        return host

"""Which nodes there are and where each pod is: the view, overlaid with a sandbox's changes."""

from collections.abc import Iterator

from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod
from controller.scheduling.host import Hosts
from controller.state.view import View


class Layout:
    def __init__(self, view: View) -> None:
        self.view = view
        self.hosts = Hosts(view)
        self._moved: dict[str, str] = {}
        self._moved_by_shape: dict[str, dict[str, Pod]] = {}

    def node(self, name: str) -> Node | None:
        host = self.hosts.get(name)
        if host is None:
            return self.view.nodes.get(name)
        return host.node if host.guise else None

    def nodes(self) -> Iterator[Node]:
        yield from (node for name, node in self.view.nodes.items() if name not in self.hosts)
        yield from (host.node for host in self.hosts.values() if host.guise)

    def where(self, pod: Pod) -> str:
        return self._moved.get(pod.key, pod.node)

    def placements(self, shape_key: str) -> Iterator[tuple[Pod, Node]]:
        """The pods of a shape that are on a node."""
        pods = self.view.pods_by_shape[shape_key]
        if moved := self._moved_by_shape.get(shape_key):
            pods = {**pods, **moved}
        for pod in pods.values():
            if node := self.node(self.where(pod)):
                yield pod, node

    def move(self, pod: Pod, target: str) -> None:
        """The empty name takes the pod off its node."""
        shape = self.view.shapes[pod.shape]
        if source := self.where(pod):
            self.hosts[source].remove(pod, shape)
        if target:
            self.hosts[target].add(pod, shape)
        self._moved[pod.key] = target
        self._moved_by_shape.setdefault(pod.shape, {})[pod.key] = pod

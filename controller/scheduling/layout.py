"""Which nodes there are and where each pod is: the view, overlaid with a sandbox's changes."""

from collections.abc import Collection, Iterable

from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod
from controller.scheduling.node_info import ExpectedNode, NodeInfo, NodeInfos
from controller.state.view import View


class Layout:
    def __init__(self, view: View) -> None:
        self.view = view
        self.infos = NodeInfos(view)
        self.nodes = dict(view.nodes)
        self._moved: dict[str, str] = {}
        self._moved_by_shape: dict[str, dict[str, Pod]] = {}

    def where(self, pod: Pod) -> str:
        return self._moved.get(pod.key, pod.node)

    def pods_of(self, shape_key: str) -> Collection[Pod]:
        pods = self.view.pods_by_shape[shape_key]
        moved = self._moved_by_shape.get(shape_key)
        return ({**pods, **moved} if moved else pods).values()

    def nodes_of(self, pods: Iterable[Pod]) -> list[Node]:
        """The node of each pod that is on one."""
        moved, nodes = self._moved, self.nodes
        return [nodes[name] for pod in pods if (name := moved.get(pod.key, pod.node)) in nodes]

    def set_node(self, info: NodeInfo, source: Node | ExpectedNode | None) -> None:
        info.set_source(source)
        if source:
            self.nodes[info.name] = info.node
        else:
            self.nodes.pop(info.name, None)

    def move(self, pod: Pod, target: str) -> None:
        """The empty name takes the pod off its node."""
        shape = self.view.shapes[pod.shape]
        if source := self.where(pod):
            self.infos[source].remove(pod, shape)
        if target:
            self.infos[target].add(pod, shape)
        self._moved[pod.key] = target
        self._moved_by_shape.setdefault(pod.shape, {})[pod.key] = pod

"""The picture of a group's next node.

In order of preference it comes from a good live node, from what was learned from such a node, from
what the group declares, and from a node that is cordoned or not ready. Nodes of an older revision
never describe a new one, unless a paused rollout makes it from their set.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

from controller.model.events.groups import NodeShape
from controller.model.facts.groups import InfraKind
from controller.model.facts.nodes import Node
from controller.model.facts.pods import DaemonSet, Shape
from controller.model.facts.selectors import Amounts
from controller.model.names import (
    HOST_NETWORK_IN_USER_NAMESPACE,
    HOSTNAME_LABEL,
    RESTARTS_ALL_CONTAINERS,
)
from controller.model.reason import Reason
from controller.model.reasons.templates import (
    FromDeclaration,
    FromFallbackNode,
    FromLiveNode,
    NoTemplate,
)
from controller.planning.snapshot import paused_rollout
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup
from controller.planning.templates.declared import declared_shape, undeclared
from controller.planning.templates.learned import learned_shape
from controller.planning.templates.sampled import fallback_sample, shape_of
from controller.scheduling.node_rules import admits
from controller.scheduling.sandbox import Sandbox
from controller.state.devices import with_devices

_EVERY_FEATURE = (RESTARTS_ALL_CONTAINERS, HOST_NETWORK_IN_USER_NAMESPACE)


@dataclass(frozen=True, slots=True)
class Template:
    source: Reason
    node: Node
    daemon_pods: tuple[Shape, ...]
    """The DaemonSet and static pods that every new node starts with."""
    volume_limits: Mapping[str, int]

    @property
    def free(self) -> Amounts:
        """The room on it, once its own pods run."""
        free = Counter(self.node.allocatable)
        for shape in self.daemon_pods:
            free.subtract(shape.requests)
        return free

    def named(self, name: str) -> Node:
        return replace(self.node, key=name, labels={**self.node.labels, HOSTNAME_LABEL: name})

    def add_to(self, sandbox: Sandbox, name: str) -> str:
        sandbox.add_node(self.named(name), self.daemon_pods, self.volume_limits)
        return name


def templates_of(snapshot: ClusterSnapshot) -> "Templates":
    return snapshot.memo(Templates)


class Templates:
    def __init__(self, snapshot: ClusterSnapshot) -> None:
        self._view = snapshot.view
        self._groups = snapshot.node_groups
        self._clock = snapshot.clock
        self._built: dict[str, Template | NoTemplate] = {}

    def of(self, group: NodeGroup) -> Template | NoTemplate:
        if group.key not in self._built:
            self._built[group.key] = self._build(group)
        return self._built[group.key]

    def twin_of(self, node: Node, group: NodeGroup) -> Template:
        """An empty node exactly like this one."""
        return self._template(FromLiveNode(node.key), shape_of(node, group, self._view), group)

    def _build(self, group: NodeGroup) -> Template | NoTemplate:
        if paused_rollout.grows_from_old_sets(group) and (node := paused_rollout.sample(group)):
            return self.twin_of(node, group)
        view, uses_nodes = self._view, group.settings.template_source == "auto"
        if uses_nodes and (learned := learned_shape(group, view, self._clock)):
            return self._template(*learned, group)
        if declared := declared_shape(group, view, self._groups):
            return self._template(FromDeclaration(), declared, group)
        if uses_nodes and (fallback := fallback_sample(group, view)):
            node, shape = fallback
            template = self._template(FromFallbackNode(node.key), shape, group)
            if node.cordoned and not group.settings.scale_from_unschedulable:
                return replace(template, node=replace(template.node, cordoned=True))
            return template
        kind = view.all(InfraKind).get(group.spec.infrastructure_kind)
        return NoTemplate(undeclared(group.spec, view), not uses_nodes, kind.error if kind else "")

    def _template(self, source: Reason, shape: NodeShape, group: NodeGroup) -> Template:
        node = Node(
            key=group.key,
            uid="",
            created=self._clock.now,
            labels={**shape.labels, HOSTNAME_LABEL: group.key},
            taints=shape.taints,
            capacity=shape.capacity or shape.allocatable,
            allocatable=shape.allocatable,
            features=_EVERY_FEATURE if shape.features is None else shape.features,
        )
        node = with_devices(node, shape.pools, self._view.device_classes)
        daemons = [
            _with_excess(daemon_set.shape, shape.daemon_excess.get(key))
            for key, daemon_set in sorted(self._view.all(DaemonSet).items())
            if (daemon_set.critical or group.settings.force_ds or key not in shape.absent_daemons)
            and admits(daemon_set.shape, node)
        ]
        volume_limits = {**group.spec.declaration.volume_limits, **shape.volume_limits}
        return Template(source, node, (*shape.static_pods, *daemons), volume_limits)


def _with_excess(shape: Shape, excess: Amounts | None) -> Shape:
    if not excess:
        return shape
    requests = dict(Counter(shape.requests) + Counter(excess))
    return replace(shape, key=f"{shape.key}+", requests=requests)

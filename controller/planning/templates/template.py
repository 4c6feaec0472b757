"""The picture of a group's next node.

In order of preference it comes from a good live node, from what such a node taught us, from what
the group declares, and from a node that is cordoned or not ready. Nodes of an older revision never
describe a new one, unless a paused rollout makes it from their set.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from controller.model.events.groups import NodeShape
from controller.model.facts.groups import Group, InfraKind, InfraTemplate
from controller.model.facts.nodes import Node
from controller.model.facts.pods import DaemonSet, Shape
from controller.model.facts.selectors import Amounts, Labels
from controller.model.names import ARCH_LABEL, HOSTNAME_LABEL, OS_LABEL, ZONE_LABEL
from controller.model.reason import Reason
from controller.model.reasons.templates import (
    DeclarationContradicted,
    FromDeclaration,
    FromFallbackNode,
    FromLearnedShape,
    FromLiveNode,
    NoTemplate,
)
from controller.planning.snapshot import paused_rollout, taints
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.node_group import NodeGroup, declared_capacity
from controller.planning.templates.declared import awaits_template
from controller.planning.templates.learned import newest_good_sample, shape_of
from controller.scheduling.sandbox import Sandbox, admits

DEFAULT_POD_LIMIT = 110
TOLERATED_SHORTFALL = 0.1
"""Kubelet and kernel reserve about this much, so a smaller gap is no mistake in a declaration."""


@dataclass(frozen=True, slots=True)
class Template:
    source: Reason
    node: Node
    daemon_pods: tuple[Shape, ...]
    """The DaemonSet and static pods that every new node starts with."""
    volume_limits: Mapping[str, int]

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

    def is_loading(self, group: Group) -> bool:
        return awaits_template(group, self._view)

    def contradiction(self, group: NodeGroup) -> DeclarationContradicted | None:
        """How the newest real node departs from what the group declares."""
        sample, declared = newest_good_sample(group), self._declared(group)
        if sample is None or sample.node is None or declared is None:
            return None
        real = shape_of(sample.node, group, self._view)
        found = [
            name
            for name, amount in declared.allocatable.items()
            if real.allocatable.get(name, 0) < amount * (1 - TOLERATED_SHORTFALL)
        ]
        found += [f"label {k}" for k, v in declared.labels.items() if real.labels.get(k) != v]
        found += [
            f"taint {key}" for key in sorted({t.key for t in {*real.taints} ^ {*declared.taints}})
        ]
        return DeclarationContradicted(sample.node.key, tuple(found)) if found else None

    def _build(self, group: NodeGroup) -> Template | NoTemplate:
        if paused_rollout.grows_from_old_sets(group) and (node := paused_rollout.sample(group)):
            return self.twin_of(node, group)
        uses_nodes = group.settings.template_source == "auto"
        if uses_nodes and (learned := self._from_learning(group)):
            return learned
        if declared := self._declared(group):
            return self._template(FromDeclaration(), declared, group)
        if uses_nodes and (fallback := self._from_fallback(group)):
            return fallback
        capacity = declared_capacity(group.spec, self._view)
        kind = self._infrastructure_kind(group.spec)
        missing = tuple(name for name in ("cpu", "memory") if not capacity.get(name))
        return NoTemplate(missing, not uses_nodes, kind.error if kind else "")

    def _from_learning(self, group: NodeGroup) -> Template | None:
        learned, lost = group.record.learned, group.record.sample_lost
        if learned is None:
            return None
        sample = newest_good_sample(group)
        if sample and sample.node and sample.node.created >= learned.node_created:
            return self._template(FromLiveNode(sample.node.key), learned.shape, group)
        if lost and self._clock.now - lost >= group.settings.node_info_cache_expire_time:
            return None
        shape = learned.shape
        if not shape.born_with_taints and learned.node not in self._view.nodes:
            declared = taints.lasting(group.spec.declaration.taints, group.settings)
            shape = replace(shape, taints=declared)
        return self._template(FromLearnedShape(learned.node), shape, group)

    def _from_fallback(self, group: NodeGroup) -> Template | None:
        samples = [
            member.node
            for member in group.members
            if member.node
            and member.node.allocatable
            and member.current
            and member.state is not MemberState.LEAVING
            and not (member.machine and member.machine.updating)
        ]
        if not samples:
            return None
        node = max(reversed(samples), key=lambda sample: (not sample.cordoned, sample.ready))
        shape = shape_of(node, group, self._view)
        # Devices that have not been advertised yet are not devices that the node lacks.
        declared = declared_capacity(group.spec, self._view)
        late = {k: v for k, v in declared.items() if "/" in k and not shape.allocatable.get(k)}
        shape = replace(
            shape, capacity={**shape.capacity, **late}, allocatable={**shape.allocatable, **late}
        )
        template = self._template(FromFallbackNode(node.key), shape, group)
        if node.cordoned and not group.settings.scale_from_unschedulable:
            return replace(template, node=replace(template.node, cordoned=True))
        return template

    def _declared(self, node_group: NodeGroup) -> NodeShape | None:
        group = node_group.spec
        capacity = {"pods": DEFAULT_POD_LIMIT, **declared_capacity(group, self._view)}
        if not capacity.get("cpu") or not capacity.get("memory"):
            return None
        reserved = group.declaration.reserved
        infrastructure = self._view.all(InfraTemplate).get(group.infrastructure)
        infrastructure = infrastructure or InfraTemplate(group.infrastructure)
        return NodeShape(
            labels={
                ARCH_LABEL: infrastructure.architecture or node_group.settings.default_arch,
                OS_LABEL: infrastructure.operating_system or "linux",
                **(group.declaration.zone_labels or self._zone_labels(node_group)),
                **group.declaration.labels,
            },
            taints=taints.lasting(group.declaration.taints, node_group.settings),
            capacity=capacity,
            allocatable={k: max(0, v - reserved.get(k, 0)) for k, v in capacity.items()},
            volume_limits=group.declaration.volume_limits,
            static_pods=(),
            absent_daemons=(),
            born_with_taints=False,
        )

    def _zone_labels(self, group: NodeGroup) -> Labels:
        """What a failure domain means in node labels, going by the nodes of other groups.

        The names need not be equal: Azure's domain `1` is the zone `westeurope-1`.
        """
        domain = group.spec.declaration.failure_domain
        if not domain:
            return {}
        examples = [
            (other.spec.declaration.failure_domain, other.record.learned.shape.labels)
            for other in self._groups
            if other.record.learned
            and other.spec.declaration.failure_domain
            and group.settings.template_source == "auto"
        ]
        for their_domain, labels in examples:
            if their_domain == domain:
                return {key: value for key, value in labels.items() if is_zone_label(key)}
        if not examples:
            return {ZONE_LABEL: domain}
        return {
            key: domain
            for key in filter(is_zone_label, examples[0][1])
            if all(labels.get(key) == their_domain for their_domain, labels in examples)
        }

    def _infrastructure_kind(self, group: Group) -> InfraKind | None:
        return self._view.all(InfraKind).get(group.infrastructure.rpartition("/")[0])

    def _template(self, source: Reason, shape: NodeShape, group: NodeGroup) -> Template:
        node = _blank_node(group.key, shape, self._clock.now)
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


def is_zone_label(key: str) -> bool:
    return key.rpartition("/")[2] in ("zone", "zone-id", "zoneid", "k8s-zone")


def _blank_node(name: str, shape: NodeShape, now: datetime) -> Node:
    return Node(
        key=name,
        uid="",
        created=now,
        labels={**shape.labels, HOSTNAME_LABEL: name},
        taints=shape.taints,
        capacity=shape.capacity or shape.allocatable,
        allocatable=shape.allocatable,
    )

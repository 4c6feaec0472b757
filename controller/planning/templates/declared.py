"""What a group's annotations and its infrastructure template say of its next node."""

from collections.abc import Sequence

from controller.model.events.groups import NodeShape
from controller.model.facts.groups import Group, InfraKind, InfraTemplate
from controller.model.facts.selectors import Labels
from controller.model.names import ARCH_LABEL, OS_LABEL, ZONE_LABEL
from controller.model.reasons.templates import DeclarationContradicted
from controller.planning.snapshot import taints
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup, declared_capacity
from controller.planning.templates.sampled import newest_good_sample, shape_of
from controller.state.view import View

DEFAULT_POD_LIMIT = 110
TOLERATED_SHORTFALL = 0.1
"""Kubelet and kernel reserve about this much, so a smaller gap is no mistake in a declaration."""


def awaits_template(group: Group, view: View) -> bool:
    """The group's infrastructure template may exist, but has not been listed yet."""
    kind = group.infrastructure_kind
    return bool(kind) and not group.excluded and kind not in view.all(InfraKind)


def undeclared(group: Group, view: View) -> tuple[str, ...]:
    """The resources that a declaration must have, and that the group's lacks."""
    capacity = declared_capacity(group, view)
    return tuple(name for name in ("cpu", "memory") if not capacity.get(name))


def declared_shape(
    node_group: NodeGroup, view: View, all_groups: Sequence[NodeGroup]
) -> NodeShape | None:
    """None unless both cpu and memory are declared."""
    group = node_group.spec
    if undeclared(group, view):
        return None
    capacity = {"pods": DEFAULT_POD_LIMIT, **declared_capacity(group, view)}
    reserved = group.declaration.reserved
    infrastructure = view.all(InfraTemplate).get(group.infrastructure)
    infrastructure = infrastructure or InfraTemplate(group.infrastructure)
    return NodeShape(
        labels={
            ARCH_LABEL: infrastructure.architecture or node_group.settings.default_arch,
            OS_LABEL: infrastructure.operating_system or "linux",
            **(group.declaration.zone_labels or _zone_labels(node_group, all_groups)),
            **group.declaration.labels,
        },
        taints=taints.lasting(group.declaration.taints, node_group.settings),
        capacity=capacity,
        allocatable={k: max(0, v - reserved.get(k, 0)) for k, v in capacity.items()},
        volume_limits=group.declaration.volume_limits,
        static_pods=(),
        absent_daemons=(),
        born_with_taints=False,
        pools=group.declaration.pools,
    )


def _zone_labels(group: NodeGroup, all_groups: Sequence[NodeGroup]) -> Labels:
    """What a failure domain means in node labels, going by the nodes of other groups.

    The names need not be equal: Azure's domain `1` is the zone `westeurope-1`.
    """
    domain = group.spec.declaration.failure_domain
    if not domain:
        return {}
    examples = [
        (other.spec.declaration.failure_domain, other.record.learned.shape.labels)
        for other in all_groups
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


def is_zone_label(key: str) -> bool:
    return key.rpartition("/")[2] in ("zone", "zone-id", "zoneid", "k8s-zone")


def contradiction(snapshot: ClusterSnapshot, group: NodeGroup) -> DeclarationContradicted | None:
    """How the newest real node departs from what the group declares."""
    sample = newest_good_sample(group)
    declared = declared_shape(group, snapshot.view, snapshot.node_groups)
    if sample is None or sample.node is None or declared is None:
        return None
    real = shape_of(sample.node, group, snapshot.view)
    found = [
        name
        for name, amount in declared.allocatable.items()
        if real.allocatable.get(name, 0) < amount * (1 - TOLERATED_SHORTFALL)
    ]
    found += [f"label {k}" for k, v in declared.labels.items() if real.labels.get(k) != v]
    on_one_side = {taint.key for taint in {*real.taints} ^ {*declared.taints}}
    found += [f"taint {key}" for key in sorted(on_one_side)]
    return DeclarationContradicted(sample.node.key, tuple(found)) if found else None

"""What real nodes have shown about a group's template, and when that no longer holds."""

from dataclasses import replace
from datetime import datetime

from controller.model.events.groups import ShapeLearned
from controller.model.facts.groups import Group, InfraTemplate
from controller.model.facts.nodes import Node
from controller.model.settings import Settings
from controller.state.growth import GroupRecord, Growth
from controller.state.view import View


def learned(record: GroupRecord, event: ShapeLearned) -> None:
    known = record.learned
    if known and known.node == event.node and known.shape.born_with_taints:
        lifted = {taint.key for taint in {*known.shape.taints} - {*event.shape.taints}}
        record.boot_taints = tuple(sorted(lifted.union(record.boot_taints)))
    record.learned, record.sample_lost, record.enriched, record.edited = event, None, [], None


def group_changed(record: GroupRecord, view: View, group: Group) -> None:
    previous = view.groups[group.key]
    if (previous.revision, previous.declaration) != (group.revision, group.declaration):
        _edited(record, view, group)
        record.forget_template()


def infrastructure_changed(growth: Growth, view: View, template: InfraTemplate) -> None:
    before = view.all(InfraTemplate).get(template.key)
    # A log that has yet to learn the instance type learns nothing new about the nodes with it.
    before = before and replace(before, instance_type=template.instance_type, spot=template.spot)
    for group in view.groups.values():
        if before and before != template and group.infrastructure == template.key:
            _edited(growth.of(group.key), view, group)
            if replace(before, revision=template.revision) != template:
                growth.of(group.key).forget_template()


def _edited(record: GroupRecord, view: View, group: Group) -> None:
    """A pool has no sets that tell old nodes from new. The time is by the cluster's clock."""
    sampled = record.learned.node_created if record.learned else record.edited
    if group.kind == "MachinePool" and sampled:
        record.edited = max([sampled, *(node.created for node in view.nodes.values())])


def node_changed(growth: Growth, view: View, node: Node) -> None:
    known = view.nodes.get(node.key)
    if known is None or not _has_gained(known, node):
        return
    for key, record in growth.groups.items():
        is_news = record.sample_lost and node.key not in record.enriched
        if is_news and any(machine.node == node.key for machine in view.machines_in(key)):
            record.enriched.append(node.key)


def _has_gained(before: Node, after: Node) -> bool:
    offered = (name for name, amount in after.allocatable.items() if amount)
    return not (
        all(map(before.allocatable.get, offered)) and after.labels.keys() <= before.labels.keys()
    )


def node_gone(growth: Growth, view: View, name: str, time: datetime, settings: Settings) -> None:
    birth = growth.appeared.get(name)
    is_young = birth and time - birth < settings.max_node_startup_time
    for record in growth.groups.values():
        if name in record.enriched:
            record.enriched.remove(name)
        if record.learned and record.learned.node == name:
            record.sample_lost = time
            if is_young and any(m.node == name and not m.deleting for m in view.machines.values()):
                # It was lost, not removed, while it may have been about to shed its taints.
                shape = replace(record.learned.shape, born_with_taints=False)
                record.learned = replace(record.learned, shape=shape)

"""The recorded groups and nodes in the simulated cluster."""

import asyncio
from collections import defaultdict
from dataclasses import replace
from datetime import datetime, timedelta

from controller.kube.api import Json
from controller.kube.resources import NODES
from controller.model.facts.groups import Group
from controller.model.facts.nodes import Node
from controller.model.names import DO_NOT_DISRUPT, FIELD_MANAGER, HOSTNAME_LABEL
from controller.observing.annotations.table import ANNOTATIONS
from controller.observing.management.groups import TOPOLOGY_LABELS
from controller.simulation.cluster import InMemoryCluster
from controller.simulation.documents import merge, nest, timestamp
from controller.simulation.group_design import GroupDesign
from controller.simulation.kubelet import node_document
from controller.simulation.rerun.applier import Applier
from controller.simulation.rerun.designs import (
    NodeSpecs,
    annotations_of,
    instance_fields,
    template_status,
)
from controller.simulation.rerun.recording import Recording

OLDEST_NODE = timedelta(days=1)
"""Older nodes are all built at this age, in one batch."""
_BRIEF_SECONDS = 1


class SimulatedGroups:
    def __init__(self, world: InMemoryCluster, applier: Applier, recording: Recording) -> None:
        self._world = world
        self._applier = applier
        self._recording = recording
        self._node_specs = NodeSpecs(recording)
        self._facts: dict[str, Group] = {}
        self._designs: dict[str, GroupDesign] = {}
        self.keys: dict[str, str] = {}
        """The recorded key for each simulated group's name."""

    def recorded_key(self, simulated_key: str) -> str:
        return self.keys.get(simulated_key.rpartition("/")[2], simulated_key)

    async def build(self, groups: list[Group]) -> dict[str, str]:
        """Makes the first nodes at their recorded ages, and returns their new names."""
        for group in groups:
            await self._write(replace(group, pause=None, rollout_after=None), replicas=0)
        new_names: dict[str, str] = {}
        for time, batch in sorted(self._first_nodes().items()):
            self._world.clock.jump(max(time - self._world.clock.now(), timedelta(0)))
            for nodes in await asyncio.gather(*(self._add(*each) for each in batch.items())):
                new_names |= nodes
        return new_names

    async def update(self, group: Group, *, follow_other_writers: bool) -> None:
        """Replicas follow the log where they are not the controller's to decide."""
        before = self._facts.get(group.key)
        is_set_by_others = group.excluded or (
            follow_other_writers and group.replicas_manager != FIELD_MANAGER
        )
        is_resized = before is None or (before.replicas != group.replicas and is_set_by_others)
        await self._write(group, replicas=group.replicas if is_resized else None)

    async def finish_building(self, group: Group) -> None:
        """Gives a group its recorded pause and replicas, which may count Machines still booting."""
        await self._write(group, replicas=group.replicas)

    async def remove(self, key: str) -> None:
        if self._facts.pop(key, None):
            design = self._designs[key]
            await self._applier.remove(design.resource, f"{design.namespace}/{design.name}")

    async def add_ungrouped(self, node: Node) -> None:
        """A node that is in no group."""
        document = node_document(node.key, self._node_specs.of_node(node), self._world.clock)
        await self._applier.put(NODES, node.key, merge(document, _individual_fields(node)))

    async def _write(self, group: Group, replicas: int | None) -> None:
        before, previous = self._facts.get(group.key), self._designs.get(group.key)
        is_new_template = before is None or before.revision != group.revision
        design = self._design(group, (previous.revision if previous else 0) + is_new_template)
        self._facts[group.key], self._designs[group.key] = group, design
        self._world.groups[design.name] = design
        await self._write_template(group, design)
        document = design.group()
        kind, _, entry = group.topology_entry.partition("/")
        if kind in TOPOLOGY_LABELS:
            document["metadata"]["labels"][TOPOLOGY_LABELS[kind]] = entry
        if group.kind == "MachineDeployment":
            after = timestamp(group.rollout_after) if group.rollout_after else None
            own = {"paused": group.rollout_paused or None, "rollout": {"after": after}}
            document = merge(document, {"spec": own})
        key = f"{design.namespace}/{design.name}"
        await self._applier.put(design.resource, key, document, at_first=nest("spec.replicas", 0))
        if replicas is not None:
            await self._world.scale_group(design.name, replicas)

    async def _write_template(self, group: Group, design: GroupDesign) -> None:
        document = design.infrastructure(self._node_specs.of_group(group))
        key = f"{design.namespace}/{design.infra_name}"
        if template := self._node_specs.template(group):
            outer = document["spec"]["template"]
            outer.get("spec", outer).update(instance_fields(template))
        await self._applier.put(design.infra_resource, key, document)
        if template:
            status = template_status(template)
            await self._world.patch(design.infra_resource, design.infra_name, status=status)

    def _design(self, group: Group, revision: int) -> GroupDesign:
        name = group.key.rpartition("/")[2]
        if self.keys.setdefault(name, group.key) != group.key:
            name = f"{name}-{group.kind.lower()}"
            self.keys[name] = group.key
        machines, declaration = self._recording.lives.machines, self._node_specs.declaration(group)
        return GroupDesign(
            name=name,
            cluster=self._world.cluster,
            namespace=self._world.namespace,
            kind=group.kind,
            revision=revision,
            boot_seconds=_BRIEF_SECONDS,
            shutdown_seconds=_BRIEF_SECONDS,
            minimum=None,
            maximum=None,
            declares="nothing",
            annotations=annotations_of(replace(group, declaration=declaration)),
            zone=group.declaration.failure_domain,
            strategy="OnDelete" if group.on_delete else "RollingUpdate",
            max_surge=group.max_surge,
            max_unavailable=group.max_unavailable,
            pool_has_machines=not group.provider_ids
            or any(life.machine.owner == group.key for life in machines),
        )

    def _first_nodes(self) -> dict[datetime, dict[str, list[Node]]]:
        """By the minute of their creation and by group, without those that were being deleted."""
        lives, start = self._recording.lives, self._recording.start
        leaving = {life.node for life in lives.machines if life.deleted == start}
        batches = defaultdict[datetime, dict[str, list[Node]]](dict)
        for life in lives.nodes:
            node, group = self._recording.first_nodes.get(life.node.key), lives.group_of_node(life)
            if node and life.born == start and life not in leaving:
                time = min(max(node.created, start - OLDEST_NODE), start - timedelta(minutes=1))
                batch = batches[time.replace(second=0, microsecond=0)]
                batch.setdefault(group if group in self._designs else "", []).append(node)
        return batches

    async def _add(self, group: str, nodes: list[Node]) -> dict[str, str]:
        if not group:
            for node in nodes:
                await self.add_ungrouped(node)
            return {node.key: node.key for node in nodes}
        world, name = self._world, self._designs[group].name
        older = set(await world.node_names(name))
        await world.scale_group(name, len(older) + len(nodes))
        await world.until_nodes(name, len(older) + len(nodes))
        new_names = dict(zip(sorted(set(await world.node_names(name)) - older), nodes, strict=True))
        for new_name, node in new_names.items():
            await world.patch(NODES, new_name, **self._as_recorded(node))
        return {node.key: new_name for new_name, node in new_names.items()}

    def _as_recorded(self, node: Node) -> Json:
        own = self._node_specs.of_node(node)
        recorded = {
            "metadata": {"labels": own["labels"]},
            "spec": {"taints": own["taints"] or None},
            "status": {"capacity": own["capacity"], "allocatable": own["allocatable"]},
        }
        return merge(recorded, _individual_fields(node))


def _individual_fields(node: Node) -> Json:
    disabled = {ANNOTATIONS["scale_down_disabled"].key: "true"} if node.scale_down_disabled else {}
    protected = {DO_NOT_DISRUPT: "true"} if node.do_not_disrupt else {}
    hostname = {HOSTNAME_LABEL: node.labels.get(HOSTNAME_LABEL, node.key)}
    return {
        "metadata": {"labels": hostname, "annotations": disabled | protected},
        "spec": {"unschedulable": (node.cordoned and not node.our_traces) or None},
    }

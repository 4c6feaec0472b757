"""A recorded group as a design: what it declares, and what its nodes really were."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import fields, replace
from datetime import timedelta

from controller.kube.api import Json
from controller.model.durations import format_duration
from controller.model.facts.devices import DevicePool
from controller.model.facts.groups import Cluster, Declaration, Group, GroupOptions, InfraTemplate
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Shape
from controller.model.facts.selectors import Amounts, Labels, Taint
from controller.model.names import (
    ARCH_LABEL,
    GPU_RESOURCES,
    HOSTNAME_LABEL,
    OS_LABEL,
    OUR_PAUSE,
    ZONE_LABEL,
)
from controller.observing.annotations.table import ANNOTATIONS, Category
from controller.planning.snapshot.taints import lasting
from controller.planning.templates.declared import DEFAULT_POD_LIMIT
from controller.simulation.documents import merge
from controller.simulation.rerun.manifests import quantities, taint_document
from controller.simulation.rerun.recording import Recording, Revision
from controller.state.devices import as_resources


def annotations_of(group: Group) -> dict[str, str]:
    values = _declared(group.declaration) | _options(group.options) | {"price": group.price}
    if group.excluded is None:
        values |= {"minimum": group.minimum, "maximum": group.maximum}
    if headroom := group.headroom:
        values["headroom"] = f"{headroom.amount}{'%' if headroom.is_percentage else ''}"
    values["schedule"] = "; ".join(map(str, group.schedule))
    values["max_booting"] = group.max_booting or None
    if group.honours_marks:
        values["honours_marks"] = "true"
    if group.unread_protection:
        # Any mistake in a scale-down option keeps the group's nodes, as the recorded one did.
        values["scale_down_utilization_threshold"] = "unreadable"
    if group.pause not in (None, OUR_PAUSE):
        values["paused"] = "true"
    known = {name: value for name, value in values.items() if value not in (None, "")}
    return {ANNOTATIONS[name].key: str(value) for name, value in known.items()}


def cluster_document(cluster: Cluster) -> Json:
    """The log says which entries of the topology set replicas, and not to what."""
    workers: Json = {"machineDeployments": [], "machinePools": []}
    for kind, _, name in (entry.partition("/") for entry in cluster.fixed_replicas):
        entries = workers["machinePools" if kind == "MachinePool" else "machineDeployments"]
        entries.append({"name": name, "replicas": 0})
    spec = {"paused": cluster.paused, "topology": {"workers": workers}}
    return {"metadata": {"labels": dict(cluster.labels)}, "spec": spec}


def template_status(template: InfraTemplate) -> Json:
    platform = {"architecture": template.architecture, "operatingSystem": template.operating_system}
    return {"capacity": quantities(template.capacity), "nodeInfo": platform}


def instance_fields(template: InfraTemplate) -> Json:
    """As AWS spells them."""
    market = "Spot" if template.spot else "OnDemand"
    return {"instanceType": template.instance_type, "marketType": market}


def _declared(declaration: Declaration) -> dict[str, object]:
    values: dict[str, object] = {
        "labels": _pairs(declaration.labels.items()),
        "taints": ",".join(map(str, declaration.taints)),
        "reserved": _pairs(quantities(declaration.reserved).items()),
        "zone_labels": _pairs(declaration.zone_labels.items()),
    }
    for name, text in quantities(declaration.capacity).items():
        is_basic = name in ANNOTATIONS and ANNOTATIONS[name].category is Category.CAPACITY
        values |= {name: text} if is_basic else {"gpu_type": name, "gpu_count": text}
    return values


def _options(options: GroupOptions) -> dict[str, object]:
    values = {field.name: getattr(options, field.name) for field in fields(options)}
    return {
        name: format_duration(value) if isinstance(value, timedelta) else str(value).lower()
        for name, value in values.items()
        if value is not None
    }


def _pairs(items: Iterable[tuple[str, str]]) -> str:
    return ",".join(f"{key}={value}" for key, value in items)


class NodeSpecs:
    """What the kubelet of a group's new node registers."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._samples: dict[Revision, Node] = {}
        self._any_sample: dict[str, Node] = {}
        lives = recording.lives
        for life in lives.nodes:
            if life.readiness and (group := lives.group_of_node(life)):
                self._any_sample[group] = life.node
                if owner := lives.sets.get(life.owner):
                    self._samples[group, owner.revision] = life.node

    def was_seen(self, group: str) -> bool:
        return group in self._any_sample or any(key == group for key, _ in self._recording.learned)

    def declaration(self, group: Group) -> Declaration:
        declared = group.declaration
        return replace(declared, capacity={**declared.capacity, **self._gpus(declared.pools)})

    def template(self, group: Group) -> InfraTemplate | None:
        template = self._recording.templates.get(group.infrastructure)
        if template and group.declaration.pools:
            others = {name: n for name, n in template.capacity.items() if name not in GPU_RESOURCES}
            return replace(template, capacity=others)
        return template

    def of_group(self, group: Group) -> Json:
        learned = self._recording.learned.get((group.key, group.revision))
        gpus = quantities(self._gpus(learned.pools if learned else group.declaration.pools))
        return merge({"capacity": gpus, "allocatable": gpus}, self._without_devices(group))

    def _gpus(self, pools: Collection[DevicePool]) -> Amounts:
        """The simulator has no DRA, so a device plug-in offers them. They are most of the price."""
        offered = as_resources(pools, self._recording.device_classes)
        return {name: count for name, count in offered.items() if name in GPU_RESOURCES}

    def _without_devices(self, group: Group) -> Json:
        revision = group.key, group.revision
        if shape := self._recording.learned.get(revision):
            allocatable = _without(shape.allocatable, shape.static_pods)
            return _kubelet(shape.labels, shape.taints, shape.capacity, allocatable)
        if sample := self._samples.get(revision) or self._any_sample.get(group.key):
            return self.of_node(sample)
        return self._as_declared(group)

    def of_node(self, node: Node) -> Json:
        allocatable = _without(node.allocatable, self._recording.static_pods.get(node.key, ()))
        taints = lasting(node.taints, self._recording.settings)
        return _kubelet(node.labels, taints, node.capacity, allocatable)

    def _as_declared(self, group: Group) -> Json:
        declared = group.declaration
        template = self.template(group) or InfraTemplate("")
        capacity = {"pods": DEFAULT_POD_LIMIT, **template.capacity, **declared.capacity}
        zone = {ZONE_LABEL: declared.failure_domain} if declared.failure_domain else {}
        labels = {
            ARCH_LABEL: template.architecture or self._recording.settings.default_arch,
            OS_LABEL: template.operating_system or "linux",
            **(declared.zone_labels or zone),
            **declared.labels,
        }
        allocatable = {k: max(n - declared.reserved.get(k, 0), 0) for k, n in capacity.items()}
        return _kubelet(labels, declared.taints, capacity, allocatable)


def _without(allocatable: Amounts, static_pods: Iterable[Shape]) -> Amounts:
    taken = sum((Counter(pod.requests) for pod in static_pods), Counter[str]())
    return {name: max(amount - taken[name], 0) for name, amount in allocatable.items()}


def _kubelet(
    labels: Labels, taints: Iterable[Taint], capacity: Amounts, allocatable: Amounts
) -> Json:
    return {
        "labels": {key: value for key, value in labels.items() if key != HOSTNAME_LABEL},
        "taints": [*map(taint_document, taints)],
        "capacity": quantities(capacity),
        "allocatable": quantities(allocatable),
    }

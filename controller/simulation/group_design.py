"""A node group in a few words, and the objects that make it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from controller.kube.api import Json, Resource
from controller.simulation import kinds, names
from controller.simulation.documents import merge
from controller.simulation.provider import BootFault

_RESOURCES = {
    resource.kind: resource
    for resource in (kinds.MACHINE_DEPLOYMENTS, kinds.MACHINE_SETS, kinds.MACHINE_POOLS)
}


@dataclass(frozen=True, slots=True, kw_only=True)
class NodeDesign:
    """What a node turns out to be. Taints are written `key=value:Effect`."""

    node_cpu: str = "4"
    node_memory: str = "16Gi"
    node_pods: int = 110
    architecture: str = "amd64"
    zone: str = ""
    """Both the failure domain and the zone label."""
    labels: Mapping[str, str] = field(default_factory=dict)
    taints: Sequence[str] = ()
    resources: Mapping[str, str] = field(default_factory=dict)
    allocatable: Mapping[str, str] = field(default_factory=dict)
    """Where it is less than the capacity."""
    undeclared_labels: Mapping[str, str] = field(default_factory=dict)
    gpus: int = 0
    gpu_type: str = "nvidia.com/gpu"
    gpu_driver: str = ""
    """The DRA driver that publishes the GPUs. Without one, a device plug-in does."""
    gpu_delay_seconds: float = 0
    not_ready_seconds: float = 0
    boot_taints: Sequence[str] = ()
    boot_taint_seconds: float = 40
    volume_limits: Mapping[str, int] = field(default_factory=dict)

    def capacity(self) -> dict[str, str]:
        gpus = {self.gpu_type: str(self.gpus)} if self.gpus else {}
        return {"cpu": self.node_cpu, "memory": self.node_memory, **self.resources, **gpus}

    def for_kubelet(self) -> Json:
        capacity = self.capacity() | {"pods": str(self.node_pods)}
        by_driver = self.gpus and self.gpu_driver
        devices = {self.gpu_driver: int(capacity.pop(self.gpu_type))} if by_driver else {}
        is_late = self.gpus and self.gpu_delay_seconds and not by_driver
        late = {self.gpu_type: capacity.pop(self.gpu_type)} if is_late else {}
        platform = {"kubernetes.io/arch": self.architecture, "kubernetes.io/os": "linux"}
        zone = {"topology.kubernetes.io/zone": self.zone} if self.zone else {}
        return {
            "capacity": capacity,
            "allocatable": {**capacity, **self.allocatable},
            "labels": {**platform, **zone, **self.labels, **self.undeclared_labels},
            "taints": [parse_taint(taint) for taint in self.taints],
            "notReadySeconds": self.not_ready_seconds,
            "bootTaints": [parse_taint(taint) for taint in self.boot_taints],
            "bootTaintSeconds": self.boot_taint_seconds,
            "lateResources": late,
            "devices": devices,
            "lateResourceSeconds": self.gpu_delay_seconds,
            "volumeLimits": dict(self.volume_limits),
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupDesign(NodeDesign):
    name: str
    cluster: str
    namespace: str
    boot_seconds: float
    shutdown_seconds: float
    revision: int = 1
    kind: str = "MachineDeployment"
    minimum: int | None = 0
    maximum: int | None = 10
    """None leaves the annotation out, so that nobody autoscales the group."""
    declares: Literal["template", "annotations", "nothing"] = "template"
    """Where the capacity of a new node is published. Labels and taints go into annotations."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    machine_labels: Mapping[str, str] = field(default_factory=dict)
    machine_annotations: Mapping[str, str] = field(default_factory=dict)
    machine_taints: Sequence[str] = ()
    strategy: Literal["RollingUpdate", "OnDelete"] = "RollingUpdate"
    max_surge: int | str = 1
    max_unavailable: int | str = 0
    in_place_seconds: float | None = None
    """Rollouts update Machines in place, and each takes this long; `math.inf` hangs."""
    deletion_order: Literal["Random", "Newest", "Oldest"] | None = None
    drain_timeout_seconds: int | None = None
    provider: str = "simulated"
    """Noted in each instance's spec, for a subclass of `Provider` that imitates real ones."""
    fault: BootFault | None = None
    fault_message: str | None = None
    pool_has_machines: bool = True
    pool_honours_marks: bool = True
    pool_poll_seconds: float = 0
    """How often the provider looks at the cloud's instances."""
    pool_capacity: int | None = None
    """The most instances that the cloud can supply. It keeps trying for the others, in silence."""

    @property
    def resource(self) -> Resource:
        return _RESOURCES[self.kind]

    @property
    def infra_resource(self) -> Resource:
        if self.kind == "MachinePool":
            return kinds.INFRA_POOLS
        return kinds.GCP_TEMPLATES if self.provider == "gcp" else kinds.INFRA_TEMPLATES

    @property
    def infra_name(self) -> str:
        return f"{self.name}-{self.revision}"

    def infrastructure(self, node: Json | None = None) -> Json:
        """The template or pool. `node` is what its kubelets register, if not `for_kubelet()`."""
        instance = {
            "bootSeconds": self.boot_seconds,
            "shutdownSeconds": self.shutdown_seconds,
            "provider": self.provider,
            "fault": self.fault,
            "faultMessage": self.fault_message,
            "node": (node or self.for_kubelet()) | {"annotations": {names.GROUP: self.name}},
        }
        spec: Json = {"template": {"spec": instance}}
        if self.kind == "MachinePool":
            pool = {"hasMachines": self.pool_has_machines, "honoursMarks": self.pool_honours_marks}
            spec = {"template": instance, "pollSeconds": self.pool_poll_seconds, **pool}
            if self.pool_capacity is not None:
                spec["capacity"] = self.pool_capacity
        return {"metadata": self._metadata(self.infra_name), "spec": spec}

    def published(self) -> Json:
        """The status of the infrastructure template."""
        platform = {"architecture": self.architecture, "operatingSystem": "linux"}
        return {"capacity": self.capacity(), "nodeInfo": platform}

    def group(self) -> Json:
        """Everything but the replicas."""
        identity = {names.CLUSTER_NAME: self.cluster, names.GROUP: self.name}
        spec = {
            "clusterName": self.cluster,
            "template": {
                "metadata": {
                    "labels": {**identity, **self.machine_labels},
                    "annotations": dict(self.machine_annotations) or None,
                },
                "spec": self._machine(),
            },
        }
        rest: Json = {
            "selector": {"matchLabels": identity},
            "deletion": self.deletion_order and {"order": self.deletion_order},
        }
        if self.kind == "MachinePool":
            rest = {"failureDomains": [self.zone] if self.zone else None}
        elif self.kind == "MachineDeployment":
            limits = {"maxSurge": self.max_surge, "maxUnavailable": self.max_unavailable}
            rolling = limits if self.strategy == "RollingUpdate" else None
            rest["rollout"] = {"strategy": {"type": self.strategy, "rollingUpdate": rolling}}
        metadata = self._metadata(self.name) | {"annotations": self._annotations()}
        return {"metadata": metadata, "spec": spec | rest}

    def _metadata(self, name: str) -> Json:
        labels = {names.CLUSTER_NAME: self.cluster}
        return {"name": name, "namespace": self.namespace, "labels": labels}

    def _machine(self) -> Json:
        taints = [parse_taint(taint) | {"propagation": "Always"} for taint in self.machine_taints]
        timeout = self.drain_timeout_seconds
        return {
            "clusterName": self.cluster,
            "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": reference_to(self.infra_resource, self.infra_name),
            "failureDomain": self.zone if self.zone and self.kind != "MachinePool" else None,
            "taints": taints or None,
            "deletion": {"nodeDrainTimeoutSeconds": timeout} if timeout else None,
        }

    def _annotations(self) -> Json:
        declared: Json = {}
        if self.declares != "nothing":
            declared["labels"] = ",".join(f"{k}={v}" for k, v in self.labels.items()) or None
            declared["taints"] = ",".join(self.taints) or None
        if self.declares == "annotations" or (declared and self.kind == "MachinePool"):
            declared |= {"cpu": self.node_cpu, "memory": self.node_memory}
            if self.gpus:
                declared |= {"gpu-count": self.gpus, "gpu-type": self.gpu_type}
        if declared and self.node_pods != 110:
            declared["maxPods"] = self.node_pods
        may_shrink = self.kind == "MachinePool" and self.pool_honours_marks
        values = {
            names.HONOURS_MARKS: "true" if may_shrink else None,
            names.MIN_SIZE: self.minimum,
            names.MAX_SIZE: self.maximum,
            names.IN_PLACE_SECONDS: self.in_place_seconds,
            **{names.CAPACITY_PREFIX + key: value for key, value in declared.items()},
            **self.annotations,
        }
        return {key: str(value) for key, value in values.items() if value is not None}


def reference_to(resource: Resource, name: str) -> Json:
    return {"apiGroup": resource.group, "kind": resource.kind, "name": name}


def parse_taint(text: str) -> Json:
    """`key=value:Effect`, where the value is optional and the effect defaults to NoSchedule."""
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return merge({"key": key, "effect": effect or "NoSchedule"}, {"value": value or None})

"""A node group in a few words, and the objects that make it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from controller.kube.api import Json, Resource
from controller.simulation import kinds, names
from controller.simulation.documents import merge
from controller.simulation.provider import BootFault

_GPU = "nvidia.com/gpu"
_RESOURCES = {
    resource.kind: resource
    for resource in (kinds.MACHINE_DEPLOYMENTS, kinds.MACHINE_SETS, kinds.MACHINE_POOLS)
}


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupDesign:
    """Taints are written `key=value:Effect`."""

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
    """Where the capacity of a new node is published. Labels go into annotations."""
    annotations: Mapping[str, str] = field(default_factory=dict)
    machine_labels: Mapping[str, str] = field(default_factory=dict)
    machine_taints: Sequence[str] = ()
    strategy: Literal["RollingUpdate", "OnDelete"] = "RollingUpdate"
    max_surge: int | str = 1
    max_unavailable: int | str = 0
    fault: BootFault | None = None
    fault_message: str | None = None
    pool_has_machines: bool = True

    # What a node turns out to be.
    node_cpu: str = "4"
    node_memory: str = "16Gi"
    architecture: str = "amd64"
    zone: str = ""
    """Both the failure domain and the zone label."""
    labels: Mapping[str, str] = field(default_factory=dict)
    allocatable: Mapping[str, str] = field(default_factory=dict)
    """Where it is less than the capacity."""
    gpus: int = 0
    gpu_delay_seconds: float = 0
    not_ready_seconds: float = 0
    boot_taints: Sequence[str] = ()

    @property
    def resource(self) -> Resource:
        return _RESOURCES[self.kind]

    @property
    def infra_resource(self) -> Resource:
        return kinds.INFRA_POOLS if self.kind == "MachinePool" else kinds.INFRA_TEMPLATES

    @property
    def infra_name(self) -> str:
        return f"{self.name}-{self.revision}"

    def capacity(self) -> dict[str, str]:
        gpus = {_GPU: str(self.gpus)} if self.gpus else {}
        return {"cpu": self.node_cpu, "memory": self.node_memory, **gpus}

    def for_kubelet(self) -> Json:
        capacity = self.capacity() | {"pods": "110"}
        late = {_GPU: capacity.pop(_GPU)} if self.gpus and self.gpu_delay_seconds else {}
        platform = {"kubernetes.io/arch": self.architecture, "kubernetes.io/os": "linux"}
        zone = {"topology.kubernetes.io/zone": self.zone} if self.zone else {}
        return {
            "capacity": capacity,
            "allocatable": {**capacity, **self.allocatable},
            "labels": {**platform, **zone, **self.labels},
            "notReadySeconds": self.not_ready_seconds,
            "bootTaints": [parse_taint(taint) for taint in self.boot_taints],
            "bootTaintSeconds": 40,
            "lateResources": late,
            "lateResourceSeconds": self.gpu_delay_seconds,
        }

    def infrastructure(self, node: Json | None = None) -> Json:
        """The template or pool. `node` is what its kubelets register, if not `for_kubelet()`."""
        instance = self._instance(node or self.for_kubelet())
        spec: Json = {"template": {"spec": instance}}
        if self.kind == "MachinePool":
            spec = {"template": instance, **self._pool_spec()}
        return {"metadata": self._metadata(self.infra_name), "spec": spec}

    def published(self) -> Json:
        """The status of the infrastructure template."""
        platform = {"architecture": self.architecture, "operatingSystem": "linux"}
        return {"capacity": self.capacity(), "nodeInfo": platform}

    def group(self) -> Json:
        """Everything but the replicas."""
        identity = {names.CLUSTER_NAME: self.cluster, names.GROUP: self.name}
        spec = {"clusterName": self.cluster, "template": self._template(identity)}
        rest = self._set_spec(identity)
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

    def _instance(self, node: Json) -> Json:
        return {
            "bootSeconds": self.boot_seconds,
            "shutdownSeconds": self.shutdown_seconds,
            "fault": self.fault,
            "faultMessage": self.fault_message,
            "node": node | {"annotations": {names.GROUP: self.name}},
        }

    def _pool_spec(self) -> Json:
        return {"hasMachines": self.pool_has_machines}

    def _set_spec(self, identity: Json) -> Json:
        return {"selector": {"matchLabels": identity}}

    def _template(self, identity: Json) -> Json:
        taints = [parse_taint(taint) | {"propagation": "Always"} for taint in self.machine_taints]
        spec = {
            "clusterName": self.cluster,
            "bootstrap": {"dataSecretName": "none"},
            "infrastructureRef": reference_to(self.infra_resource, self.infra_name),
            "failureDomain": self.zone if self.zone and self.kind != "MachinePool" else None,
            "taints": taints or None,
        }
        return {"metadata": {"labels": {**identity, **self.machine_labels}}, "spec": spec}

    def _annotations(self) -> Json:
        declared = {} if self.declares == "nothing" else self._declared()
        capacity = {names.CAPACITY_PREFIX + key: value for key, value in declared.items()}
        values = {**self._options(), **capacity, **self.annotations}
        return {key: str(value) for key, value in values.items() if value is not None}

    def _options(self) -> Json:
        return {names.MIN_SIZE: self.minimum, names.MAX_SIZE: self.maximum}

    def _declared(self) -> Json:
        declared: Json = {"labels": ",".join(f"{k}={v}" for k, v in self.labels.items()) or None}
        if self.declares == "annotations" or self.kind == "MachinePool":
            declared |= {"cpu": self.node_cpu, "memory": self.node_memory}
            if self.gpus:
                declared |= {"gpu-count": self.gpus, "gpu-type": _GPU}
        return declared


def reference_to(resource: Resource, name: str) -> Json:
    return {"apiGroup": resource.group, "kind": resource.kind, "name": name}


def parse_taint(text: str) -> Json:
    """`key=value:Effect`, where the value is optional and the effect defaults to NoSchedule."""
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return merge({"key": key, "effect": effect or "NoSchedule"}, {"value": value or None})

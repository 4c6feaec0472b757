"""A pod in a few words, and its template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from controller.kube.api import Json
from controller.simulation import names
from controller.simulation.documents import merge


@dataclass(frozen=True, slots=True, kw_only=True)
class PodDesign:
    """Its pods carry the label `app=<name>`."""

    name: str
    cpu: str = "100m"
    memory: str = "128Mi"
    resources: Mapping[str, str] = field(default_factory=dict)
    """Further requests, such as GPUs."""
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    node_selector: Mapping[str, str] = field(default_factory=dict)
    tolerates: Sequence[str] = ()
    """Taint keys; the empty key tolerates every taint."""
    spread_over: str = ""
    """A topology key, for a hard spread with a skew of 1."""
    one_per: str = ""
    """A topology key, for required anti-affinity among these pods."""
    priority_class: str = ""
    claims: Sequence[str] = ()
    start_seconds: float = 0
    run_seconds: float = 0
    """After this long the pod succeeds. Zero runs for ever."""
    stop_seconds: float = 0
    spec: Json = field(default_factory=dict)
    """A merge patch for whatever else the pod's spec needs."""

    def selector(self) -> Json:
        return {"matchLabels": {"app": self.name}}

    def template(self) -> Json:
        timings = {
            names.POD_START_SECONDS: self.start_seconds,
            names.POD_RUN_SECONDS: self.run_seconds,
            names.POD_STOP_SECONDS: self.stop_seconds,
        }
        annotations = {key: str(seconds) for key, seconds in timings.items() if seconds}
        return {
            "metadata": {
                "labels": {"app": self.name, **self.labels},
                "annotations": {**annotations, **self.annotations} or None,
            },
            "spec": merge(self._spec(), self.spec),
        }

    def _spec(self) -> Json:
        requests = {"cpu": self.cpu, "memory": self.memory, **self.resources}
        resources = {"requests": requests, "limits": dict(self.resources)}
        spec: Json = {
            "containers": [{"name": "main", "image": "pause", "resources": resources}],
            "nodeSelector": dict(self.node_selector),
            "tolerations": [{"key": key, "operator": "Exists"} for key in self.tolerates],
            "priorityClassName": self.priority_class,
            "volumes": [
                {"name": c, "persistentVolumeClaim": {"claimName": c}} for c in self.claims
            ],
        }
        peers = {"labelSelector": self.selector()}
        if self.spread_over:
            hard = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            spec["topologySpreadConstraints"] = [{"topologyKey": self.spread_over, **hard, **peers}]
        if self.one_per:
            terms = [{"topologyKey": self.one_per, **peers}]
            required = {"requiredDuringSchedulingIgnoredDuringExecution": terms}
            spec["affinity"] = {"podAntiAffinity": required}
        return {name: value for name, value in spec.items() if value}

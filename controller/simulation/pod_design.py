"""A pod in a few words, and its template."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from controller.kube.api import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class PodDesign:
    """Its pods carry the label `app=<name>`."""

    name: str
    cpu: str = "100m"
    memory: str = "128Mi"
    resources: Mapping[str, str] = field(default_factory=dict)
    """Further requests, such as GPUs."""
    node_selector: Mapping[str, str] = field(default_factory=dict)
    tolerates: Sequence[str] = ()
    """Taint keys; the empty key tolerates every taint."""
    priority_class: str = ""

    def selector(self) -> Json:
        return {"matchLabels": {"app": self.name}}

    def template(self) -> Json:
        requests = {"cpu": self.cpu, "memory": self.memory, **self.resources}
        resources = {"requests": requests, "limits": dict(self.resources)}
        spec = {
            "containers": [{"name": "main", "image": "pause", "resources": resources}],
            "nodeSelector": dict(self.node_selector),
            "tolerations": [{"key": key, "operator": "Exists"} for key in self.tolerates],
            "priorityClassName": self.priority_class,
        }
        return {
            "metadata": {"labels": {"app": self.name}},
            "spec": {name: value for name, value in spec.items() if value},
        }

"""Why an object is not a node group, and why something that a person wrote was ignored."""

from controller.model.reason import Reason


class NoBounds(Reason):
    annotation: str

    def explain(self) -> str:
        return f"it has no annotation {self.annotation}"

    def remedy(self) -> str:
        return f"To have it scaled, set {self.annotation} to the most replicas that it may have."


class ZeroMaximum(Reason):
    annotation: str

    def explain(self) -> str:
        return "its maximum size is 0"

    def remedy(self) -> str:
        return f"To have it scaled, raise {self.annotation}."


class InvertedBounds(Reason):
    minimum: int
    maximum: int
    minimum_annotation: str
    maximum_annotation: str

    def explain(self) -> str:
        return f"its minimum size {self.minimum} exceeds its maximum {self.maximum}"

    def remedy(self) -> str:
        return f"Lower {self.minimum_annotation} or raise {self.maximum_annotation}."


class NotSelected(Reason):
    def explain(self) -> str:
        return "no --node-group-auto-discovery selects it"

    def remedy(self) -> str:
        return "Add a --node-group-auto-discovery with its namespace, clusterName or labels."


class ExternallyScaled(Reason):
    annotation: str
    value: str

    def explain(self) -> str:
        return f"{self.annotation}={self.value!r} says that another autoscaler sets its size"

    def remedy(self) -> str:
        return f"Turn that autoscaler off and remove {self.annotation}."


class GroupBeingDeleted(Reason):
    def explain(self) -> str:
        return "it is being deleted"


class ReplicasUnset(Reason):
    def explain(self) -> str:
        return "it has no spec.replicas"

    def remedy(self) -> str:
        return "Set spec.replicas, and check that Cluster API's webhook, which fills it in, runs."


class MalformedAnnotation(Reason):
    annotation: str
    value: str
    advice: str

    def explain(self) -> str:
        return f"annotation {self.annotation} has the unusable value {self.value!r}"

    def remedy(self) -> str:
        return self.advice


class MisspeltAnnotation(Reason):
    annotation: str
    value: str
    nearest: str

    def explain(self) -> str:
        return f"annotation {self.annotation}, set to {self.value!r}, is unknown"

    def remedy(self) -> str:
        return f"Rename it to {self.nearest} if that was meant, or remove it."


class MalformedPriorities(Reason):
    problem: str
    advice: str

    def explain(self) -> str:
        return f"the priority ConfigMap is ignored: {self.problem}"

    def remedy(self) -> str:
        return self.advice

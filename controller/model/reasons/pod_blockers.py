"""Why a pod keeps its node."""

from pydantic import AwareDatetime

from controller.model.prose import counted, listed, moment
from controller.model.reason import Reason

_ALLOW = 'annotate the pod cluster-autoscaler.kubernetes.io/safe-to-evict: "true"'


class PodBlocks(Reason):
    pod: str
    cause: Reason

    def explain(self) -> str:
        return f"pod {self.pod} {self.cause.explain()}"

    def remedy(self) -> str:
        return self.cause.remedy()


# The causes. Each explains itself as a predicate of the pod.


class NotSafeToEvict(Reason):
    def explain(self) -> str:
        return 'is annotated safe-to-evict: "false"'

    def remedy(self) -> str:
        return "Remove the annotation cluster-autoscaler.kubernetes.io/safe-to-evict."


class RunsToCompletion(Reason):
    asked_by: str

    def explain(self) -> str:
        return f"must finish first, as {self.asked_by} asks"


class RefusedElsewhere(Reason):
    node: str
    message: str

    def explain(self) -> str:
        return f"seemed to fit on node {self.node} before, and the scheduler said {self.message!r}"


class NoController(Reason):
    def explain(self) -> str:
        return "has no controller that would recreate it"

    def remedy(self) -> str:
        return f"Run it from a Deployment or Job, or {_ALLOW}."


class CustomController(Reason):
    controller: str

    def explain(self) -> str:
        return f"belongs to {self.controller}, which is not known to recreate it"

    def remedy(self) -> str:
        return f"Set --skip-nodes-with-custom-controller-pods=false, or {_ALLOW}."


class ControllerMissing(Reason):
    controller: str

    def explain(self) -> str:
        return f"belongs to {self.controller}, which does not exist"

    def remedy(self) -> str:
        return "Delete the pod, or restore its controller."


class TooFewReplicas(Reason):
    controller: str
    replicas: int
    least: int

    def explain(self) -> str:
        return (
            f"belongs to {self.controller}, which has {counted(self.replicas, 'replica')} "
            f"where --min-replica-count asks for {self.least}"
        )

    def remedy(self) -> str:
        return "Add replicas, or lower --min-replica-count."


class SystemPod(Reason):
    until: AwareDatetime

    def explain(self) -> str:
        return (
            "runs in kube-system without a PodDisruptionBudget, "
            f"which protects it until {moment(self.until)}"
        )

    def remedy(self) -> str:
        return "Give it a PodDisruptionBudget, or set --skip-nodes-with-system-pods=false."


class LocalStorage(Reason):
    volumes: tuple[str, ...]

    def explain(self) -> str:
        return f"would lose its local storage: {listed(self.volumes)}"

    def remedy(self) -> str:
        return (
            "List the volumes in the pod's annotation cluster-autoscaler.kubernetes.io/"
            "safe-to-evict-local-volumes, or set --skip-nodes-with-local-storage=false."
        )


class BudgetExhausted(Reason):
    budget: str

    def explain(self) -> str:
        return f"is under PodDisruptionBudget {self.budget}, which allows no disruption"

    def remedy(self) -> str:
        return "Add healthy replicas, or loosen the budget."


class EndsBeyondBudget(Reason):
    budget: str
    allowed: int
    pods: int

    def explain(self) -> str:
        return (
            "is skipped by the drain and ends with its node, which has "
            f"{counted(self.pods, 'pod')} under PodDisruptionBudget {self.budget} "
            f"where that allows {counted(self.allowed, 'disruption')}"
        )

    def remedy(self) -> str:
        return "Let the drain evict these pods one by one, or loosen the budget."


class ComesBack(Reason):
    def explain(self) -> str:
        return (
            "tolerates the cordon and every taint of the node, so the scheduler may put it there "
            "after each eviction, and the drain would never end"
        )

    def remedy(self) -> str:
        return (
            "Narrow its tolerations, or have the drain skip it: "
            "label it cluster.x-k8s.io/drain: skip, or add a MachineDrainRule."
        )


class NodeInTemplate(Reason):
    controller: str

    def explain(self) -> str:
        return f"belongs to {self.controller}, whose template names this node and no other"

    def remedy(self) -> str:
        return "Remove nodeName from the template."


class BudgetsOverlap(Reason):
    budgets: tuple[str, ...]

    def explain(self) -> str:
        return (
            f"is under more than one PodDisruptionBudget ({listed(self.budgets)}), "
            "and Kubernetes never evicts such a pod"
        )

    def remedy(self) -> str:
        return "Change their selectors so that only one matches."


class StuckTerminating(Reason):
    since: AwareDatetime

    def explain(self) -> str:
        return (
            f"should have been gone at {moment(self.since)}, "
            "and Cluster API's drain would wait for it without a timeout"
        )

    def remedy(self) -> str:
        return "Look at its finalizers and its kubelet, or give the Machine a drain timeout."


class RulesUnknown(Reason):
    source: str
    problem: str

    def explain(self) -> str:
        return f"may be governed by {self.source}, which cannot be read: {self.problem}"

    def remedy(self) -> str:
        return "Run `capstan check` to see what to correct."

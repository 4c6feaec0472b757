"""What governs pods: their controllers, disruption budgets and namespaces."""

from sys import intern

from controller.model.facts.pods import Budget, Namespace, PodController
from controller.observing.wire import Identity, Json, Labelled, Reader, Wire, interned
from controller.observing.workload.selectors import LabelSelector, label_selector


class _Placement(Wire, frozen=True):
    node_name: str = ""


class _Template(Wire, frozen=True):
    spec: _Placement = _Placement()


class _ControllerSpec(Wire, frozen=True):
    replicas: int | None = None
    template: _Template = _Template()


class _Controller(Wire, frozen=True):
    metadata: Identity
    spec: _ControllerSpec = _ControllerSpec()


class _BudgetMetadata(Identity, frozen=True):
    generation: int = 0


class _BudgetSpec(Wire, frozen=True):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class _BudgetStatus(Wire, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    observed_generation: int | None = None


class _Budget(Wire, frozen=True):
    metadata: _BudgetMetadata
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


class _Namespace(Wire, frozen=True):
    metadata: Labelled


_read_controller = Reader(_Controller)
_read_budget = Reader(_Budget)
_read_namespace = Reader(_Namespace)


def decode_pod_controller(kind: str, raw: Json) -> PodController:
    """The kind is passed in because the items of a list do not state theirs."""
    found = _read_controller(raw)
    spec = found.spec
    return PodController(
        f"{kind}/{found.metadata.key}", spec.replicas, spec.template.spec.node_name
    )


def decode_budget(raw: Json) -> Budget:
    found = _read_budget(raw)
    metadata, observed = found.metadata, found.status.observed_generation
    # The API server refuses every eviction until the status has caught up with an edit.
    outdated = observed is not None and observed < metadata.generation
    is_met = found.status.current_healthy >= found.status.desired_healthy > 0
    return Budget(
        metadata.key,
        intern(metadata.namespace),
        label_selector(found.spec.selector),
        allowed=0 if outdated else found.status.disruptions_allowed,
        exempts_unready=is_met or found.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
    )


def decode_namespace(raw: Json) -> Namespace:
    metadata = _read_namespace(raw).metadata
    return Namespace(metadata.name, interned(metadata.labels))

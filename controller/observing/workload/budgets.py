"""PodDisruptionBudgets."""

from sys import intern

from controller.model.facts.pods import Budget
from controller.observing.wire import ObjectMeta, RawJson, Wire, read
from controller.observing.workload.selectors import LabelSelector, label_selector


class _Metadata(ObjectMeta, frozen=True):
    generation: int = 0


class _Spec(Wire, frozen=True):
    selector: LabelSelector | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class _Status(Wire, frozen=True):
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    observed_generation: int | None = None


class _Budget(Wire, frozen=True):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


def decode_budget(raw: RawJson) -> Budget:
    found = read(raw, _Budget)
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

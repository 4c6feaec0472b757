"""What PodDisruptionBudgets have to say about an eviction."""

from collections.abc import Iterable

from controller.kube.api import Json, status_error
from controller.simulation.documents import dig, is_deleting, is_true, key_of, labels_of, name_of
from controller.simulation.selectors import selects


def covers(budget: Json, pod: Json) -> bool:
    selector = dig(budget, "spec.selector")
    if selector is None or key_of(budget)[0] != key_of(pod)[0]:
        return False
    return selects(selector, labels_of(pod))


def budget_to_charge(pod: Json, budgets: Iterable[Json]) -> Json | None:
    """The budget that pays for evicting this pod, if any has to. Raises if it cannot."""
    if is_deleting(pod) or dig(pod, "status.phase") in ("Pending", "Succeeded", "Failed"):
        return None
    covering = [budget for budget in budgets if covers(budget, pod)]
    if not covering:
        return None
    if len(covering) > 1:
        raise status_error(
            500,
            "This pod has more than one PodDisruptionBudget, "
            "which the eviction subresource does not support.",
        )
    budget = covering[0]
    status = budget.get("status", {})
    healthy, needed = status.get("currentHealthy", 0), status.get("desiredHealthy", 0)
    always = dig(budget, "spec.unhealthyPodEvictionPolicy") == "AlwaysAllow"
    if not is_true(pod, "Ready") and (always or healthy >= needed > 0):
        return None
    refused = "Cannot evict pod as it would violate the pod's disruption budget."
    if status.get("observedGeneration", 0) < budget["metadata"]["generation"]:
        raise status_error(429, refused, retry_after_seconds=10)
    if status.get("disruptionsAllowed", 0) <= 0:
        detail = f"{name_of(budget)} needs {needed} healthy pods and has {healthy} currently"
        raise status_error(429, f"{refused} The disruption budget {detail}")
    return budget

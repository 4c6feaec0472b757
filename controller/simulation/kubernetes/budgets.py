"""The controller that keeps the status of PodDisruptionBudgets."""

from controller.kube.api import Json
from controller.simulation.documents import Key, dig, is_deleting, is_true, key_of, name_of
from controller.simulation.reconciling import Cache, Model
from controller.simulation.server.eviction import covers


class DisruptionController:
    def __init__(self, model: Model, budgets: Cache, pods: Cache) -> None:
        self._budgets = budgets
        self._pods_in = pods.index(lambda pod: [key_of(pod)[0]])
        queue = model.queue(self._reconcile)
        queue.follow(budgets)
        queue.follow(
            pods, lambda p: [k for k, found in budgets.objects.items() if covers(found, p)]
        )

    async def _reconcile(self, key: Key) -> None:
        budget = self._budgets.get(key)
        if budget is None:
            return
        pods = [pod for pod in self._pods_in(key[0]) if covers(budget, pod)]
        present = {name_of(pod): pod for pod in pods if not is_deleting(pod)}
        # An eviction is counted from the moment it is granted, before the pod shows it.
        granted = dig(budget, "status.disruptedPods", {})
        healthy = sum(is_true(pod, "Ready") for name, pod in present.items() if name not in granted)
        expected, needed = self._expected_and_needed(budget["spec"], pods)
        status = {
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": expected,
            "currentHealthy": healthy,
            "desiredHealthy": needed,
            "disruptionsAllowed": max(healthy - needed, 0) if expected else 0,
            "disruptedPods": {name: None for name in granted if name not in present},
        }
        await self._budgets.patch(budget, {"status": status}, if_unchanged=True)

    def _expected_and_needed(self, spec: Json, pods: list[Json]) -> tuple[int, int]:
        """A rebuilt budget always has a whole number as its `minAvailable`."""
        return len(pods), spec["minAvailable"]

"""What it is worth not to evict a pod."""

from collections.abc import Iterable
from datetime import timedelta

from controller.model.facts.pods import Pod
from controller.planning.snapshot.cluster import ClusterSnapshot

CORES_PER_EVICTION = 1 / 8
"""An ordinary eviction must save the price of so many cores."""
FULL_AGE = timedelta(hours=24)


def disruption(snapshot: ClusterSnapshot, pods: Iterable[Pod], core_price: float) -> int:
    shapes, percent = snapshot.view.shapes, 0
    for pod in pods:
        rank = _digits(shapes[pod.shape].priority) + _digits(pod.deletion_cost)
        # Weights only grow with time, so a cluster that has come to rest stays at rest.
        age = min(max(snapshot.now - pod.created, timedelta(0)), FULL_AGE)
        percent += max(25, 100 + 25 * rank + 50 * age // FULL_AGE)
    return round(percent / 100 * CORES_PER_EVICTION * core_price)


def _digits(number: int) -> int:
    """With its sign. People choose priorities and deletion costs by powers of ten."""
    return 0 if not number else len(str(abs(number))) * (1 if number > 0 else -1)

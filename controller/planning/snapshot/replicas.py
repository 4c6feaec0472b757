"""ReplicaSets that are about to create or delete pods."""

from collections import Counter

from controller.model.facts.pods import PodController
from controller.planning.snapshot.cluster import ClusterSnapshot


def missing_replicas(snapshot: ClusterSnapshot) -> dict[str, int]:
    """By ReplicaSet, unless it has as many pods as it wants. Negative if it has too many."""
    view, have = snapshot.view, Counter[str]()
    for key, shape in view.shapes.items():
        have[shape.controller] += len(view.pods_by_shape[key])
    have.subtract(view.shapes[pod.shape].controller for pod in view.terminating_pods.values())
    return {
        key: owner.replicas - have[key]
        for key, owner in view.all(PodController).items()
        if key.startswith("ReplicaSet/")
        and owner.replicas is not None
        and owner.replicas != have[key]
    }

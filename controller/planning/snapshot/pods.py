"""Which pods need room, and which can be done without."""

from datetime import timedelta

from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod, Shape
from controller.model.settings import Settings
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.state.view import View

TERMINATION_SLACK = timedelta(seconds=30)
"""A pod that is still there this long after its grace period has ended is stuck."""


def pods_on(view: View, node: str) -> list[tuple[Pod, Shape]]:
    shapes = view.shapes
    return [(pod, shapes[pod.shape]) for pod in view.pods_by_node[node].values()]


def is_expendable(shape: Shape, settings: Settings) -> bool:
    return shape.priority < settings.expendable_pods_priority_cutoff


def expendable_shapes(view: View, settings: Settings) -> list[str]:
    if not view.shape_index.has_priority_below(settings.expendable_pods_priority_cutoff):
        return []
    return [key for key, shape in view.shapes.items() if is_expendable(shape, settings)]


def needs_room(pod: Pod, shape: Shape, settings: Settings) -> bool:
    """Whether a pod like it must run somewhere else once its node is gone."""
    return not (shape.daemon or shape.mirror or pod.deleting or is_expendable(shape, settings))


def is_recreated(shape: Shape) -> bool:
    """Of a pod that is evicted. That of a DaemonSet is evicted only once the DaemonSet is gone."""
    return bool(shape.controller) and not shape.controller.startswith("DaemonSet/")


def is_empty(snapshot: ClusterSnapshot, node: Node) -> bool:
    """None of its pods needs another node."""
    shapes, settings = snapshot.view.shapes, snapshot.settings
    for pod in snapshot.view.pods_by_node[node.key].values():
        shape = shapes[pod.shape]
        # Asked of every node in every scan, and a node's first pods are those of DaemonSets.
        if not shape.daemon and needs_room(pod, shape, settings):
            return False
    return True

"""The two kinds of demand that a source can state: room for pods, and sizes of groups.

A unit states all that is wanted, and not what is missing. Scale-up subtracts what exists and what
is promised, so a source may yield the same unit in every pass and nothing is bought twice.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from controller.model.facts.pods import Pod, Shape
from controller.model.reason import Reason
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.node_group import NodeGroup


@dataclass(frozen=True, slots=True)
class PodDemand:
    """Room for pods, on whichever nodes suit them."""

    motive: Reason
    """Logged with each scale-up for this unit."""
    pods: Sequence[Pod]
    all_or_nothing: bool = False
    blocker: Callable[[Pod, Shape], Reason | None] = lambda _pod, _shape: None
    """Why one of the pods must not get a node."""
    placeholder_shapes: Sequence[Shape] = ()
    """Set by `room_for`, whose pods are not in the cluster."""


def room_for(
    snapshot: ClusterSnapshot,
    pod_sets: Sequence[tuple[Shape, int]],
    *,
    subject: str,
    motive: Reason,
    all_or_nothing: bool = False,
) -> PodDemand:
    """Demand for so many pods of each shape. Scale-down keeps their room while it is yielded.

    Each pod is simulated as a placeholder that is named after `subject`, so no two units may share
    a subject, and a source must bound a count that it takes from a user.
    """
    shapes = (shape for shape, count in pod_sets for _ in range(count))
    pods = [
        Pod(f"{subject}#{index}", uid="", shape=shape.key, created=snapshot.now)
        for index, shape in enumerate(shapes)
    ]
    placeholder_shapes = [shape for shape, _ in pod_sets]
    return PodDemand(motive, pods, all_or_nothing, placeholder_shapes=placeholder_shapes)


class GroupSize(NamedTuple):
    group: NodeGroup
    size: int
    motive: Reason
    at_once: bool = False
    """Raise replicas further if deleting Machines would keep the new ones from being created."""


@dataclass(frozen=True, slots=True)
class SizeDemand:
    """Groups are to grow to these sizes. Scale-down goes by a group's minimum, not by this."""

    sizes: Sequence[GroupSize]
    all_or_nothing: bool = False


Demand = PodDemand | SizeDemand
Source = Callable[[ClusterSnapshot], Iterable[Demand]]

"""Groups that are below their minimum size, under --enforce-node-group-min-size."""

from collections.abc import Iterator

from controller.model.reasons.demand import BelowMinimum
from controller.planning.demand.units import GroupSize, SizeDemand
from controller.planning.snapshot.cluster import ClusterSnapshot


def minimum_size_demand(snapshot: ClusterSnapshot) -> Iterator[SizeDemand]:
    if not snapshot.settings.enforce_node_group_min_size:
        return
    sizes = [
        GroupSize(group, group.spec.minimum, BelowMinimum(group.spec.minimum))
        for group in snapshot.node_groups
        if group.size < group.spec.minimum
    ]
    if sizes:
        yield SizeDemand(sizes)

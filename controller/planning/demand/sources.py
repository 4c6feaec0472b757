"""The registry of the sources of demand."""

from controller.planning.demand.buffers import buffer_demand
from controller.planning.demand.edited_pools import edited_pool_demand
from controller.planning.demand.foreseen_pods import foreseen_pod_demand
from controller.planning.demand.headroom import headroom_demand
from controller.planning.demand.minimum_sizes import minimum_size_demand
from controller.planning.demand.pending_pods import pending_pod_demand
from controller.planning.demand.requests import request_demand
from controller.planning.demand.units import Demand, Source
from controller.planning.snapshot.cluster import ClusterSnapshot

SOURCES: list[Source] = [
    pending_pod_demand,
    minimum_size_demand,
    edited_pool_demand,
    request_demand,
    foreseen_pod_demand,
    headroom_demand,
    buffer_demand,
]
"""In order of precedence. Pending pods stay first, so that no placeholder takes their room.

Headroom can be in one group only, so it goes before the buffers, which may fit elsewhere.
"""


def demand_of(snapshot: ClusterSnapshot) -> list[Demand]:
    return snapshot.memo(_collect)


def _collect(snapshot: ClusterSnapshot) -> list[Demand]:
    return [unit for source in SOURCES for unit in source(snapshot)]

"""How the cluster stands, apart from its pods."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

from controller.model.reasons.faults import InternalError
from controller.model.settings import Settings
from controller.planning.costs import costs_of
from controller.planning.disruption.cooldowns import Cooldowns
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.state.state import State
from controller.status.costs import Savings, savings_of
from controller.status.groups import GroupStatus, group_statuses
from controller.status.nodes import WITHOUT_NODE, Condition, NodeCounts, condition_of, taint_type
from controller.status.problems import Effect, Problem, cluster_problems, too_many_unready
from controller.status.reason_codes import count_unremovable


@dataclass(frozen=True, slots=True)
class ClusterStatus:
    problems: list[Problem]
    cluster: str | None = None
    groups: list[GroupStatus] = field(default_factory=list)
    """Those that are meant to be scaled, by key."""
    others: list[GroupStatus] = field(default_factory=list)
    nodes: NodeCounts = field(default_factory=NodeCounts)
    taints: Counter[str] = field(default_factory=Counter)
    healthy: bool = False
    cpu_millis: int = 0
    memory_bytes: int = 0
    unneeded: int = 0
    unremovable: Counter[int] = field(default_factory=Counter)
    cooling_down: bool = False
    """A scale-down delay applies to every group."""
    assumes_prices: bool = False
    savings: Savings | None = None
    expires: datetime | None = None
    """When the passing of time alone would first change this status."""

    @property
    def node_groups(self) -> list[GroupStatus]:
        """Those that really are scaled."""
        return [group for group in self.groups if not group.skipped]

    def group(self, key: str) -> GroupStatus | None:
        return next((each for each in (*self.groups, *self.others) if each.key == key), None)


def cluster_status(state: State, settings: Settings, now: datetime) -> ClusterStatus:
    snapshot = ClusterSnapshot(state, settings, now)
    try:
        return _status_of(snapshot)
    except Exception as error:
        # No figures are better than wrong ones, but there must be something to alert on.
        reason = InternalError.of(error, "reporting")
        return ClusterStatus([Problem(Effect.CLUSTER_UNHEALTHY, "workload cluster", reason)])


def _status_of(snapshot: ClusterSnapshot) -> ClusterStatus:
    every = [*group_statuses(snapshot)]
    groups = [group for group in every if group.is_ours]
    nodes = NodeCounts({c: sum(group.nodes[c] for group in groups) for c in WITHOUT_NODE})
    taints, cpu_millis, memory_bytes = Counter[str](), 0, 0
    for name, node in snapshot.view.nodes.items():
        _, member = snapshot.membership.get(name, (None, None))
        nodes[condition := condition_of(node, member)] += 1
        for taint in node.taints:
            taints[taint_type(taint, snapshot.settings)] += 1
        if condition is not Condition.BEING_DELETED:
            cpu_millis += node.capacity.get("cpu", 0)
            memory_bytes += node.capacity.get("memory", 0)
    is_paired = snapshot.pairing.cluster is not None or not groups
    idleness = snapshot.state.ledger.idleness
    return ClusterStatus(
        cluster=snapshot.pairing.cluster,
        groups=groups,
        others=[group for group in every if not group.is_ours],
        nodes=nodes,
        taints=taints,
        healthy=is_paired and not too_many_unready(nodes, snapshot.settings),
        cpu_millis=cpu_millis,
        memory_bytes=memory_bytes,
        unneeded=len(idleness.timers),
        unremovable=count_unremovable(idleness),
        cooling_down=Cooldowns(snapshot).hold_every_group,
        assumes_prices=costs_of(snapshot).assumed,
        savings=savings_of(snapshot.state),
        problems=[*cluster_problems(snapshot, every, nodes)],
        # Last, since all of the above may set a deadline.
        expires=snapshot.clock.next_deadline,
    )

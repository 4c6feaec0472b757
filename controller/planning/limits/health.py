"""Whether so many of a group's nodes are unready that it should be left alone."""

from controller.model.reasons.limits import GroupUnhealthy
from controller.planning.snapshot import taints
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.node_group import NodeGroup


def ill_health(group: NodeGroup, *, excuse_unreachable: bool = False) -> GroupUnhealthy | None:
    """An instance that the cloud has taken away, or cannot supply, says nothing about the rest."""
    lost = {member.key for member in group.having(MemberState.LOST)}
    if excuse_unreachable:
        lost |= {member.key for member in group.members if taints.is_unreachable(member.node)}
    overdue = sum(
        promise.outstanding - len(lost.intersection(promise.machines))
        for promise in group.record.promises
        if promise.broken and not promise.is_retried
    )
    sick = (
        member.machine for member in group.having(MemberState.UNREADY) if member.key not in lost
    )
    unready = overdue + sum(not (machine and machine.failure) for machine in sick)
    size = max(group.replicas, unready)
    tolerated = max(
        group.settings.ok_total_unready_count,
        size * group.settings.max_total_unready_percentage / 100,
    )
    return GroupUnhealthy(unready, size) if unready > tolerated else None

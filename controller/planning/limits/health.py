"""Whether a group is in such a state that it should be left alone."""

from controller.model.reasons.limits import GroupUnhealthy, PoolNotFilled, RolloutStalled
from controller.planning.snapshot import taints
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.node_group import NodeGroup


def ill_health(group: NodeGroup, *, excuse_unreachable: bool = False) -> GroupUnhealthy | None:
    """An instance that the cloud has taken away, or cannot supply, says nothing about the rest."""
    lost = {member.key for member in group.having(MemberState.LOST)}
    if excuse_unreachable:
        unusable = (each for each in group.members if each.state is not MemberState.USABLE)
        lost |= {member.key for member in unusable if taints.is_unreachable(member.node)}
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


def stalled_rollout(group: NodeGroup) -> RolloutStalled | None:
    """More replicas would only make more Machines from the template that does not work."""
    broken = [promise for promise in group.record.promises if promise.broken and group.is_rolling]
    for member in (member for promise in broken for member in group.awaited_by(promise)):
        if member.current and member.waiting_for and not member.is_updating:
            return RolloutStalled(member.key, member.waiting_for)
    return None


def unfilled_pool(group: NodeGroup) -> PoolNotFilled | None:
    """A pool keeps its overdue slots, and would fill any more of them too once stock returns."""
    instances = len(group.spec.provider_ids)
    if group.spec.kind != "MachinePool" or instances >= group.replicas:
        return None
    is_overdue = any(promise.broken and promise.vacancies for promise in group.record.promises)
    return PoolNotFilled(instances, group.replicas) if is_overdue else None

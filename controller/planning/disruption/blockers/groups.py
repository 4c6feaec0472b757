"""Why a group may not shrink."""

from controller.model.reason import Reason
from controller.model.reasons.disruption import (
    HeldDuringRollout,
    PoolWithoutMachines,
)
from controller.model.reasons.limits import AtMinimum, PoolOnlyGrows
from controller.model.reasons.removal import MarkedBySomeoneElse
from controller.planning.limits import group_blockers
from controller.planning.limits.floor import loose_ranking
from controller.planning.limits.health import ill_health
from controller.planning.snapshot import paused_rollout
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import Member, MemberState
from controller.planning.snapshot.node_group import NodeGroup


def shrink_blocker(snapshot: ClusterSnapshot, node_group: NodeGroup) -> Reason | None:
    """Why the group's replicas may not be lowered for any cause."""
    if blocker := group_blockers.write_blocker(snapshot, node_group.spec):
        return blocker
    group, sets = node_group.spec, node_group.sets
    if blocker := paused_rollout.shrink_blocker(group, sets) or loose_ranking(sets):
        return blocker
    if group.kind == "MachinePool":
        if group.provider_ids and not snapshot.view.machines_by_owner[node_group.key]:
            return PoolWithoutMachines()
        if node_group.members and not group.honours_marks:
            return PoolOnlyGrows()
        if mark := foreign_mark(node_group):
            return mark
    return node_group.unreadable_object


def foreign_mark(group: NodeGroup) -> MarkedBySomeoneElse | None:
    """A decrement that follows no deletion of ours would take that Machine."""
    for member in group.members:
        machine = member.machine
        if machine and machine.marked and not (machine.marked_by_us or machine.deleting):
            return MarkedBySomeoneElse(machine.key)
    return None


def is_updating(member: Member) -> bool:
    return bool(member.machine and member.machine.updating)


def lasting_size(group: NodeGroup) -> int:
    """Replicas, without those that got no node or lost it, and are to be taken back."""
    broken = [promise for promise in group.record.promises if promise.broken]
    failed = (group.by_key.get(key) for promise in broken for key in promise.machines)
    lost = group.having(MemberState.LOST)
    nodeless = {member.key: member for member in (*failed, *lost) if member and not member.node}
    staying = sum(member.state is not MemberState.LEAVING for member in nodeless.values())
    return group.target - staying - sum(promise.vacancies for promise in broken)


def is_replacing(group: NodeGroup) -> bool:
    """An update in place goes on after the old set has handed over its last Machine."""
    return group.is_rolling or any(map(is_updating, group.members))


def keeps_its_nodes(
    snapshot: ClusterSnapshot, group: NodeGroup, *, abandoned: bool = False
) -> Reason | None:
    """Why no node of the group is a candidate, however idle.

    An `abandoned` node is unreachable and has no pods left. However many there are, they must go:
    without a cloud controller nobody else removes them, and they use up the group's maximum.
    """
    sickness = ill_health(group, excuse_unreachable=abandoned)
    if reason := shrink_blocker(snapshot, group) or sickness:
        return reason
    if mistake := group.spec.unread_protection:
        return mistake
    if lasting_size(group) <= group.spec.minimum:
        return AtMinimum(group.spec.minimum, lasting_size(group))
    if group.settings.scale_down_during_rollout:
        return None
    return HeldDuringRollout() if group.is_split or is_replacing(group) else None

"""What a group's minimum and maximum size leave room for."""

from controller.model.reasons.limits import AtMaximum, AtMinimum
from controller.model.reasons.promises import SlotBlocked
from controller.planning.limits import reverts
from controller.planning.snapshot.node_group import NodeGroup


def headroom(group: NodeGroup) -> int:
    """How many nodes can be added without exceeding the maximum."""
    gained = group.slots(group.spec.maximum).open - group.slots(group.size).open
    room = max(0, min(gained, group.spec.maximum - group.size))
    return min(room, 1) if reverts.trial(group.record.reverts, group.clock) else room


def size_blocker(group: NodeGroup) -> SlotBlocked | AtMaximum:
    """What stops a group once its headroom is used up: deleting Machines, or else its maximum."""
    if group.leaving and group.size < group.spec.maximum and not headroom(group):
        return SlotBlocked(group.leaving)
    return AtMaximum(group.spec.maximum)


def at_minimum(group: NodeGroup, going: int = 0) -> AtMinimum | None:
    """Set if the group has no node to spare, once so many others have gone."""
    minimum, size = group.spec.minimum, group.lasting_size
    return AtMinimum(minimum, size) if size - going <= minimum else None

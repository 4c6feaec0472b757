"""A MachineDeployment's `spec.paused` stops its rollout. Its sets still follow its replicas.

One set with replicas gets them all. Several share them in proportion under RollingUpdate, and stay
as they are under OnDelete. No set is made for a template that has changed meanwhile.
"""

from collections.abc import Iterable

from controller.model.facts.groups import Group
from controller.model.facts.machines import MachineSet
from controller.model.facts.nodes import Node
from controller.model.reasons.limits import Paused
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.node_group import NodeGroup

_PAUSED = Paused("spec.paused")


def grows_from_old_sets(group: NodeGroup) -> bool:
    """Its next Machine may not be made from its present template."""
    if not group.spec.rollout_paused:
        return False
    current = group.current_set
    return current is None or any(each.replicas and each is not current for each in group.sets)


def sample(group: NodeGroup) -> Node | None:
    """The least that its next node may be, whichever of its sets gets that."""
    active = {each.key for each in group.sets if each.replicas}
    nodes = [
        member.node
        for member in group.having(MemberState.USABLE)
        if member.node and member.machine and member.machine.owner in active
    ]
    return min(
        reversed(nodes),
        key=lambda node: (node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0)),
        default=None,
    )


def creation_blocker(group: NodeGroup) -> Paused | None:
    """Why Cluster API may make no Machine for another replica.

    Under OnDelete no old set makes any. And while no set has the group's template, the controller
    of releases 1.12 and 1.13 panics before it scales anything.
    """
    is_stuck = group.spec.on_delete or group.current_set is None
    return _PAUSED if is_stuck and grows_from_old_sets(group) else None


def growth_blocker(group: NodeGroup) -> Paused | None:
    is_blind = grows_from_old_sets(group) and not sample(group)
    return _PAUSED if is_blind else creation_blocker(group)


def shrink_blocker(group: Group, sets: Iterable[MachineSet]) -> Paused | None:
    """Cluster API would divide the replicas afresh, and choose the Machines that this costs."""
    is_shared = not group.on_delete and sum(each.replicas > 0 for each in sets) > 1
    return _PAUSED if group.rollout_paused and is_shared else None

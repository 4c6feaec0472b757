"""Takes each replacement from its launches to its removals, or undoes it."""

from collections.abc import Iterator
from datetime import timedelta

from controller.model.event import Decision
from controller.model.events.removal import RemovalDecided
from controller.model.events.replacement import ReplacementUndone
from controller.model.names import SOFT_TAINT
from controller.model.reason import Reason
from controller.model.reasons.disruption import MayBeCrowdedOut, MayBeStranded, NoPlaceForPod
from controller.model.reasons.removal import PodArrived, VictimChanged
from controller.model.reasons.replacement import LaunchFellShort
from controller.planning.disruption.validation import validate_turn
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState
from controller.planning.snapshot.taints import has_any
from controller.state.changes import Change, Phase
from controller.state.consolidation import evicted_from

PATIENCE = timedelta(minutes=10)
"""How long old and new nodes are both kept, in the hope that a blocker of the removals passes."""
SHORT_PATIENCE = timedelta(seconds=20)
"""For soft taints to be set, and for a lack of room to prove more than pods on their way."""


def undo_failed_replacements(snapshot: ClusterSnapshot) -> Iterator[ReplacementUndone]:
    for change in snapshot.ledger.changes.replacements:
        if not change.waiting and change.phase is not Phase.LAUNCHING:
            continue
        if reason := _launch_failure(snapshot, change) or _lost_victim(snapshot, change):
            yield _undone(change, reason)


def finish_replacement(snapshot: ClusterSnapshot) -> list[Decision]:
    """Begins the next removal of a replacement, checked as if it had never been planned.

    One is begun in a pass, so that the next sees the budgets that it has spent.
    """
    for change in snapshot.ledger.changes.replacements:
        if (
            change.phase is Phase.LAUNCHING
            or not change.waiting
            or _awaits_taints(snapshot, change)
        ):
            continue
        outcome = _unusable_node(snapshot, change) or _next_removal(snapshot, change)
        if isinstance(outcome, RemovalDecided):
            return [outcome]
        if _has_waited_enough(snapshot, change, outcome):
            return [_undone(change, outcome)]
    return []


def _awaits_taints(snapshot: ClusterSnapshot, change: Change) -> bool:
    """Without them, the first node's pods would go to the nodes that are drained next."""
    settings, nodes = snapshot.settings, snapshot.view.nodes
    if change.begun or settings.dry_run or not settings.max_bulk_soft_taint_count:
        return False
    is_marked = all(has_any(nodes[each.node], (SOFT_TAINT,)) for each in change.waiting[1:])
    return not (is_marked or snapshot.clock.has_passed(change.since + SHORT_PATIENCE))


def _next_removal(snapshot: ClusterSnapshot, change: Change) -> RemovalDecided | Reason:
    """The new nodes are paid for, so if the next in turn cannot go, any other that can will do."""
    first, *others = change.waiting
    outcome = validate_turn(snapshot, change, first)
    for victim in others if isinstance(outcome, Reason) and not _is_draining(snapshot) else ():
        if isinstance(removal := validate_turn(snapshot, change, victim), RemovalDecided):
            return removal
    return outcome


def _is_draining(snapshot: ClusterSnapshot) -> bool:
    return any(
        removal.step or (not removal.intent.dry_run and evicted_from(snapshot.view, victim.node))
        for removal in snapshot.ledger.changes.removals.values()
        for victim in removal.victims
    )


def _has_waited_enough(snapshot: ClusterSnapshot, change: Change, blocker: Reason) -> bool:
    lacks_room = isinstance(blocker, NoPlaceForPod | MayBeStranded | MayBeCrowdedOut | PodArrived)
    patience = SHORT_PATIENCE if lacks_room and not _is_draining(snapshot) else PATIENCE
    return snapshot.clock.has_passed(
        change.since + patience + snapshot.settings.scale_down_delay_after_delete
    )


def _undone(change: Change, reason: Reason) -> ReplacementUndone:
    return ReplacementUndone(change.id, tuple(victim.node for victim in change.waiting), reason)


def _launch_failure(snapshot: ClusterSnapshot, change: Change) -> Reason | None:
    if change.unlaunched:
        return LaunchFellShort(change.unlaunched[0], wanted=1, usable=0)
    for launch in change.launches:
        if launch.failure:
            return launch.failure
        # A promise can also shrink without an event of its own, as when its group is deleted.
        group = launch.intent.group
        promise = snapshot.ledger.growth.of(group).promise(launch.id)
        if launch.missing > (promise.outstanding if promise else 0):
            return LaunchFellShort(group, len(launch.intent.nodes), len(launch.nodes))
    return None


def _lost_victim(snapshot: ClusterSnapshot, change: Change) -> Reason | None:
    view = snapshot.view
    for victim in change.waiting:
        machine = view.machines.get(victim.machine)
        if machine is None or machine.uid != victim.uid or machine.deleting:
            return VictimChanged(f"Machine {victim.machine} has been deleted")
        if victim.node not in view.nodes:
            return VictimChanged(f"node {victim.node} is gone")
    return None


def _unusable_node(snapshot: ClusterSnapshot, change: Change) -> LaunchFellShort | None:
    """A new node may have failed since it arrived."""
    for launch in change.launches:
        members = (snapshot.membership[n][1] for n in launch.nodes if n in snapshot.membership)
        usable = sum(member.state is MemberState.USABLE for member in members)
        if usable < len(launch.intent.nodes):
            return LaunchFellShort(launch.intent.group, len(launch.intent.nodes), usable)
    return None

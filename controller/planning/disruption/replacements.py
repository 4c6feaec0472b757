"""Takes each replacement from its launches to its removals, or undoes it."""

from collections.abc import Iterator
from datetime import timedelta

from controller.model.change import CapacityChange
from controller.model.event import Decision
from controller.model.events.replacement import ReplacementUndone
from controller.model.reason import Reason
from controller.model.reasons.removal import VictimChanged
from controller.model.reasons.replacement import LaunchFellShort
from controller.planning.disruption.validation import validate
from controller.planning.snapshot.cluster import ClusterSnapshot
from controller.planning.snapshot.members import MemberState
from controller.state.changes import Change, Phase

READY_PATIENCE = timedelta(minutes=10)
"""How long old and new nodes are both kept, in the hope that a blocker of the removals passes."""


def undo_failed_replacements(snapshot: ClusterSnapshot) -> Iterator[ReplacementUndone]:
    for change in snapshot.ledger.changes.replacements:
        if change.phase not in (Phase.LAUNCHING, Phase.READY):
            continue
        if reason := _launch_failure(snapshot, change) or _lost_victim(snapshot, change):
            yield _undone(change, reason)


def finish_replacement(snapshot: ClusterSnapshot) -> list[Decision]:
    """Checks the removals again, as much may have changed while the new nodes started.

    One replacement is finished in a pass, so that the next sees the budgets that it has spent.
    """
    for change in snapshot.ledger.changes.replacements:
        if change.phase is not Phase.READY or change.replacement is None:
            continue
        rest = CapacityChange(change.replacement.motive, removals=change.replacement.removals)
        outcome = _unusable_node(snapshot, change) or validate(snapshot, rest, reserved=True)
        if isinstance(outcome, CapacityChange):
            return outcome.decisions()
        if snapshot.clock.has_passed(change.since + READY_PATIENCE):
            return [_undone(change, outcome)]
    return []


def _undone(change: Change, reason: Reason) -> ReplacementUndone:
    return ReplacementUndone(change.id, tuple(victim.node for victim in change.victims), reason)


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
    for victim in change.victims:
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

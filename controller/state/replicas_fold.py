"""Our writes of a group's replicas: when the view shows them, and who reverts them."""

from datetime import datetime

from controller.model.events.scale_up import ReplicasWritten
from controller.model.facts.groups import Group
from controller.model.names import FIELD_MANAGER
from controller.model.settings import Settings
from controller.state.changes import Launch
from controller.state.growth import REVERT_WINDOW, GroupRecord, Resized, Reverts, UnseenWrite
from controller.state.view import View


def written(
    record: GroupRecord, event: ReplicasWritten, launch: Launch | None, time: datetime
) -> None:
    """`launch` is the one that has yet to write to the group, if any."""
    if launch and launch.id == event.decision:
        record.raised = Resized(time, launch.intent.replicas_before)
        record.reverts = record.reverts and record.reverts.retry(time)
        # A replacement must not start the pause in scale-down that would hold up its removals.
        if not launch.replaces:
            record.grown = time
    else:
        # By how much does not matter: any increase of another's brings a Machine back.
        record.lowered = Resized(time, event.replicas + 1)
        record.restorations = record.restorations and record.restorations.retry(time)


def compare_with_view(
    record: GroupRecord, view: View, event: ReplicasWritten, time: datetime, settings: Settings
) -> None:
    """The watch may be behind our write, or may already have shown what came after it."""
    group = view.groups.get(event.group)
    if group and group.generation < event.generation:
        record.unseen_write = UnseenWrite(event.replicas, event.generation)
    elif group:
        _notice_revert(record, view, group, time, settings)


def group_changed(
    record: GroupRecord, view: View, group: Group, time: datetime, settings: Settings
) -> None:
    if record.reverts and _may_be_settled(record.reverts, view.groups[group.key], group):
        record.reverts = record.reverts.without_pause()
    if record.unseen_write and group.generation < record.unseen_write.generation:
        return
    record.unseen_write = None
    _notice_revert(record, view, group, time, settings)


def _may_be_settled(reverts: Reverts, before: Group, after: Group) -> bool:
    """Someone has seen to the group: it has other bounds, or replicas have another owner."""
    contestants = (before.replicas_manager, reverts.manager, FIELD_MANAGER)
    has_new_bounds = (before.minimum, before.maximum) != (after.minimum, after.maximum)
    return has_new_bounds or after.replicas_manager not in contestants


def _notice_revert(
    record: GroupRecord, view: View, group: Group, time: datetime, settings: Settings
) -> None:
    manager = group.replicas_manager
    if record.raised and group.replicas <= record.raised.replicas_before:
        if manager != FIELD_MANAGER and time - record.raised.time < REVERT_WINDOW:
            undone = Reverts.after(record.reverts, manager, time, settings)
            # A Machine without a node goes first, and is no loss. The view may show the loss of
            # another before it shows the cause, so counting alone would miss it.
            working = sum(
                machine.node in view.nodes and not machine.deleting
                for machine in view.machines_in(group.key)
            )
            is_loss = record.raised.delivered or working > group.replicas
            record.reverts = undone.with_loss() if is_loss else undone.without_pause()
        record.raised = None
    if record.lowered and group.replicas >= record.lowered.replicas_before:
        if manager != FIELD_MANAGER and time - record.lowered.time < REVERT_WINDOW:
            undone = Reverts.after(record.restorations, manager, time, settings)
            record.restorations = undone.with_longer_pause()
        record.lowered = None

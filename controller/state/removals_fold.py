"""How events change the ledger of removals. Facts come here before the view takes them."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from controller.model.event import Entry, Gone, Sequel
from controller.model.events.lifecycle import ControllerStarted, ViewSynced
from controller.model.events.removal import (
    DeletionProgressed,
    DeletionStuck,
    DeletionUpdate,
    MachineRemoved,
    RemovalAbandoned,
    RemovalDecided,
    RemovalHalted,
    RemovalLapsed,
    RemovalStepTaken,
    RemovalStuck,
    Step,
    VictimSpared,
)
from controller.model.events.scale_up import ReplicasWritten
from controller.model.events.traces import (
    ChoreFinished,
    GroupLeftoversFound,
    NodeLeftoversFound,
    SoftTaintsDecided,
)
from controller.model.facts.groups import Group
from controller.model.facts.pods import Pod
from controller.state.removals import Chore, Removal, Removals, ShrinkRecord, Spared, Wait
from controller.state.view import View


def observe(removals: Removals, view: View, entry: Entry) -> None:
    match entry.event:
        case Pod() as pod if removals.under_way and pod.unschedulable is not None:
            if any(pod.shape in each.mixed_shapes for each in removals.under_way.values()):
                removals.stranded[pod.shape] = entry.time
        case Gone("Shape", key):
            removals.stranded.pop(key, None)
        case Group() as group:
            previous = view.groups.get(group.key)
            if previous is None or previous.uid != group.uid:
                removals.groups.pop(group.key, None)
        case Gone("Group", key):
            removals.groups.pop(key, None)
        case Gone("Machine", key):
            removals.spared.pop(key, None)


def conclude(removals: Removals, view: View, entry: Entry) -> None:
    """Applies an event that is not an observation."""
    match event := entry.event:
        case ControllerStarted():
            _restarted(removals, event.settings.dry_run)
        case ViewSynced() if removals.inherited is None:
            removals.inherited = [key for key, node in view.nodes.items() if node.foreign_taints]
        case RemovalDecided():
            removals.under_way[entry.seq] = _begun(view, event, entry)
        case SoftTaintsDecided() | NodeLeftoversFound() | GroupLeftoversFound():
            removals.chores[entry.seq] = Chore(entry.seq, entry.time, event)
        case ChoreFinished() if event.decision in removals.chores:
            _chore_finished(removals, event, entry.time)
        case ReplicasWritten():
            for removal in removals.in_group(event.group):
                removal.replicas = event.replicas
                removal.lowered |= removal.id == event.decision
        case Sequel() if event.decision in removals.under_way:
            _removal_updated(removals, view, removals.under_way[event.decision], entry)


def _begun(view: View, intent: RemovalDecided, entry: Entry) -> Removal:
    group = view.groups.get(intent.group)
    machines = [view.machines[v.machine] for v in intent.victims if v.machine in view.machines]
    nodes = [view.nodes[victim.node] for victim in intent.victims if victim.node in view.nodes]
    return Removal(
        entry.seq,
        intent,
        list(intent.victims),
        intent.replicas_before,
        step=None if intent.dry_run else Step.CHECK,
        since=entry.time,
        cluster=group.cluster if group else "",
        available=tuple(machine.key for machine in machines if machine.available),
        updating=tuple(machine.key for machine in machines if machine.updating),
        unready=tuple(node.key for node in nodes if not node.ready),
        mixed_shapes=tuple(dict.fromkeys(_mixed_shapes(view, intent))),
    )


def _mixed_shapes(view: View, intent: RemovalDecided) -> Iterator[str]:
    for victim in intent.victims:
        pods = view.pods_by_node[victim.node].values() if victim.node else ()
        shapes = (view.shapes[pod.shape] for pod in pods)
        moving = {shape.key for shape in shapes if not (shape.daemon or shape.mirror)}
        if len(moving) > 1:
            yield from sorted(moving)


def _restarted(removals: Removals, dry_run: bool) -> None:
    """A dry run cannot finish what a real one began. The next real one finds it as leftovers."""
    removals.inherited = removals.tidied = None
    removals.under_way = {
        key: removal
        for key, removal in removals.under_way.items()
        if (removal.step is None if dry_run else not removal.intent.dry_run)
    }
    if dry_run:
        removals.chores.clear()


def _chore_finished(removals: Removals, event: ChoreFinished, time: datetime) -> None:
    intent = removals.chores.pop(event.decision).intent
    if not isinstance(intent, SoftTaintsDecided):
        removals.tidied = time
    if isinstance(intent, NodeLeftoversFound) and removals.inherited and not event.failure:
        cleared = set(intent.inherited)
        removals.inherited = [node for node in removals.inherited if node not in cleared]


def _removal_updated(removals: Removals, view: View, removal: Removal, entry: Entry) -> None:
    match event := entry.event:
        case RemovalStepTaken():
            _step_taken(removals, view, removal, event, entry.time)
        case VictimSpared():
            removal.victims = [each for each in removal.victims if each.machine != event.machine]
            if event.machine in view.machines:
                removals.spared[event.machine] = Spared(entry.time, event.reason)
        case RemovalHalted():
            removal.step, removal.since, removal.failure = Step.RELEASE, entry.time, event.reason
        case RemovalStuck():
            removal.stuck = True
        case RemovalAbandoned():
            record = _record(removals, view, removal)
            record.failed_again = record.is_failing
            record.failed, record.failure, removals.tidied = entry.time, event.reason, entry.time
            del removals.under_way[removal.id]
        case RemovalLapsed():
            del removals.under_way[removal.id]
        case DeletionUpdate():
            _deletion_updated(removals, removal, event, entry.time)


def _deletion_updated(
    removals: Removals, removal: Removal, event: DeletionUpdate, time: datetime
) -> None:
    match event:
        case DeletionProgressed():
            removal.waits[event.machine] = Wait(event.waiting_for.gist(), time)
        case DeletionStuck() if event.machine in removal.waits:
            removal.waits[event.machine] = replace(removal.waits[event.machine], stuck=True)
        case MachineRemoved():
            removal.victims = [each for each in removal.victims if each.machine != event.machine]
            removal.waits.pop(event.machine, None)
            # Its Node may outlast it for a moment, fence and all.
            removals.tidied = time
            if not removal.victims:
                del removals.under_way[removal.id]


def _step_taken(
    removals: Removals, view: View, removal: Removal, event: RemovalStepTaken, time: datetime
) -> None:
    removal.step, removal.since = event.next_step, time
    if event.step is Step.CLAIM:
        removal.claimed = time
    if event.next_step is None:
        removal.claimed, removal.stuck = None, False
        _record(removals, view, removal).succeeded = removals.tidied = time
        if not removal.victims:
            del removals.under_way[removal.id]


def _record(removals: Removals, view: View, removal: Removal) -> ShrinkRecord:
    if removal.group not in view.groups:
        return ShrinkRecord()
    return removals.groups.setdefault(removal.group, ShrinkRecord())

"""How events change the growth ledger. Facts come here before the view takes them."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import TypeVar

from controller.model.event import Entry, Event, Gone
from controller.model.events.groups import GroupAssessed, ShapeLearned
from controller.model.events.lifecycle import ClockJumped, ControllerStarted, ViewSynced
from controller.model.events.promises import (
    CapacityAdopted,
    MachineAwaited,
    NodeArrived,
    NodeDidNotHelp,
    PromiseBroken,
    PromiseHeld,
    PromiseReduced,
    PromiseResumed,
    PromiseUpdate,
)
from controller.model.events.removal import RemovalDecided
from controller.model.events.scale_up import (
    DuplicateSuppressed,
    ReplicasWritten,
    ScaleUpAbandoned,
    ScaleUpDecided,
    ScaleUpDeclined,
)
from controller.model.facts.groups import Group, InfraTemplate
from controller.model.facts.machines import Machine, Refusal
from controller.model.facts.nodes import Node
from controller.model.facts.pods import Pod
from controller.model.names import FIELD_MANAGER
from controller.model.reasons.disruption_methods import NeverBecameNode
from controller.model.reasons.promises import ProviderRefused, WriteRejected
from controller.model.reasons.scale_up import NoRoomForCompanion, SchedulerDisagrees
from controller.model.settings import Settings
from controller.state.growth import (
    REVERT_WINDOW,
    Backoff,
    Delivery,
    GroupRecord,
    Growth,
    Promise,
    Resize,
    Resized,
    Reverts,
    Unhelpful,
    UnseenWrite,
    Verdict,
    covered_gist,
)
from controller.state.view import View

T = TypeVar("T")

REMEMBERED_SHAPES = 256


def observe(growth: Growth, view: View, entry: Entry, settings: Settings) -> None:
    match entry.event:
        case Pod() as pod:
            _pod_changed(growth, view.pods.get(pod.key), pod)
        case Node() as node if (known := view.nodes.get(node.key)) and _has_gained(known, node):
            _node_enriched(growth, view, node)
        case Group() as group:
            _group_changed(growth, view, group, entry.time, settings)
        case Machine() as machine:
            _machine_changed(growth, view.with_refusal(machine), entry.time)
        case Refusal() as refusal if refused := view.machines.get(refusal.machine):
            if not (refused.node or refused.provider_id):
                growth.troubled.setdefault(refused.key, entry.time)
        case InfraTemplate() as template if before := view.all(InfraTemplate).get(template.key):
            for group in view.groups.values():
                if group.infrastructure == template.key:
                    _template_edited(growth.of(group.key), view, group)
                    if replace(before, revision=template.revision) != template:
                        growth.of(group.key).forget_template()
        case Gone() as gone:
            _object_gone(growth, view, gone, entry.time, settings)


def observe_live(growth: Growth, view: View, entry: Entry) -> None:
    """For what is seen as it happens."""
    if isinstance(node := entry.event, Node):
        known = view.nodes.get(node.key)
        if known is None or known.uid != node.uid:
            growth.appeared[node.key] = entry.time


def observe_late(growth: Growth, view: View, event: Event) -> None:
    """For what is found out only while the view catches up."""
    match event:
        case Node() if (old := view.nodes.get(event.key)) and old.uid != event.uid:
            growth.appeared.pop(event.key, None)
        case Group() if known := view.groups.get(event.key):
            growth.of(event.key).changed_unseen |= known.generation != event.generation
        case Machine() if event.key not in view.machines:
            owner = view.sets.get(event.owner)
            growth.of(owner.group if owner else event.owner).changed_unseen = True


def _doubt_vacancies(growth: Growth, time: datetime, settings: Settings) -> None:
    """A slot that is open after a blind spell need not be the one that was open before it."""
    for record in growth.groups.values():
        for promise in record.promises if record.changed_unseen else ():
            if promise.broken:
                promise.vacancies = 0
            elif promise.vacancies:
                promise.deadline = max(promise.deadline, time + settings.max_node_provision_time)
        record.promises = [promise for promise in record.promises if promise.outstanding > 0]
        record.changed_unseen = False


def _pod_changed(growth: Growth, previous: Pod | None, pod: Pod) -> None:
    if pod.node or (previous and previous.uid != pod.uid):
        growth.verdicts.pop(pod.key, None)
        growth.reordered.pop(pod.key, None)
    if pod.node and previous and not previous.node:
        growth.probes.pop(pod.shape, None)
        if (doubt := growth.misjudged.get(pod.key)) and doubt.node == pod.node:
            del growth.misjudged[pod.key]
        for record in growth.groups.values():
            if (found := record.unhelpful.get(pod.shape)) and found.node == pod.node:
                del record.unhelpful[pod.shape]


def _has_gained(before: Node, after: Node) -> bool:
    offered = (name for name, amount in after.allocatable.items() if amount)
    return not (
        all(map(before.allocatable.get, offered)) and after.labels.keys() <= before.labels.keys()
    )


def _node_enriched(growth: Growth, view: View, node: Node) -> None:
    for key, record in growth.groups.items():
        if record.sample_lost and node.key not in record.enriched:
            owners = (key, *view.sets_by_group[key])
            if any(m.node == node.key for o in owners for m in view.machines_by_owner[o].values()):
                record.enriched.append(node.key)


def _group_changed(
    growth: Growth, view: View, group: Group, time: datetime, settings: Settings
) -> None:
    previous = view.groups.get(group.key)
    if previous is None or previous.uid != group.uid:
        growth.groups[group.key] = GroupRecord()
        return
    record = growth.of(group.key)
    if (previous.revision, previous.declaration) != (group.revision, group.declaration):
        _template_edited(record, view, group)
        record.forget_template()
    if len(group.provider_ids) > len(previous.provider_ids):
        record.supplied = time
    if record.reverts and _may_be_settled(record.reverts, previous, group):
        record.reverts = record.reverts.without_pause()
    if record.unseen_write and group.generation < record.unseen_write.generation:
        return
    record.unseen_write = None
    _notice_revert(record, view, group, time, settings)


def _template_edited(record: GroupRecord, view: View, group: Group) -> None:
    """A pool has no sets that tell old nodes from new. The time is by the cluster's clock."""
    taught = record.learned.node_created if record.learned else record.edited
    if group.kind == "MachinePool" and taught:
        record.edited = max([taught, *(node.created for node in view.nodes.values())])


def _may_be_settled(reverts: Reverts, before: Group, after: Group) -> bool:
    """Someone has seen to the group: it has other bounds, or replicas have another owner."""
    contestants = (before.replicas_manager, reverts.manager, FIELD_MANAGER)
    has_new_bounds = (before.minimum, before.maximum) != (after.minimum, after.maximum)
    return has_new_bounds or after.replicas_manager not in contestants


def _working_nodes(view: View, group: Group) -> int:
    owners = dict.fromkeys((group.key, *view.sets_by_group[group.key]))
    machines = (each for key in owners for each in view.machines_by_owner[key].values())
    return sum(each.node in view.nodes and not each.deleting for each in machines)


def _notice_revert(
    record: GroupRecord, view: View, group: Group, time: datetime, settings: Settings
) -> None:
    manager = group.replicas_manager
    if record.raised and group.replicas <= record.raised.replicas_before:
        if manager != FIELD_MANAGER and time - record.raised.time < REVERT_WINDOW:
            undone = Reverts.after(record.reverts, manager, time, settings)
            # A Machine without a node goes first, and is no loss. The view may show the loss of
            # another before it shows the cause, so counting alone would miss it.
            is_loss = record.raised.delivered or _working_nodes(view, group) > group.replicas
            record.reverts = undone.with_loss() if is_loss else undone.without_pause()
        record.raised = None
    if record.lowered and group.replicas >= record.lowered.replicas_before:
        if manager != FIELD_MANAGER and time - record.lowered.time < REVERT_WINDOW:
            undone = Reverts.after(record.restorations, manager, time, settings)
            record.restorations = undone.with_longer_pause()
        record.lowered = None


def _machine_changed(growth: Growth, machine: Machine, time: datetime) -> None:
    if machine.deleting:
        _reopen_slot(growth, machine.key)
    if machine.refusal or machine.node_deleted:
        growth.troubled.setdefault(machine.key, time)
    elif machine.provider_id or machine.node:
        # Not before: some providers withdraw their complaint for the length of each attempt.
        growth.troubled.pop(machine.key, None)


def _reopen_slot(growth: Growth, machine_key: str) -> None:
    """The request keeps its deadline when a Machine that never started is replaced."""
    # The Machine's set may be gone before it, and with that the way to its group.
    for record in growth.groups.values():
        for promise in record.promises:
            if machine_key in promise.machines:
                promise.machines.remove(machine_key)
                # The replacement of one that has served is adopted anew, with all of its time.
                # So is a Machine that comes after one that we took back, whose slot has gone.
                promise.vacancies += machine_key not in (*promise.registered, *promise.taken_back)
        record.promises = [promise for promise in record.promises if promise.outstanding > 0]


def _object_gone(
    growth: Growth, view: View, gone: Gone, time: datetime, settings: Settings
) -> None:
    match gone.kind:
        case "Pod":
            growth.verdicts.pop(gone.key, None)
            growth.misjudged.pop(gone.key, None)
            growth.reordered.pop(gone.key, None)
        case "Machine":
            _reopen_slot(growth, gone.key)
            growth.troubled.pop(gone.key, None)
        case "Node":
            birth = growth.appeared.pop(gone.key, None)
            for record in growth.groups.values():
                if gone.key in record.delivered:
                    record.delivered.remove(gone.key)
                if gone.key in record.enriched:
                    record.enriched.remove(gone.key)
                if record.learned and record.learned.node == gone.key:
                    record.sample_lost = time
                    if birth and _was_cut_short(view, gone.key, time - birth, settings):
                        shape = replace(record.learned.shape, born_with_taints=False)
                        record.learned = replace(record.learned, shape=shape)
        case "Group":
            growth.groups.pop(gone.key, None)


def _was_cut_short(view: View, name: str, age: timedelta, settings: Settings) -> bool:
    """A node that was lost, not removed, while it may have been about to shed its taints."""
    is_young = age < settings.max_node_startup_time
    return is_young and any(m.node == name and not m.deleting for m in view.machines.values())


def conclude(growth: Growth, view: View, entry: Entry, settings: Settings) -> None:
    """Applies an event that is not an observation."""
    match event := entry.event:
        case ControllerStarted():
            _restarted(growth, event.settings)
        case ViewSynced():
            _doubt_vacancies(growth, entry.time, settings)
        case ClockJumped():
            growth.postpone(timedelta(seconds=event.seconds))
        case ScaleUpDecided():
            _scale_up_decided(growth, event, entry)
        case DuplicateSuppressed():
            verdict = Verdict(covered_gist(event.decision, event.held), entry.time)
            growth.verdicts.update({pod.key: verdict for pod in event.pods})
        case ScaleUpDeclined():
            verdict = Verdict(event.reason.gist(), entry.time)
            growth.verdicts.update({pod.key: verdict for pod in event.pods})
        case ReplicasWritten():
            _replicas_written(growth, view, event, entry.time, settings)
        case ScaleUpAbandoned():
            _scale_up_abandoned(growth, event, entry.time, settings)
        case PromiseBroken():
            _promise_broken(growth, event, entry, settings)
        case PromiseUpdate():
            _promise_updated(growth.of(event.group), event, entry.time)
            if isinstance(event, NodeArrived):
                growth.last_arrival = entry.time
        case _:
            _group_concluded(growth, view, event, entry)


def _group_concluded(growth: Growth, view: View, event: Event, entry: Entry) -> None:
    match event:
        case CapacityAdopted():
            promise = Promise(
                entry.seq, entry.time, event.deadline, event.vacancies, list(event.machines)
            )
            machines = filter(None, map(view.machines.get, event.machines))
            promise.registered = tuple(machine.key for machine in machines if machine.node)
            growth.of(event.group).promises.append(promise)
        case RemovalDecided(replace=True, dry_run=False):
            # The new Machines are adopted, and so get a trial of their own.
            record, victims = growth.of(event.group), {each.machine for each in event.victims}
            for promise in record.promises:
                promise.machines = [key for key in promise.machines if key not in victims]
            record.promises = [promise for promise in record.promises if promise.outstanding > 0]
        case RemovalDecided():
            _note_take_back(growth.of(event.group), event)
            _note_withdrawal(growth, view, event, entry.seq)
        case ShapeLearned():
            _shape_learned(growth.of(event.group), event)
        case GroupAssessed():
            growth.of(event.group).assessment = event


def _note_take_back(record: GroupRecord, event: RemovalDecided) -> None:
    victims = {each.machine for each in event.victims}
    for promise in record.promises:
        if promise.broken and not event.dry_run:
            promise.taken_back = tuple(key for key in promise.machines if key in victims)


def _note_withdrawal(growth: Growth, view: View, event: RemovalDecided, seq: int) -> None:
    for motive in (event.vacancy_motive, *(victim.motive for victim in event.victims[:1])):
        if isinstance(motive, NeverBecameNode) and isinstance(motive.cause, NoRoomForCompanion):
            follower = view.pods.get(motive.cause.companion)
            alike = view.pods_by_shape[follower.shape].values() if follower else ()
            growth.reordered.update({pod.key: seq for pod in alike if not pod.node})


def _shape_learned(record: GroupRecord, event: ShapeLearned) -> None:
    known = record.learned
    if known and known.node == event.node and known.shape.born_with_taints:
        lifted = {taint.key for taint in {*known.shape.taints} - {*event.shape.taints}}
        record.boot_taints = tuple(sorted(lifted.union(record.boot_taints)))
    record.learned, record.sample_lost, record.enriched, record.edited = event, None, [], None


def _restarted(growth: Growth, settings: Settings) -> None:
    for record in growth.groups.values():
        if settings.dry_run and record.resize:
            record.promises = [item for item in record.promises if item.id != record.resize.id]
            record.resize = None
        if not settings.dry_run:
            record.promises = [promise for promise in record.promises if not promise.dry_run]
        # The list that follows a start is newer than any earlier write.
        record.unseen_write = None


def _scale_up_decided(growth: Growth, event: ScaleUpDecided, entry: Entry) -> None:
    record = growth.of(event.group)
    promise = Promise(entry.seq, entry.time, event.deadline, len(event.nodes), nodes=event.nodes)
    promise.dry_run = event.dry_run
    record.promises.append(promise)
    if event.dry_run:
        record.grown = entry.time
    else:
        record.resize = Resize(entry.seq, entry.time, event)
    if isinstance(event.motive, SchedulerDisagrees):
        _remember(growth.probes, event.nodes[0][0].shape, entry.seq)
        growth.misjudged.update(dict.fromkeys((pod.key for pod in event.pods), event.motive))


def _remember(by_shape: dict[str, T], shape: str, value: T) -> None:
    """These memories outlive their pods, which may come back, so they are bounded by count."""
    by_shape[shape] = value
    if len(by_shape) > REMEMBERED_SHAPES:
        del by_shape[next(iter(by_shape))]


def _replicas_written(
    growth: Growth, view: View, event: ReplicasWritten, time: datetime, settings: Settings
) -> None:
    record, group = growth.of(event.group), view.groups.get(event.group)
    if record.resize and record.resize.id == event.decision:
        record.raised = Resized(time, record.resize.intent.replicas_before)
        record.reverts = record.reverts and record.reverts.retry(time)
        record.grown = time
        record.resize = None
    else:
        # By how much does not matter: any increase of another's brings a Machine back.
        record.lowered = Resized(time, event.replicas + 1)
        record.restorations = record.restorations and record.restorations.retry(time)
    if group and group.generation < event.generation:
        record.unseen_write = UnseenWrite(event.replicas, event.generation)
    elif group:
        _notice_revert(record, view, group, time, settings)


def _scale_up_abandoned(
    growth: Growth, event: ScaleUpAbandoned, time: datetime, settings: Settings
) -> None:
    record = growth.of(event.group)
    if record.resize and record.resize.id == event.decision:
        record.resize = None
    record.promises = [promise for promise in record.promises if promise.id != event.decision]
    _forget_probe(growth, event.decision)
    if isinstance(event.reason, WriteRejected):
        record.backoff = Backoff.after(record.backoff, event.reason, time, settings)


def _forget_probe(growth: Growth, decision: int) -> None:
    """A probe that got no node has shown nothing."""
    growth.probes = {shape: seq for shape, seq in growth.probes.items() if seq != decision}


def _promise_broken(growth: Growth, event: PromiseBroken, entry: Entry, settings: Settings) -> None:
    record = growth.of(event.group)
    _forget_probe(growth, event.decision)
    if event.backs_off:
        record.backoff = Backoff.after(record.backoff, event.cause, entry.time, settings)
    promise = record.promise(event.decision)
    if promise and (rest := [key for key in promise.machines if key not in event.machines]):
        # The other Machines may yet come, so the promise stands for them.
        promise.machines, failed = rest, list(event.machines)
        remains = replace(promise, id=entry.seq, vacancies=0, machines=failed, broken=event.cause)
        record.promises.append(remains)
    else:
        record.grown = None if event.backs_off else record.grown
        if promise:
            promise.broken = event.cause
    if isinstance(event.cause, ProviderRefused):
        # Whether the Machines are kept depends on the answer that these pods get next.
        void = covered_gist(event.decision, None)
        growth.verdicts = {pod: last for pod, last in growth.verdicts.items() if last.gist != void}


def _promise_updated(record: GroupRecord, event: PromiseUpdate, time: datetime) -> None:
    if isinstance(event, NodeDidNotHelp):
        _remember(record.unhelpful, event.shape, Unhelpful(event.node, event.cause))
    if promise := record.promise(event.decision):
        if isinstance(event, NodeArrived) and promise.is_retried:
            record.backoff = None
        if isinstance(event, MachineAwaited) and promise.broken:
            record.supplied = time
        _update(promise, event, time)
        if isinstance(event, NodeArrived) and promise.nodes:
            shapes = dict.fromkeys(load.shape for node in promise.nodes for load in node)
            record.last_delivery = Delivery(promise.id, event.node, tuple(shapes))
            record.raised = record.raised and replace(record.raised, delivered=True)
        if promise.outstanding <= 0:
            record.promises.remove(promise)
    if isinstance(event, NodeArrived):
        record.delivered = [*record.delivered, event.node] if record.promises else []


def _update(promise: Promise, event: PromiseUpdate, time: datetime) -> None:
    match event:
        case MachineAwaited():
            promise.vacancies -= 1
            promise.machines.append(event.machine)
        case NodeArrived() if event.machine in promise.machines:
            promise.machines.remove(event.machine)
        case NodeArrived():
            promise.vacancies -= 1
        case PromiseReduced():
            promise.vacancies -= event.vacancies
        case PromiseHeld():
            promise.held, promise.held_since = event.reason, promise.held_since or time
        case PromiseResumed():
            promise.held, promise.held_since, promise.deadline = None, None, event.deadline

"""Who removes, or removed, a node or Machine: Capstan, or someone else."""

from dataclasses import dataclass

from controller.audit.lookup import Lookup
from controller.audit.story import took
from controller.audit.why.answer import WhyAnswer, last_of
from controller.model.event import Entry
from controller.model.events.promises import NodeArrived
from controller.model.events.removal import (
    DeletionProgressed,
    DeletionStuck,
    DeletionUpdate,
    MachineRemoved,
    RemovalAbandoned,
    RemovalDecided,
    RemovalLapsed,
    RemovalStepTaken,
    Victim,
    VictimSpared,
)
from controller.model.events.scale_down import NodeJudged
from controller.model.facts.groups import Group, group_subject
from controller.model.facts.machines import Machine, MachineSet
from controller.model.names import FIELD_MANAGER
from controller.model.prose import counted, moment


@dataclass(frozen=True, slots=True)
class LoggedRemoval:
    decision: Entry
    dry_run: bool
    victim: Victim
    steps: list[Entry]
    """Without those about the decision's other Machines."""


Departure = LoggedRemoval | Machine
"""A Machine stands for its deletion by someone else."""


def find_departure(lookup: Lookup, node: str) -> Departure | None:
    if removal := find_removal(lookup, f"node/{node}"):
        return removal
    last = lookup.last(f"node/{node}", Machine)
    return last.event if last and isinstance(last.event, Machine) and last.event.deleting else None


def find_removal(lookup: Lookup, subject: str) -> LoggedRemoval | None:
    """The latest removal that chose a node or Machine, unless that has outlived it."""
    decision = lookup.last(subject, RemovalDecided)
    if decision is None or not isinstance(intent := decision.event, RemovalDecided):
        return None
    named = (v for v in intent.victims if subject in (f"node/{v.node}", f"machine/{v.machine}"))
    if (victim := next(named, None)) is None:
        return None
    steps = [entry for entry in lookup.story(decision.seq) if _concerns(entry, victim)]
    # A name can come back with another Machine behind it, and a dry run removes nothing.
    ended = last_of(steps, MachineRemoved, RemovalLapsed)
    if ended and lookup.last(subject, NodeArrived, NodeJudged, after=ended.entry.seq):
        return None
    abandoned = last_of(steps, RemovalAbandoned)
    was_given_up = abandoned and victim.machine not in abandoned.event.deleted
    if was_given_up or last_of(steps, VictimSpared):
        return None
    return LoggedRemoval(decision, intent.dry_run, victim, steps)


def _concerns(entry: Entry, victim: Victim) -> bool:
    event = entry.event
    return not isinstance(event, DeletionUpdate | VictimSpared) or event.machine == victim.machine


def explain_departure(answer: WhyAnswer, lookup: Lookup, departure: Departure, title: str) -> None:
    if isinstance(departure, LoggedRemoval):
        _explain_removal(answer, departure, title)
    else:
        _explain_foreign_deletion(answer, lookup, departure, title)


def _explain_removal(answer: WhyAnswer, removal: LoggedRemoval, title: str) -> None:
    victim, steps, decided = removal.victim, removal.steps, removal.decision.time
    answer.cite(entry for entry in steps if not isinstance(entry.event, RemovalStepTaken))
    answer.cite(steps[-1:])
    answer.destinations = {move.pod: move.destination for move in victim.moves}
    decision = f"(decision #{removal.decision.seq})"
    if removal.dry_run:
        answer.status = "unneeded"
        answer.because(f"{title} would be removed but for the dry run {decision}:", victim.motive)
    elif removed := last_of(steps, MachineRemoved):
        answer.status = "removed"
        when = moment(removed.entry.time)
        answer.because(f"{title} was removed by Capstan at {when} {decision}:", victim.motive)
        answer.add(f"That took {took(decided, removed.entry.time)}.")
    else:
        answer.status = "leaving"
        since = moment(decided)
        answer.because(f"{title} is being removed since {since} {decision}:", victim.motive)
        if progress := last_of(steps, DeletionProgressed, DeletionStuck):
            answer.because("The deletion has not finished:", progress.event.waiting_for)
    if victim.moves:
        answer.add(f"It had {counted(len(victim.moves), 'pod')} to move.")


def _explain_foreign_deletion(
    answer: WhyAnswer, lookup: Lookup, machine: Machine, title: str
) -> None:
    subject, first_seen = f"machine/{machine.key}", None
    for entry in lookup.newest(subject, Machine):
        if isinstance(entry.event, Machine) and entry.event.deleting:
            first_seen = entry
    gone = lookup.sighting(Machine, machine.key, subject).gone
    answer.status = "gone" if gone else "leaving"
    answer.cite([first_seen, gone])
    when = moment(machine.deleting or lookup.time)
    answer.say(f"{title} was not removed by Capstan: Machine {machine.key} was deleted at {when}.")
    answer.add(_likely_deleter(lookup.as_of(first_seen) if first_seen else lookup, machine))
    if not gone and machine.deletion_message:
        answer.say(f"Cluster API says: {machine.deletion_message.rstrip('.')}.")


def _likely_deleter(lookup: Lookup, machine: Machine) -> str:
    if machine.unhealthy:
        return "A MachineHealthCheck had found it unhealthy."
    owner = lookup.sighting(MachineSet, machine.owner, None).fact
    key = owner.group if owner else machine.owner
    match [entry.event for entry in lookup.newest(group_subject(key), Group, limit=2)]:
        case [Group() as group, *_] if owner and owner.revision != group.revision:
            return f"A rollout of {key} was replacing it."
        case [Group() as group, Group() as before] if (
            group.replicas < before.replicas and group.replicas_manager != FIELD_MANAGER
        ):
            return (
                f"Before that, {group.replicas_manager!r} had lowered the replicas of {key} "
                f"from {before.replicas} to {group.replicas}."
            )
    return "The management cluster's audit log can tell who did that."

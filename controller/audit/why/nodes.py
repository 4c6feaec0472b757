"""Why a node or Machine stays, goes, or went, and where it came from."""

from controller.audit.lookup import Lookup, Sighting
from controller.audit.story import took
from controller.audit.why.answer import Answer, changes, last_of
from controller.model.event import Entry
from controller.model.events.promises import (
    CapacityAdopted,
    MachineAwaited,
    NodeArrived,
    PromiseBroken,
)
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
from controller.model.events.scale_down import NodeJudged, NodeKept, NodeUnneeded, RemovalDeferred
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.groups import Group, group_subject
from controller.model.facts.machines import Machine, MachineSet
from controller.model.facts.nodes import Node
from controller.model.names import FIELD_MANAGER
from controller.model.prose import counted, listed, moment

MOST_CITED = 8
MOST_DECISIONS = 200


def why_node(lookup: Lookup, name: str, title: str = "") -> Answer:
    subject, answer, title = f"node/{name}", Answer(), title or f"Node {name}"
    sighting = lookup.sighting(Node, name, subject)
    decisions = lookup.decisions(subject, MOST_DECISIONS)
    judged = [entry for entry in decisions if isinstance(entry.event, NodeJudged)]
    if not _explain_leaving(answer, lookup, name, title):
        if sighting.gone:
            answer.status = "gone"
            answer.say(f"{title} vanished at {moment(sighting.gone.time)}.")
            answer.add("Capstan did not remove it, and saw no deletion of its Machine.")
        else:
            _explain_verdict(answer, lookup, title, judged, sighting)
    if answer.status not in ("leaving", "removed", "gone"):
        _explain_reprieve(answer, decisions)
    _explain_origin(answer, lookup, subject)
    observed = changes([*lookup.newest(subject, Node, limit=MOST_DECISIONS)][::-1])
    answer.cite([*observed[-MOST_CITED:], *judged[-MOST_CITED:], sighting.gone])
    return answer


def why_machine(lookup: Lookup, key: str) -> Answer:
    subject, answer, title = f"machine/{key}", Answer(), f"Machine {key}"
    sighting = lookup.sighting(Machine, key, subject)
    machine, decisions = sighting.fact, lookup.decisions(subject, MOST_DECISIONS)
    named = last_of(decisions, NodeArrived, DeletionUpdate)
    if node := machine.node if machine else named and named[1].node:
        answer = why_node(lookup, node, f"{title}, with node {node},")
    else:
        _explain_nodeless(answer, lookup, key, sighting, decisions)
        _explain_origin(answer, lookup, subject)
    observed = changes([*lookup.newest(subject, Machine, limit=MOST_DECISIONS)][::-1])
    answer.cite([*observed[-MOST_CITED:], sighting.gone])
    return answer


def explain_departure(
    answer: Answer, lookup: Lookup, node: str, title: str, *, by: Entry | None
) -> bool:
    """For a pod: says who was removing its node by the time of an event. False if nobody was."""
    told = Answer()
    if by and not _explain_leaving(Answer(), lookup.as_of(by), node, title):
        return False
    if not _explain_leaving(told, lookup, node, title):
        return False
    answer.say(told.paragraphs[0])
    answer.cite(told.chain)
    return True


def _explain_leaving(answer: Answer, lookup: Lookup, node: str, title: str) -> bool:
    subject = f"node/{node}"
    if _explain_removal(answer, lookup, subject, title):
        return True
    last = lookup.last(subject, Machine)
    if last is None or not isinstance(last.event, Machine) or not last.event.deleting:
        return False
    _explain_foreign_deletion(answer, lookup, last.event, title)
    return True


def _explain_removal(answer: Answer, lookup: Lookup, subject: str, title: str) -> bool:
    entry = lookup.last(subject, RemovalDecided)
    if entry is None or not isinstance(intent := entry.event, RemovalDecided):
        return False
    victim = next((v for v in intent.victims if subject in _subjects(v)), None)
    if victim is None:
        return False
    story = [e for e in lookup.story(entry.seq) if _concerns(e, victim)]
    # A name can come back with another Machine behind it, and a dry run's victim stays.
    ended = last_of(story, MachineRemoved, RemovalLapsed)
    if ended and lookup.last(subject, NodeArrived, NodeJudged, after=ended[0].seq):
        return False
    abandoned = last_of(story, RemovalAbandoned)
    if last_of(story, VictimSpared) or (abandoned and victim.machine not in abandoned[1].deleted):
        return False
    answer.cite(e for e in story if not isinstance(e.event, RemovalStepTaken) or e is story[-1])
    answer.destinations = {move.pod: move.destination for move in victim.moves}
    decision = f"decision #{entry.seq}"
    if intent.dry_run:
        answer.status = "unneeded"
        answer.because(f"{title} would be removed but for the dry run ({decision}):", victim.motive)
    elif removed := last_of(story, MachineRemoved):
        answer.status = "removed"
        when = moment(removed[0].time)
        answer.because(f"{title} was removed by Capstan at {when} ({decision}):", victim.motive)
        answer.add(f"That took {took(entry.time, removed[0].time)}.")
    else:
        answer.status = "leaving"
        since = moment(entry.time)
        answer.because(f"{title} is being removed since {since} ({decision}):", victim.motive)
        if waiting := last_of(story, DeletionProgressed, DeletionStuck):
            answer.because("The deletion has not finished:", waiting[1].waiting_for)
    if victim.moves:
        answer.add(f"It had {counted(len(victim.moves), 'pod')} to move.")
    return True


def _subjects(victim: Victim) -> tuple[str, str]:
    return f"node/{victim.node}", f"machine/{victim.machine}"


def _concerns(entry: Entry, victim: Victim) -> bool:
    event = entry.event
    return not isinstance(event, DeletionUpdate | VictimSpared) or event.machine == victim.machine


def _explain_foreign_deletion(answer: Answer, lookup: Lookup, machine: Machine, title: str) -> None:
    subject = f"machine/{machine.key}"
    seen = [e for e in lookup.newest(subject, Machine) if getattr(e.event, "deleting", None)]
    gone = lookup.sighting(Machine, machine.key, subject).gone
    answer.status = "gone" if gone else "leaving"
    answer.cite([*seen[-1:], gone])
    when = moment(machine.deleting or lookup.time)
    answer.say(f"{title} was not removed by Capstan: Machine {machine.key} was deleted at {when}.")
    answer.add(_likely_deleter(lookup.as_of(seen[-1]) if seen else lookup, machine))
    if not gone and machine.deletion_message:
        answer.say(f"Cluster API says: {machine.deletion_message.rstrip('.')}.")


def _likely_deleter(lookup: Lookup, machine: Machine) -> str:
    if machine.unhealthy:
        return "A MachineHealthCheck had found it unhealthy."
    owner = lookup.sighting(MachineSet, machine.owner, None).fact
    key = owner.group if owner else machine.owner
    states = (entry.event for entry in lookup.newest(group_subject(key), Group, limit=2))
    groups = [group for group in states if isinstance(group, Group)]
    if owner and groups and owner.revision != groups[0].revision:
        return f"A rollout of {key} was replacing it."
    lowered = len(groups) == 2 and groups[0].replicas < groups[1].replicas
    if lowered and groups[0].replicas_manager != FIELD_MANAGER:
        return (
            f"Before that, {groups[0].replicas_manager!r} had lowered the replicas of {key} "
            f"from {groups[1].replicas} to {groups[0].replicas}."
        )
    return "The management cluster's audit log can tell who did that."


def _explain_verdict(
    answer: Answer, lookup: Lookup, title: str, judged: list[Entry], sighting: Sighting[Node]
) -> None:
    if not judged:
        known = (
            "stays; Capstan has logged no verdict on it" if sighting.fact else "is not in the log"
        )
        answer.say(f"{title} {known} up to {moment(lookup.time)}.")
        return
    last = judged[-1]
    if isinstance(last.event, NodeKept):
        answer.status = "kept"
        answer.because(f"{title} stays, because", last.event.reason)
        answer.say(f"Capstan found this at {moment(last.time)}, and no other reason since.")
    elif finding := last_of(judged, NodeUnneeded):
        unneeded = finding[1]
        answer.status = "unneeded"
        answer.destinations = {move.pod: move.node for move in unneeded.relocations}
        since = f"{title} has been unneeded since {moment(unneeded.since)}"
        if isinstance(last.event, RemovalDeferred):
            answer.because(f"{since}, but waits, because", last.event.reason)
        elif unneeded.removable_at < lookup.time:
            answer.say(f"{since} and was due to go at {moment(unneeded.removable_at)}.")
        else:
            left = took(lookup.time, unneeded.removable_at)
            answer.say(f"{since} and may go at {moment(unneeded.removable_at)}, in {left}.")
        answer.add("" if unneeded.relocations else "It has no pod to move.")
    if sighting.fact is None:
        answer.say("Its observations were dropped, so it may have gone since by another hand.")


def _explain_reprieve(answer: Answer, decisions: list[Entry]) -> None:
    if found := last_of(decisions, VictimSpared, RemovalAbandoned):
        entry, event = found
        answer.say(f"Removal #{event.decision} chose it and gave up: {event.reason.explain()}.")
        answer.cite([entry, *(each for each in decisions if each.seq == event.decision)])


def _explain_nodeless(
    answer: Answer, lookup: Lookup, key: str, sighting: Sighting[Machine], decisions: list[Entry]
) -> None:
    machine, title = sighting.fact, f"Machine {key}"
    if _explain_removal(answer, lookup, f"machine/{key}", title):
        return
    if machine and machine.deleting:
        _explain_foreign_deletion(answer, lookup, machine, title)
    elif machine and not sighting.gone:
        answer.status = "starting"
        answer.say(f"{title} has had no node for {took(machine.created, lookup.time)}.")
        if detail := machine.failure or machine.progress:
            answer.add(f"Cluster API says: {detail.rstrip('.')}.")
    else:
        answer.status = "gone" if sighting.gone else "unknown"
        answer.say(f"The log shows no node for {title}, and Capstan did not remove it.")
    if broken := last_of(decisions, PromiseBroken):
        answer.because("Capstan no longer counts on it, because", broken[1].cause)
        answer.cite([broken[0]])


def _explain_origin(answer: Answer, lookup: Lookup, subject: str) -> None:
    entry = lookup.last(subject, NodeArrived, MachineAwaited)
    if entry is None or not isinstance(entry.event, NodeArrived | MachineAwaited):
        return
    story = lookup.story(entry.event.decision)
    answer.cite([story[0], entry])
    if isinstance(intent := story[0].event, ScaleUpDecided):
        pods = listed([pod.key for pod in intent.pods], 2)
        motive = f"for {pods}" if pods else f"because {intent.motive.explain()}"
        answer.say(f"It was added by scale-up #{story[0].seq} of {intent.group}, {motive}.")
    elif isinstance(intent, CapacityAdopted):
        answer.say("It was added by a rollout, a repair or someone else's scale-up.")

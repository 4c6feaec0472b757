"""Why a node or Machine stays, goes, or went, and where it came from."""

from contextlib import suppress

from controller.audit.errors import AuditError
from controller.audit.lookup import Lookup, Sighting
from controller.audit.replacements import replacement_behind
from controller.audit.story import took
from controller.audit.why.answer import WhyAnswer, changes, last_of
from controller.audit.why.departures import explain_departure, find_departure, find_removal
from controller.audit.why.replacements import explain_replacement
from controller.model.codec import UnreadableEvent
from controller.model.event import Entry, Fact
from controller.model.events import promises
from controller.model.events.lifecycle import ClockJumped, ViewSynced
from controller.model.events.removal import DeletionUpdate, RemovalAbandoned, VictimSpared
from controller.model.events.replacement import ReplacementDecided
from controller.model.events.scale_down import NodeJudged, NodeKept, NodeUnneeded, RemovalDeferred
from controller.model.events.scale_up import ScaleUpDecided
from controller.model.facts.machines import Machine
from controller.model.facts.nodes import Node
from controller.model.prose import listed, moment
from controller.status.nodes import unneeded_status

MOST_CITED = 8
MOST_DECISIONS = 200


def why_node(lookup: Lookup, name: str, title: str = "") -> WhyAnswer:
    subject, answer, title = f"node/{name}", WhyAnswer(node=name), title or f"Node {name}"
    sighting = lookup.sighting(Node, name, subject)
    decisions = lookup.decisions(subject, MOST_DECISIONS)
    judged = [entry for entry in decisions if isinstance(entry.event, NodeJudged)]
    if departure := find_departure(lookup, name):
        explain_departure(answer, lookup, departure, title)
    elif sighting.gone:
        answer.status = "gone"
        answer.say(f"{title} vanished at {moment(sighting.gone.time)}.")
        answer.add("Capstan did not remove it, and saw no deletion of its Machine.")
    elif judged:
        _explain_staying(answer, lookup, title, judged)
        if sighting.fact is None:
            answer.say("Its observations were dropped, so it may have gone since by another hand.")
    elif sighting.fact:
        until = moment(lookup.time)
        answer.say(f"{title} stays; Capstan has logged no decision on it up to {until}.")
    else:
        answer.say(f"{title} is not in the log up to {moment(lookup.time)}.")
    if answer.status not in ("leaving", "removed", "gone"):
        _explain_abandoned_removal(answer, decisions)
    explain_replacement(answer, lookup, lookup.last(subject, ReplacementDecided))
    _explain_origin(answer, lookup, subject)
    answer.cite([*_latest_changes(lookup, subject, Node), *judged[-MOST_CITED:], sighting.gone])
    return answer


def why_machine(lookup: Lookup, key: str) -> WhyAnswer:
    subject = f"machine/{key}"
    sighting = lookup.sighting(Machine, key, subject)
    decisions = lookup.decisions(subject, MOST_DECISIONS)
    # Decisions outlast observations, and some of them name the node too.
    named = last_of(decisions, promises.NodeArrived, DeletionUpdate)
    if node := sighting.fact.node if sighting.fact else named and named.event.node:
        answer = why_node(lookup, node, f"Machine {key}, with node {node},")
    else:
        answer = WhyAnswer()
        _explain_without_node(answer, lookup, key, sighting, decisions)
        _explain_origin(answer, lookup, subject)
    answer.cite([*_latest_changes(lookup, subject, Machine), sighting.gone])
    return answer


def _latest_changes(lookup: Lookup, subject: str, kind: type[Fact]) -> list[Entry]:
    newest_first = [*lookup.newest(subject, kind, limit=MOST_DECISIONS)]
    return changes(reversed(newest_first))[-MOST_CITED:]


def _explain_staying(answer: WhyAnswer, lookup: Lookup, title: str, judged: list[Entry]) -> None:
    last = judged[-1]
    if isinstance(last.event, NodeKept):
        answer.status = "kept"
        answer.because(f"{title} stays, because", last.event.reason)
        answer.say(f"Capstan found this at {moment(last.time)}, and no other reason since.")
    elif found := last_of(judged, NodeUnneeded):
        unneeded = _as_timed_now(lookup, found.entry.seq, found.event)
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
        if not unneeded.relocations:
            answer.add("It has no pod to move.")


def _as_timed_now(lookup: Lookup, seq: int, logged: NodeUnneeded) -> NodeUnneeded:
    """An idle timer is put back by any time in which Capstan did not watch the cluster.

    Only the ledger knows by how much. It is slow to rebuild, so that is done only after such a gap.
    """
    if lookup.last(None, ViewSynced, ClockJumped, after=seq):
        # Retention or damage may have put the ledger out of reach.
        with suppress(AuditError, UnreadableEvent):
            return unneeded_status(lookup.group_state, logged.node) or logged
    return logged


def _explain_abandoned_removal(answer: WhyAnswer, decisions: list[Entry]) -> None:
    if found := last_of(decisions, VictimSpared, RemovalAbandoned):
        entry, event = found
        answer.say(f"Removal #{event.decision} chose it and gave up: {event.reason.explain()}.")
        answer.cite([entry, *(each for each in decisions if each.seq == event.decision)])


def _explain_without_node(
    answer: WhyAnswer, lookup: Lookup, key: str, sighting: Sighting[Machine], decisions: list[Entry]
) -> None:
    machine, title = sighting.fact, f"Machine {key}"
    if removal := find_removal(lookup, f"machine/{key}"):
        explain_departure(answer, lookup, removal, title)
        return
    if machine and machine.deleting:
        explain_departure(answer, lookup, machine, title)
    elif machine and not sighting.gone:
        answer.status = "starting"
        answer.say(f"{title} has had no node for {took(machine.created, lookup.time)}.")
        if detail := machine.failure or machine.progress:
            answer.add(f"Cluster API says: {detail.rstrip('.')}.")
    else:
        answer.status = "gone" if sighting.gone else "unknown"
        answer.say(f"The log shows no node for {title}, and Capstan did not remove it.")
    if broken := last_of(decisions, promises.PromiseBroken):
        answer.because("Capstan no longer counts on it, because", broken.event.cause)
        answer.cite([broken.entry])


def _explain_origin(answer: WhyAnswer, lookup: Lookup, subject: str) -> None:
    entry = lookup.last(subject, promises.NodeArrived, promises.MachineAwaited)
    if entry is None or entry.decision is None:
        return
    first = lookup.story(entry.decision)[0]
    answer.cite([first, entry])
    if isinstance(intent := first.event, ScaleUpDecided):
        pods = listed([pod.key for pod in intent.pods], 2)
        motive = f"for {pods}" if pods else f"because {intent.motive.explain()}"
        replacement = replacement_behind(lookup, first)
        motive = f"for replacement #{replacement.seq}" if replacement else motive
        answer.say(f"It was added by scale-up #{first.seq} of {intent.group}, {motive}.")
        explain_replacement(answer, lookup, replacement)
    elif isinstance(intent, promises.CapacityAdopted):
        answer.say("It was added by a rollout, a repair or someone else's scale-up.")
